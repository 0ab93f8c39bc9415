#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>

#include "devices/runtime/meeting_rules.h"
#include "sim/base/random.h"
#include "sim/contacts/contacts.h"

namespace starling {

/// When devices expect their contacts to end. docs/contacts.md gives the rules.
class ContactEndEstimator {
 public:
  ContactEndEstimator(const DurationKnowledge& knowledge, std::uint64_t seed)
      : knowledge_(knowledge), key_(random_key(seed, "contact lengths")) {}

  /// Its two devices will know its length once it is over.
  void note(const Encounter& encounter);
  /// It is never before `now`, unless the end is known. kNever means that the device has no idea.
  Time expected_end(const Encounter& encounter, DeviceId device, Time now) {
    const bool is_known = knowledge_.kind == DurationKnowledge::Kind::kExact;
    return is_known || encounter.end == kNever ? encounter.end : guess(encounter, device, now);
  }

 private:
  /// The oldest comes first.
  using Lengths = boost::container::small_vector<Time, 1>;

  Time guess(const Encounter& encounter, DeviceId device, Time now);
  void learn_from_those_over(Time now);
  std::optional<Time> usual_length(const Lengths& past, Time longer_than) const;

  DurationKnowledge knowledge_;
  RandomKey key_;
  std::multimap<Time, Encounter> going_on_;  ///< By their ends.
  boost::unordered_flat_map<Edge, Lengths> of_pair_;
  boost::unordered_flat_map<DeviceId, Lengths> of_device_;
};

}  // namespace starling

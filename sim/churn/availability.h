#pragma once

#include "sim/churn/presence.h"
#include "sim/contacts/contacts.h"

namespace starling {

/// A config's `availability`, read and checked.
struct AvailabilityPlan {
  /// The contacts say which device a name in a file is, and which time in it is 0.
  std::function<Availability(std::uint64_t seed, int devices, const ContactPlan& contacts)> open;
  std::map<std::string, std::string> inputs;
};

using AvailabilityRegistry = Registry<std::function<AvailabilityPlan(const Settings&)>>;

AvailabilityRegistry builtin_availability();

}  // namespace starling

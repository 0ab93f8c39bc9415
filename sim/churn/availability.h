// Public API.
#pragma once

#include "sim/contacts/contacts.h"

namespace starling {

class Roster;

struct Period {
  Time start = 0;
  Time end = 0;
};

/// Gives each device's periods online, one a call, in order and apart; then nothing.
using Availability = std::function<std::optional<Period>(DeviceId)>;

/// A config's `availability`, read and checked.
struct AvailabilityPlan {
  /// The contacts say which time in a file is 0.
  using Opener =
      std::function<Availability(std::uint64_t seed, int devices, const ContactPlan& contacts)>;

  Opener open;
  std::map<std::string, std::string> inputs;
  /// If set, it throws an InputError if a run that lasts until `end` would have too many changes.
  std::function<void(int devices, Time end)> limit_changes;
  /// For a file that names devices. It finds who they are, and gives `open`.
  std::function<Opener(Roster& roster, int devices)> join;
};

using AvailabilityRegistry = Registry<std::function<AvailabilityPlan(const Settings&)>>;

AvailabilityRegistry builtin_availability();

}  // namespace starling

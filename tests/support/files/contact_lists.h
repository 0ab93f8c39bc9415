#pragma once

#include <ostream>
#include <string>
#include <vector>

#include <cmath>
#include "experiments/config/yaml_reader.h"
#include "sim/contacts/contacts.h"
#include "sim/io/strings.h"

namespace starling {

using Encounters = std::vector<Encounter>;

inline std::ostream& operator<<(std::ostream& out, const Encounter& encounter) {
  return out << text("{}-{} from {} to {}", encounter.a, encounter.b, seconds_text(encounter.start),
                     seconds_text(encounter.end));
}

inline Encounter meeting(DeviceId a, DeviceId b, double start_s, double end_s) {
  return {a, b, std::llround(start_s * kSecond), std::llround(end_s * kSecond)};
}

inline std::shared_ptr<const ContactPlan> contact_plan(const std::string& yaml) {
  static const ContactRegistry registry = builtin_contacts();
  const auto chosen = registry.choose(parse_yaml(yaml, {"test.yaml", 1}), "contacts");
  return (*chosen.maker)(chosen.settings);
}

/// Every encounter of a config's `contacts`. With no devices given, it has those of its file.
inline Encounters encounters(const std::string& yaml, ContactContext context = {}) {
  const auto plan = contact_plan(yaml);
  if (context.devices == 0) context.devices = plan->devices().value_or(0);
  const ContactSchedule schedule = plan->open(context);
  Encounters all;
  while (const std::optional<Encounter> next = schedule.next()) all.push_back(*next);
  return all;
}

}  // namespace starling

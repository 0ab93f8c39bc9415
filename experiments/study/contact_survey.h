#pragma once

#include <optional>
#include "experiments/catalog.h"

namespace starling {

struct ContactSurvey {
  int devices = 0;
  int devices_met = 0;
  std::int64_t pairs = 0;
  std::int64_t contacts = 0;
  std::int64_t empty_contacts = 0;
  bool are_permanent = false;  ///< Then they are one round's links, and have no times.
  long double link_seconds = 0;
  Time span = 0;
  Time median = 0;
  Time longest = 0;
};

/// Needs only the config's `contacts` and, where those do, its seed, devices and stop.time. With
/// `csv_path` it also writes them, in a form that `trace` or `edge-list` reads.
ContactSurvey survey_contacts(const Node& config, const Catalog& catalog,
                              const std::optional<std::string>& csv_path);

}  // namespace starling

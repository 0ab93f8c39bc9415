#pragma once

#include <string_view>

#include "sim/base/errors.h"
#include "sim/settings/settings.h"

namespace starling {

/// Permanent links, or contacts at one time.
inline constexpr double kMostLinks = 2e7;

/// These refuse, at the line of `key`, a config that would take memory or time without bound.
void limit_links(const Settings& settings, std::string_view key, double links);
/// `events` is how many of `what`, a plural, the whole run would have.
void limit_events(const Settings& settings, std::string_view key, std::string_view what,
                  double events, int devices);

/// For a crowd that shows its density only as it is scanned.
class TooManyLinks : public InputError {
 public:
  TooManyLinks() : InputError("the devices in range are past the limit of 20 million links") {}
};

}  // namespace starling

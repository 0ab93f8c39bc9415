#include "sim/contacts/work_limits.h"

#include "sim/io/strings.h"

namespace starling {

void limit_links(const Settings& settings, std::string_view key, double links) {
  if (links <= kMostLinks) return;
  settings.fail(
      key, text("gives about {:.2g} links at one time, more than the limit of 20 million", links));
}

void limit_events(const Settings& settings, std::string_view key, std::string_view what,
                  double events, int devices) {
  constexpr double kMostForEachDevice = 1e8;
  constexpr double kMostInAll = 1e11;
  if (events <= kMostInAll && events <= kMostForEachDevice * devices) return;
  settings.fail(
      key, text("gives about {:.2g} {}, more than the limit of {}; change it, or lower "
                "stop.time",
                events, what, events > kMostInAll ? "100 billion" : "100 million for each device"));
}

}  // namespace starling

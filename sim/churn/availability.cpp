#include "sim/churn/availability.h"
#include "sim/base/random.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "sim/base/log.h"
#include "sim/contacts/roster.h"
#include "sim/contacts/traces/trace_table.h"
#include "sim/contacts/work_limits.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Periods are exponential, so a device that starts online by the long-run share is in balance.
AvailabilityPlan on_off(const Settings& settings) {
  const double mean_on = settings.number("mean_on");
  const double mean_off = settings.number("mean_off");
  if (mean_on + mean_off < kMillisecond)
    settings.fail("mean_on", "and mean_off add up to less than the limit of 1ms");
  const auto limit_changes = [=](int devices, Time end) {
    if (end == kNever) return;
    limit_events(settings, "mean_on", "periods online",
                 devices * static_cast<double>(end) / (mean_on + mean_off), devices);
  };
  const auto open = [=](std::uint64_t seed, int devices, const ContactPlan&) -> Availability {
    return [=, last_end =
                   std::vector<Time>(devices, -1)](DeviceId id) mutable -> std::optional<Period> {
      Random random(random_key(seed, "availability", id, last_end[id]));
      const auto draw = [&](double mean) {
        return static_cast<Time>(std::clamp(-mean * std::log1p(-random.uniform()), 1.0,
                                            static_cast<double>(kLongestTime)));
      };
      const bool starts_online =
          last_end[id] < 0 && random.uniform() < mean_on / (mean_on + mean_off);
      const Time start = starts_online ? 0 : later(std::max<Time>(last_end[id], 0), draw(mean_off));
      last_end[id] = later(start, draw(mean_on));
      return Period{start, last_end[id]};
    };
  };
  return {.open = open, .limit_changes = limit_changes};
}

/// The device of each of the file's names, or kNobody.
std::vector<DeviceId> ids_for(const Settings& settings, const DeviceNames& names, int devices,
                              Roster& roster) {
  if (!roster.has_names() && !settings.has("match") && names.size() > devices)
    settings.fail("path",
                  text("names {} devices, but the config has only {}", names.size(), devices));
  std::vector<DeviceId> all(devices);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> sorted = sorted_indices(names);
  const Join join = roster.join(entries_of(names, sorted, settings.text("path"), settings), all);
  if (!join.devices_left.empty() && !join.entries_left.empty() && !settings.has("match")) {
    settings.fail("path", text("has no row for device {}{}. Use the same names, or set 'match: "
                               "name' to keep such devices offline, or 'match: order' if the "
                               "names are unrelated",
                               join.devices_left, join.explanation()));
  }
  if (!join.entries_left.empty())
    log_warning(text("{}: no device is called {}, so those rows are left out",
                     settings.text("path"), join.entries_left));
  std::vector<DeviceId> ids(names.size(), kNobody);
  for (const DeviceId id : all) {
    if (join.entries[id] != Join::kNoEntry) ids[sorted[join.entries[id]]] = id;
  }
  return ids;
}

AvailabilityPlan::Opener opener_of(const Settings& settings,
                                   const std::shared_ptr<const RawTrace>& trace,
                                   const std::vector<DeviceId>& ids) {
  return [=](std::uint64_t /*seed*/, int devices, const ContactPlan& contacts) -> Availability {
    const Time origin = contacts.origin().value_or(trace->rows.front().start);
    std::vector<std::vector<Period>> periods(devices);
    for (const Encounter& row : trace->rows) {
      if (ids[row.a] == kNobody || row.end <= std::max(origin, row.start)) continue;
      if (static_cast<long double>(row.end) - origin > kLongestTime)
        settings.fail("path", "goes on for more than the limit of 100 years");
      std::vector<Period>& own = periods[ids[row.a]];
      const Period period{std::max(row.start, origin) - origin, row.end - origin};
      if (own.empty() || own.back().end < period.start) own.push_back(period);
      own.back().end = std::max(own.back().end, period.end);
    }
    const auto absent = std::ranges::count_if(periods, [](const auto& own) { return own.empty(); });
    if (absent == devices) {
      settings.fail("path",
                    "leaves every device offline for the whole run; with a file of contacts, it "
                    "must use that file's names and clock");
    }
    if (absent > 0)
      log_warning(text("{}: {} devices have no period after time 0, and are never online",
                       settings.text("path"), absent));
    return [periods = std::move(periods),
            given = std::vector<std::size_t>(devices)](DeviceId id) mutable {
      return given[id] < periods[id].size() ? std::optional(periods[id][given[id]++])
                                            : std::nullopt;
    };
  };
}

AvailabilityPlan from_trace(const Settings& settings) {
  const InputFile file(settings, "path");
  const auto trace = std::make_shared<RawTrace>(read_interval_table(
      file.content, file.path, read_interval_format(settings, {.one_device = true})));
  doubt_device_names(settings, *trace);
  std::ranges::stable_sort(trace->rows, {}, &Encounter::start);
  const auto join = [settings, trace](Roster& roster, int devices) {
    return opener_of(settings, trace, ids_for(settings, trace->names, devices, roster));
  };
  return {.inputs = {{file.path, file.sha256}}, .join = join};
}

}  // namespace

AvailabilityRegistry builtin_availability() {
  using enum Type;
  AvailabilityRegistry registry("kind of availability", "kind",
                                {{"crash", kNumber, "0",
                                  "The chance that going offline is a crash, which loses the model "
                                  "and all else but the data.",
                                  kShare}});
  registry.add(
      {"on-off",
       "Each device is online and offline in turn, for exponentially distributed times.",
       "",
       {{"mean_on", kTime, kRequired, "Give the mean time online, such as 1h.", kPositive},
        {"mean_off", kTime, kRequired, "Give the mean time offline, such as 10min.", kPositive}}},
      on_off);
  registry.add(
      {"trace",
       "A file gives a device, a start and an end for each period online. With a contact trace it "
       "shares that file's clock; otherwise the first period starts at time 0.",
       "",
       Schema{{"path", kPath, kRequired, "Give the file."}, match_parameter()} +
           interval_parameters()},
      from_trace);
  return registry;
}

}  // namespace starling

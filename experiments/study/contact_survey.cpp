#include "experiments/study/contact_survey.h"

#include <algorithm>
#include <deque>
#include <unordered_set>
#include "experiments/config/plan/plan.h"
#include "experiments/config/schemas.h"
#include "experiments/results/tables/csv.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Each one's length is kept, for the median.
constexpr std::int64_t kMostSurveyed = 200'000'000;

/// Empty if a group leaves its count to the trace or the data.
std::optional<int> counted_devices(const Node& devices) {
  double total = 0;
  for (const Node& group : devices.is_list() ? devices.items : std::vector{devices}) {
    const Node* count = group.find("count");
    if (count == nullptr) return std::nullopt;
    total += read_number({.type = Type::kInteger, .range = {.min = 1, .max = kMaxDevices - total}},
                         *count, "devices.count");
  }
  return static_cast<int>(total);
}

}  // namespace

ContactSurvey survey_contacts(const Node& config, const Catalog& catalog,
                              const std::optional<std::string>& csv_path) {
  const Settings top(config, top_schema(), "");
  const Settings stop(top.node("stop"), section_schema("stop"), "stop");
  const auto chosen = catalog.contacts.choose(top.node("contacts"), "contacts");
  const std::shared_ptr<const ContactPlan> plan = (*chosen.maker)(chosen.settings);
  std::optional<int> devices = counted_devices(top.node("devices"));
  if (!devices) devices = plan->devices();
  if (!devices) devices = Planner(catalog).plan(config).world.devices->count();
  const Time given_end = stop.has("time") ? stop.time("time") : kNever;
  const ContactSchedule schedule =
      plan->open({static_cast<std::uint64_t>(top.integer("seed")), *devices, given_end});
  const Time end = stop.has("time") ? given_end : schedule.end;

  ContactSurvey survey{.devices = *devices, .are_permanent = !schedule.next};
  std::optional<CsvFile> file;
  if (csv_path)
    file.emplace(*csv_path, schedule.next ? Row{"client1", "client2", "time_start", "time_end"}
                                          : Row{"source", "target"});
  std::vector<bool> has_met(*devices);
  std::unordered_set<std::int64_t> pairs;
  const auto count = [&](DeviceId a, DeviceId b) {
    ++survey.contacts;
    has_met[a] = has_met[b] = true;
    pairs.insert((std::int64_t{std::min(a, b)} * kMaxDevices) + std::max(a, b));
  };
  for (const auto& [a, b] : schedule.links ? schedule.links(0) : std::vector<Edge>()) {
    count(a, b);
    if (file) file->write({a, b});
  }
  std::deque<Time> lengths;
  while (const std::optional<Encounter> next = schedule.next ? schedule.next() : std::nullopt) {
    if (next->start > end) break;
    if (survey.contacts == kMostSurveyed)
      top.fail("contacts", "are past the limit of 200 million for a summary; lower stop.time");
    count(next->a, next->b);
    const Time until = std::min(next->end, end);
    survey.link_seconds +=
        static_cast<long double>(lengths.emplace_back(until - next->start)) / kSecond;
    survey.span = std::max(survey.span, until);
    if (file) file->write({next->a, next->b, seconds_text(next->start), seconds_text(until)});
  }
  if (file) file->commit();
  survey.devices_met = static_cast<int>(std::count(has_met.begin(), has_met.end(), true));
  survey.pairs = std::ssize(pairs);
  if (lengths.empty()) return survey;
  survey.empty_contacts = std::ranges::count(lengths, 0);
  survey.longest = std::ranges::max(lengths);
  std::ranges::nth_element(lengths, lengths.begin() + (std::ssize(lengths) / 2));
  survey.median = lengths[lengths.size() / 2];
  return survey;
}

}  // namespace starling

#include <algorithm>
#include <cmath>
#include "experiments/report/charts/plot_charts.h"
#include "experiments/report/charts/row_charts.h"
#include "experiments/report/figures.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

constexpr std::size_t kMostDots = 3000;
constexpr std::size_t kMostGroups = 10;

/// One device at the end of one run.
struct FinalDevice {
  std::optional<double> score, personal, power, contacts;
};

using Trait = std::optional<double> FinalDevice::*;

/// The devices of all the seeds of a setting.
struct Fleet {
  Series series;
  std::size_t seeds = 0;
  std::vector<FinalDevice> devices;
};

void add_devices(const StoredRun& run, const std::string& metric, const std::string& personal,
                 Fleet& fleet) {
  std::map<std::string, FinalDevice, std::less<>> devices;
  for (CsvRows rows = run.table("devices"); rows.next();) {
    const std::optional<double> score = rows.number(metric);
    const std::optional<double> own = rows.number(personal);
    if (!score && !own) continue;
    FinalDevice& device = devices[std::string(rows.cell("device"))];
    if (score) device.score = score;
    if (own) device.personal = own;
  }
  const auto add_column = [&](const char* table, const char* column, Trait trait) {
    for (CsvRows rows = run.table(table); rows.next();) {
      if (const auto found = devices.find(rows.cell("device")); found != devices.end())
        found->second.*trait = rows.number(column);
    }
  };
  add_column("profiles", "power", &FinalDevice::power);
  add_column("activity", "contacts", &FinalDevice::contacts);
  for (const auto& [name, device] : devices) fleet.devices.push_back(device);
}

/// A setting with an infinite score on any device has no place on an axis.
bool has_finite_scores(const Fleet& fleet, Trait score) {
  return std::ranges::all_of(fleet.devices, [&](const FinalDevice& device) {
    return std::isfinite((device.*score).value_or(0));
  });
}

Figure spread_figure(const char* file, const std::string& metric, Trait score,
                     const Selection& selection, const std::vector<Fleet>& fleets) {
  std::vector<Spread> spreads;
  for (const Fleet& fleet : fleets) {
    std::vector<double> scores;
    for (const FinalDevice& device : fleet.devices) {
      if (device.*score) scores.push_back(*(device.*score));
    }
    // One score for each seed is a server's, which has no spread.
    if (scores.size() <= fleet.seeds || !has_finite_scores(fleet, score)) continue;
    std::ranges::sort(scores);
    Spread& spread = spreads.emplace_back(fleet.series);
    for (std::size_t i = 0; i < 5; ++i)
      spread.quantiles.at(i) = scores[((i * (scores.size() - 1)) + 2) / 4];
  }
  const std::string title = heading_of(metric) + " over devices";
  Frame frame = frame_for(selection, title, indexes_in(spreads), "finite scores of single devices");
  frame.notes.emplace_back("Least, quartiles and most at the end, over the devices of all seeds.");
  return {file, title, box_chart(frame, score_axis(selection, metric), spreads)};
}

using Dots = std::vector<std::pair<double, double>>;

/// A mean for each value of x or, if there are many, for groups of about equal size. The dots are
/// in order of x, and those of equal x stay together.
std::vector<CurvePoint> group_means(const Dots& dots) {
  std::set<double> distinct;
  for (const auto& [x, y] : dots) distinct.insert(x);
  const std::size_t fewest =
      distinct.size() <= kMostGroups ? 1 : (dots.size() + kMostGroups - 1) / kMostGroups;
  std::vector<CurvePoint> means;
  CurvePoint sum;
  std::size_t count = 0;
  for (std::size_t i = 0; i < dots.size(); ++i) {
    sum.x += dots[i].first;
    sum.y += dots[i].second;
    ++count;
    if (i + 1 < dots.size() && (count < fewest || dots[i + 1].first == dots[i].first)) continue;
    means.push_back({sum.x / static_cast<double>(count), sum.y / static_cast<double>(count)});
    sum = {};
    count = 0;
  }
  return means;
}

/// `x` is named after the trait. There is no figure if every device has the same.
Figure trait_figure(const char* file, const Axis& x, Trait trait, const Selection& selection,
                    const std::vector<Fleet>& fleets) {
  const std::size_t most_dots = std::max<std::size_t>(kMostDots / fleets.size(), 10);
  std::vector<Curve> curves;
  std::set<double> values;
  bool is_sampled = false;
  for (const Fleet& fleet : fleets) {
    Dots dots;
    for (const FinalDevice& device : fleet.devices) {
      if (device.score && device.*trait) dots.emplace_back(*(device.*trait), *device.score);
    }
    if (dots.empty() || !has_finite_scores(fleet, &FinalDevice::score)) continue;
    std::ranges::sort(dots);
    values.insert({dots.front().first, dots.back().first});
    Curve& curve = curves.emplace_back(fleet.series, group_means(dots));
    const std::size_t kept = std::min(dots.size(), most_dots);
    for (std::size_t k = 0; k < kept; ++k)
      curve.dots.push_back(dots[((2 * k) + 1) * dots.size() / (2 * kept)]);
    is_sampled = is_sampled || kept < dots.size();
  }
  const std::string title = text("Each device's {} against its {}", selection.metric(), x.title);
  if (values.size() < 2) return {file, title};
  Frame frame = frame_for(selection, title, indexes_in(curves),
                          "finite scores of single devices, or their " + x.title);
  frame.notes.push_back(
      text("A dot is a device at the end of one seed's run. Lines join the means of up to {} "
           "groups of devices.",
           kMostGroups));
  if (is_sampled)
    frame.notes.push_back(
        text("The dots are an even sample of {} for each setting; the means are over all devices.",
             most_dots));
  return {file, title, scatter_chart(frame, x, score_axis(selection, selection.metric()), curves)};
}

}  // namespace

Figures device_figures(const Selection& selection) {
  const std::string& metric = selection.metric();
  const std::optional<std::string> personal = personal_metric(selection);
  std::vector<Fleet> fleets;
  for (const auto& [series, setting] : selection.settings) {
    if (!series.shown) continue;
    Fleet& fleet = fleets.emplace_back(series, setting->averaged.size());
    for (const StoredRun* run : setting->averaged)
      add_devices(*run, metric, personal.value_or(""), fleet);
  }
  return {spread_figure("devices", metric, &FinalDevice::score, selection, fleets),
          spread_figure("personal-devices", personal.value_or(metric), &FinalDevice::personal,
                        selection, fleets),
          trait_figure("devices-power", {.title = "power", .whole = true}, &FinalDevice::power,
                       selection, fleets),
          trait_figure("devices-contacts", {.title = "contacts", .whole = true},
                       &FinalDevice::contacts, selection, fleets)};
}

}  // namespace starling::reporting

#include "experiments/results/comparison.h"

#include <algorithm>
#include <cmath>
#include "models/scoring/task_metrics.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr double kShareOfTheWay = 0.9;
/// Of the way from the start to a perfect score. A smaller gain may well be chance.
constexpr double kLeastGain = 0.1;

/// Three digits, rounded to the side that is easier to reach.
double rounded_target(double score, bool is_higher_better) {
  if (score == 0) return 0;
  const double unit = std::pow(10, std::floor(std::log10(std::abs(score))) - 2);
  const double units = is_higher_better ? std::floor(score / unit) : std::ceil(score / unit);
  return static_cast<double>(parse_number(text("{:.4g}", units * unit)).value_or(score));
}

std::optional<double> target_between(double start, double end, const Comparison& setting) {
  const bool is_higher_better = is_better_higher(setting.metric);
  const double perfect = is_higher_better ? setting.limits.most : setting.limits.least;
  const double room = std::abs(std::isfinite(perfect) ? perfect - start : start);
  const double gain = is_higher_better ? end - start : start - end;
  if (!std::isfinite(gain) || gain <= kLeastGain * room) return std::nullopt;
  // An error falls by factors, so its way is measured in those.
  const double exact = !is_higher_better && end > 0 ? start * std::pow(end / start, kShareOfTheWay)
                                                    : std::lerp(start, end, kShareOfTheWay);
  const double rounded = rounded_target(exact, is_higher_better);
  return std::abs(rounded - exact) < kLeastGain * gain ? rounded : exact;
}

/// What a run had spent at one evaluation.
struct Spent {
  double time = 0, rounds = 0, bytes = 0;
};

/// The first evaluation that reaches the target, and the one before it.
struct Crossing {
  Spent before, at;
  /// A run that is scored only at its start and its end may have crossed at any time.
  bool is_located = false;
};

std::optional<Crossing> crossing_of(const StoredRun& run, const std::string& metric,
                                    double target) {
  Crossing crossing;
  CsvRows rows = run.table("accuracy");
  for (int evaluations = 1; rows.next(); ++evaluations) {
    crossing.before = crossing.at;
    crossing.at = {rows.number("time_s").value(), rows.number("round").value(),
                   rows.number("bytes_sent").value()};
    const std::optional<double> score = rows.number(metric);
    if (!score || !reaches(metric, *score, target)) continue;
    while (evaluations < 3 && rows.next()) ++evaluations;
    crossing.is_located = evaluations >= 3 || run.manifest.ending == Ending::kAtAScore;
    return crossing;
  }
  return std::nullopt;
}

/// `grain` is the least by which the quantity can grow.
CostToTarget cost_over(const std::vector<Crossing>& crossings, double Spent::* quantity,
                       double grain) {
  std::vector<double> before;
  std::vector<double> earliest;
  std::vector<double> at;
  for (const Crossing& crossing : crossings) {
    before.push_back(crossing.before.*quantity);
    at.push_back(crossing.at.*quantity);
    earliest.push_back(std::min(before.back() + grain, at.back()));
  }
  CostToTarget cost{estimate(at, kNotNegative), estimate(before).mean};
  // The score crossed somewhere between two evaluations, and the interval must allow for that.
  if (const std::optional<double> low = estimate(earliest, kNotNegative).low; low && cost.at.low)
    cost.at.low = std::min(*low, *cost.at.low);
  return cost;
}

}  // namespace

std::optional<double> default_target(const std::vector<Comparison>& settings) {
  const Comparison* best = nullptr;
  for (const Comparison& setting : settings) {
    if (!setting.score.mean) continue;
    if (best == nullptr || !reaches(setting.metric, *best->score.mean, *setting.score.mean))
      best = &setting;
  }
  if (best == nullptr) return std::nullopt;
  std::optional<double> start;
  std::optional<double> end;
  for (const StoredRun* run : best->averaged) {
    const double last = run->number(best->metric).value();
    if (!end || reaches(best->metric, *end, last)) end = last;
    std::optional<double> first;
    for (CsvRows rows = run->table("accuracy"); !first && rows.next();)
      first = rows.number(best->metric);
    if (first && (!start || reaches(best->metric, *first, *start))) start = first;
  }
  return start && end ? target_between(*start, *end, *best) : std::nullopt;
}

void measure_way_to_target(Comparison& setting) {
  if (!setting.target) return;
  std::vector<Crossing> crossings;
  for (const StoredRun* run : setting.runs) {
    if (!run->is_ok()) continue;
    if (const std::optional<Crossing> crossing = crossing_of(*run, setting.metric, *setting.target))
      crossings.push_back(*crossing);
  }
  setting.runs_reaching = static_cast<int>(crossings.size());
  // A mean over only the runs that got there would favour a setting that often does not.
  if (crossings.size() < setting.runs.size() ||
      !std::ranges::all_of(crossings, &Crossing::is_located))
    return;
  const auto counts = [&](const char* column) {
    return std::ranges::any_of(
        setting.runs, [&](const StoredRun* run) { return run->number(column).value_or(0) > 0; });
  };
  if (counts("time_s")) setting.time_to_target = cost_over(crossings, &Spent::time, 0);
  if (counts("rounds") && setting.has_common_rounds)
    setting.rounds_to_target = cost_over(crossings, &Spent::rounds, 1);
  setting.bytes_to_target = cost_over(crossings, &Spent::bytes, 0);
}

}  // namespace starling

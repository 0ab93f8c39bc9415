#include "experiments/output/comparison.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <map>

#include "sim/text/strings.h"

namespace starling {
namespace {

Comparison summarize(std::vector<std::string> values, const std::vector<const FinishedRun*>& runs) {
  std::vector<double> accuracy;
  std::vector<double> steps;
  std::vector<double> sent;
  std::vector<double> wasted;
  for (const FinishedRun* run : runs) {
    const RunResult& result = run->result;
    if (result.status != Status::kOk) continue;
    if (result.scores) accuracy.push_back(result.scores->accuracy);
    steps.push_back(static_cast<double>(result.totals.steps));
    sent.push_back(static_cast<double>(result.totals.traffic.bytes_sent));
    wasted.push_back(static_cast<double>(result.totals.traffic.bytes_wasted));
  }
  return {.values = std::move(values),
          .strategy = runs.front()->strategy,
          .runs = static_cast<int>(runs.size()),
          .runs_ok = static_cast<int>(steps.size()),
          .accuracy = estimate(accuracy),
          .steps = estimate(steps),
          .bytes_sent = estimate(sent),
          .bytes_wasted = estimate(wasted)};
}

std::string aligned(const std::vector<std::vector<std::string>>& rows, std::size_t left_columns) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (std::vector<std::string> row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i].insert(i < left_columns ? row[i].size() : 0, widths[i] - row[i].size(), ' ');
    }
    table += joined(row, "  ") + '\n';
  }
  return table;
}

}  // namespace

Estimate estimate(const std::vector<double>& samples) {
  if (samples.empty()) return {};
  const auto count = static_cast<double>(samples.size());
  long double sum = 0;
  for (const double sample : samples) sum += sample;
  const auto mean = static_cast<double>(sum / count);
  if (samples.size() < 2) return {.mean = mean};
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  const double t = quantile(boost::math::students_t(count - 1), 0.975);
  return {mean, t * std::sqrt(squares / (count - 1) / count)};
}

std::vector<Comparison> compare(const std::vector<std::string>& swept_keys,
                                const std::vector<FinishedRun>& runs) {
  std::vector<std::vector<std::string>> order;
  std::map<std::vector<std::string>, std::vector<const FinishedRun*>> groups;
  for (const FinishedRun& run : runs) {
    std::vector<std::string> values;
    for (std::size_t i = 0; i < swept_keys.size(); ++i) {
      if (swept_keys[i] != "seed") values.push_back(run.swept_values[i]);
    }
    if (!groups.contains(values)) order.push_back(values);
    groups[values].push_back(&run);
  }
  std::vector<Comparison> comparisons;
  comparisons.reserve(order.size());
  for (const auto& values : order) comparisons.push_back(summarize(values, groups[values]));
  return comparisons;
}

std::string closing_table(const std::vector<std::string>& swept_keys,
                          const std::vector<Comparison>& comparisons) {
  std::vector<std::string> header = swept_keys;
  std::erase(header, "seed");
  const bool add_strategy = std::ranges::none_of(
      header, [](const std::string& key) { return key == "strategy" || key == "strategy.name"; });
  if (add_strategy) header.insert(header.begin(), "strategy");
  const std::size_t left_columns = header.size();
  header.insert(header.end(), {"runs ok", "accuracy", "95% +/-", "steps", "sent", "wasted"});

  const auto share = [](std::optional<double> value) {
    return value ? text("{:.4f}", *value) : "-";
  };
  const auto bytes = [](std::optional<double> value) { return value ? bytes_text(*value) : "-"; };
  std::vector<std::vector<std::string>> rows{header};
  for (const Comparison& setting : comparisons) {
    std::vector<std::string>& row = rows.emplace_back(setting.values);
    if (add_strategy) row.insert(row.begin(), setting.strategy);
    row.insert(row.end(), {text("{}/{}", setting.runs_ok, setting.runs),
                           share(setting.accuracy.mean), share(setting.accuracy.margin),
                           setting.steps.mean ? text("{:.0f}", *setting.steps.mean) : "-",
                           bytes(setting.bytes_sent.mean), bytes(setting.bytes_wasted.mean)});
  }
  return aligned(rows, left_columns);
}

}  // namespace starling

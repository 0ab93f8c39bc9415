#include "experiments/results/comparison.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <map>

#include "experiments/config/yaml_reader.h"
#include "experiments/results/study_notes.h"
#include "models/scoring/task_metrics.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// A module's own loss may be, as a log-likelihood is.
bool may_have_negative_loss(const StoredRun& run) {
  try {
    const Node config = read_yaml_file(run.folder + "/config.yaml");
    const Node* task = config.find("task");
    return task != nullptr && task->is("custom");
  } catch (const InputError&) {
    // The tables are enough for a report, and an interval that is not cut off is still right.
    return true;
  }
}

void count_outcomes(Comparison& setting) {
  for (const StoredRun* run : setting.runs) {
    if (run->is_ok()) {
      setting.ended_early += run->manifest.ending == Ending::kEarly ? 1 : 0;
    } else {
      ++(run->cell("status") == "diverged" ? setting.diverged : setting.failed);
    }
  }
  if (setting.ok() == setting.runs.size()) setting.averaged = setting.runs;
}

void summarize(Comparison& setting, const std::vector<std::string>& optional_columns) {
  const auto of = [&](const std::string& column) {
    std::vector<double> samples;
    for (const StoredRun* run : setting.averaged) {
      const std::optional<double> value = run->number(column);
      if (!value) return Estimate();
      samples.push_back(*value);
    }
    return samples.empty() ? Estimate()
                           : estimate(samples, limits_of(column, *setting.runs.front()));
  };
  setting.limits = limits_of(setting.metric, *setting.runs.front());
  setting.accuracy = of("accuracy");
  setting.validation_accuracy = of("val_accuracy");
  setting.score = of(setting.metric);
  setting.validation_score = of("val_" + setting.metric);
  setting.steps = of("steps");
  setting.bytes_sent = of("bytes_sent");
  setting.bytes_wasted = of("bytes_wasted");
  for (const std::string& column : optional_columns)
    setting.optional.emplace_back(column, of(column));
}

std::vector<std::string> optional_columns_of(const StoredStudy& study, const std::string& metric) {
  std::vector<std::string> columns{test_score_beside(metric)};
  columns.insert(columns.end(), kOptionalColumns.begin(), kOptionalColumns.end());
  std::erase_if(columns, [&](const std::string& column) {
    return column == metric || std::ranges::all_of(study.runs, [&](const StoredRun& run) {
             return run.cell(column).empty();
           });
  });
  return columns;
}

/// The columns of the closing table that follow those that name the setting.
std::vector<std::pair<std::string, std::string>> closing_cells(const Comparison& setting) {
  const auto share = [](std::optional<double> value) { return value ? score_text(*value) : "-"; };
  const auto bytes = [](std::optional<double> value) { return value ? bytes_text(*value) : "-"; };
  const Estimate& score = setting.score;
  std::vector<std::pair<std::string, std::string>> cells{
      {"runs ok", text("{}/{}", setting.ok(), setting.runs.size())},
      {setting.metric, share(score.mean)},
      {"95% interval", score.low ? share(score.low) + ".." + share(score.high) : "-"},
      {"steps", setting.steps.mean ? text("{:.0f}", *setting.steps.mean) : "-"},
      {"sent", bytes(setting.bytes_sent.mean)},
      {"wasted", bytes(setting.bytes_wasted.mean)}};
  for (const auto& [column, estimate] : setting.optional) {
    if (column == "personal_accuracy" || column == "epsilon" ||
        column == test_score_beside(setting.metric))
      cells.emplace_back(column, share(estimate.mean));
  }
  return cells;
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

Limits limits_of(const std::string& column, const StoredRun& run) {
  const std::string name = column.starts_with("val_") ? column.substr(4) : column;
  if (name.find("accuracy") != std::string::npos || name == "f1" || name == "auc") return {0, 1};
  if (name == "r2") return {.most = 1};
  if (name == "perplexity") return {.least = 1};
  return name.ends_with("loss") && may_have_negative_loss(run) ? Limits() : kNotNegative;
}

Estimate estimate(const std::vector<double>& samples, Limits limits) {
  if (samples.empty()) return {};
  const auto count = static_cast<double>(samples.size());
  long double sum = 0;
  for (const double sample : samples) sum += sample;
  const auto mean = static_cast<double>(sum / count);
  if (std::isnan(mean)) return {};  // Infinity minus infinity has no value.
  if (samples.size() < 2 || !std::isfinite(mean)) return {.mean = mean};
  // A perplexity can be so large that its square does not fit in a double, so the unit is a power
  // of two near the largest sample. That changes no digit.
  const auto [least, most] = std::ranges::minmax(samples);
  const double unit = std::exp2(std::logb(std::max({-least, most, 1.0})));
  double squares = 0;
  for (const double sample : samples)
    squares += ((sample - mean) / unit) * ((sample - mean) / unit);
  const double t = quantile(boost::math::students_t(count - 1), 0.975);
  const double margin = t * std::sqrt(squares / (count - 1) / count) * unit;
  // A module may give a familiar name to a score of another range, such as a percentage.
  if (least < limits.least || most > limits.most) limits = {};
  return {mean, std::max(mean - margin, limits.least), std::min(mean + margin, limits.most)};
}

std::string score_text(double score) {
  const double size = std::abs(score);
  return size == 0 || (size >= 1e-3 && size < 1e6) ? text("{:.4f}", score) : text("{:.3e}", score);
}

std::string test_score_beside(const std::string& metric) {
  return is_personal_score(metric) ? metric.substr(metric.find('_') + 1) : "";
}

std::string Comparison::remark() const {
  std::vector<std::string> parts;
  for (const auto& [count, what] : {std::pair(diverged, "diverged"),
                                    {failed, "failed"},
                                    {ended_early, "ended early"},
                                    {missing, "missing"}}) {
    if (count > 0) parts.push_back(text("{} of {} {}", count, runs.size() + missing, what));
  }
  return joined(parts);
}

std::vector<Comparison> compare(const StoredStudy& study) {
  std::map<std::vector<std::string>, std::size_t> listed;
  for (const StudyIndex::Run& run : study.index.runs) ++listed[study.setting_of(run.swept_values)];
  const std::string metric = study.main_metric();
  const bool has_common_rounds = study.has_common_rounds();
  std::vector<Comparison> settings;
  std::map<std::vector<std::string>, std::size_t> place_of;
  for (const StoredRun& run : study.runs) {
    const std::vector<std::string> values = study.setting_of(run.swept_values);
    const auto [place, is_new] = place_of.emplace(values, settings.size());
    if (is_new)
      settings.push_back({.values = values,
                          .strategy = run.cell("strategy"),
                          .metric = metric,
                          .has_common_rounds = has_common_rounds});
    settings[place->second].runs.push_back(&run);
  }
  const std::vector<std::string> optional_columns = optional_columns_of(study, metric);
  for (Comparison& setting : settings) {
    setting.missing = std::max(listed[setting.values], setting.runs.size()) - setting.runs.size();
    count_outcomes(setting);
    summarize(setting, optional_columns);
  }
  const std::optional<double> target =
      study.index.target_accuracy ? study.index.target_accuracy : default_target(settings);
  for (Comparison& setting : settings) {
    setting.target = target;
    measure_way_to_target(setting);
  }
  return settings;
}

std::string closing_table(const StoredStudy& study) {
  const std::vector<Comparison> comparisons = compare(study);
  std::vector<std::string> header = study.setting_of(study.index.swept_keys);
  const bool add_strategy = std::ranges::none_of(
      header, [](const std::string& key) { return key == "strategy" || key == "strategy.name"; });
  if (add_strategy) header.insert(header.begin(), "strategy");
  const std::size_t left_columns = header.size();
  for (const auto& [heading, cell] :
       closing_cells(comparisons.empty() ? Comparison{.metric = "accuracy"} : comparisons.front()))
    header.push_back(heading);
  const bool has_remarks = std::ranges::any_of(
      comparisons, [](const Comparison& setting) { return !setting.remark().empty(); });
  if (has_remarks) header.emplace_back("remark");

  std::vector<std::vector<std::string>> rows{header};
  for (const Comparison& setting : comparisons) {
    std::vector<std::string>& row = rows.emplace_back(setting.values);
    if (add_strategy) row.insert(row.begin(), setting.strategy);
    for (const auto& [heading, cell] : closing_cells(setting)) row.push_back(cell);
    if (!setting.remark().empty()) row.push_back(setting.remark());
  }
  std::string table = aligned(rows, left_columns);
  for (const std::string& sentence : limits_of_comparison(study)) table += sentence + '\n';
  return table;
}

}  // namespace starling

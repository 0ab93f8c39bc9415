#include <algorithm>
#include <cmath>
#include "experiments/report/charts/plot_charts.h"
#include "experiments/report/figures.h"
#include "models/scoring/task_metrics.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

constexpr std::size_t kMostPoints = 100;
constexpr double kUnmeasured = std::numeric_limits<double>::quiet_NaN();
constexpr const char* kWorstTenth = "personal_accuracy_worst_tenth";

/// One evaluation of one run.
struct Reading {
  double time = 0, round = 0, steps = 0, bytes = 0, epsilon = 0;
  double score = 0, personal = 0, worst_tenth = 0, on_test_set = 0;
  double energy = kUnmeasured;
};

using Quantity = double Reading::*;

/// For each seed of a setting, its evaluations.
struct History {
  Series series;
  std::vector<std::vector<Reading>> seeds;
  bool ends_unevenly = false;  ///< Some seeds have evaluations that others lack.
};

std::vector<Reading> read_evaluations(const StoredRun& run, const std::string& metric,
                                      const std::string& personal) {
  std::vector<Reading> readings;
  const bool uses_energy =
      run.number("compute_j").value_or(0) + run.number("radio_j").value_or(0) > 0;
  CsvRows totals = run.table("communication");
  for (CsvRows rows = run.table("accuracy"); rows.next();) {
    const auto at = [&](std::string_view column) {
      return rows.number(column).value_or(kUnmeasured);
    };
    Reading reading{at("time_s"),     at("round"),     at("steps"),
                    at("bytes_sent"), at("epsilon"),   at(metric),
                    at(personal),     at(kWorstTenth), at(test_score_beside(metric))};
    // Both tables have a row for each evaluation.
    if (uses_energy && totals.next())
      reading.energy = totals.number("compute_j").value_or(kUnmeasured) +
                       totals.number("radio_j").value_or(kUnmeasured);
    readings.push_back(reading);
  }
  return readings;
}

/// Keeps the evaluations that every seed has, and of those no more than a figure can show.
History read_history(const Plotted& plotted, const std::string& personal) {
  History history{plotted.series};
  for (const StoredRun* run : plotted.setting->averaged)
    history.seeds.push_back(read_evaluations(*run, plotted.setting->metric, personal));
  if (history.seeds.empty()) return history;
  std::size_t count = history.seeds.front().size();
  for (const std::vector<Reading>& seed : history.seeds) count = std::min(count, seed.size());
  const std::size_t kept = std::min(count, plotted.series.shown ? kMostPoints : kMostPoints / 4);
  for (std::vector<Reading>& seed : history.seeds) {
    history.ends_unevenly = history.ends_unevenly || seed.size() > count;
    std::vector<Reading> thinned;
    for (std::size_t k = 0; k < kept; ++k)
      thinned.push_back(seed[kept > 1 ? k * (count - 1) / (kept - 1) : 0]);
    seed = std::move(thinned);
  }
  return history;
}

/// The mean, and the range of the score, of one reading from each seed.
CurvePoint point_over(const std::vector<std::pair<double, double>>& seeds) {
  CurvePoint point{0, 0, seeds.front().second, seeds.front().second};
  for (const auto& [along, score] : seeds) {
    point.x += along / static_cast<double>(seeds.size());
    point.y += score / static_cast<double>(seeds.size());
    point.low = std::min(point.low, score);
    point.high = std::max(point.high, score);
  }
  return point;
}

bool is_finite(const CurvePoint& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

/// Draws one quantity against another, from the evaluations of every setting.
class CurveFigures {
 public:
  explicit CurveFigures(const Selection& selection) : selection_(&selection) {
    const std::string personal = personal_metric(selection).value_or("");
    for (const Plotted& plotted : selection.settings)
      histories_.push_back(read_history(plotted, personal));
  }

  Figure progress(const char* file, const std::string& subject, const std::string& metric,
                  Quantity score, std::vector<std::string> notes = {}) const {
    const Clock clock = common_clock();
    Curves found = curves(clock.reading, score);
    std::ranges::move(notes, std::back_inserter(found.notes));
    return draw(file, subject + " against " + clock.name, clock.axis,
                score_axis(*selection_, metric), found, "this score");
  }

  /// On a logarithmic axis if a linear one would squeeze the thrifty settings against its edge.
  Figure against_cost(const char* file, const std::string& cost, Axis x, Quantity spent) const {
    Curves found = curves(spent, &Reading::score);
    std::vector<double> totals;
    for (const Curve& curve : found.lines) {
      if (curve.points.back().x > 0 && curve.points.size() > 2)
        totals.push_back(curve.points.back().x);
    }
    x.logarithmic = !totals.empty() && std::ranges::max(totals) > 30 * std::ranges::min(totals);
    if (x.logarithmic) {
      for (Curve& curve : found.lines) {
        if (curve.points.back().x > 0)
          std::erase_if(curve.points, [](const CurvePoint& point) { return point.x == 0; });
      }
    }
    return draw(file, heading_of(selection_->metric()) + " against " + cost, x,
                score_axis(*selection_, selection_->metric()), found,
                "a score or a record of " + cost);
  }

  Figure against_privacy() const {
    Curves found = curves(&Reading::epsilon, &Reading::score);
    // Without noise, only the evaluation before any training has a finite ε.
    std::erase_if(found.lines, [](const Curve& curve) { return curve.points.back().x == 0; });
    return draw("accuracy-epsilon", heading_of(selection_->metric()) + " against privacy spent",
                {"epsilon"}, score_axis(*selection_, selection_->metric()), found,
                "privacy or of noise");
  }

 private:
  struct Curves {
    std::vector<Curve> lines;
    std::vector<std::string> notes;
  };

  /// A measure of how far a run has come.
  struct Clock {
    const char* name;
    Quantity reading;
    Axis axis;
  };

  /// Virtual time if any passes, or else rounds if those are the same for all, or else steps.
  Clock common_clock() const {
    bool takes_time = false;
    bool has_rounds = selection_->settings.front().setting->has_common_rounds;
    for (const History& history : histories_) {
      if (history.seeds.empty() || history.seeds.front().empty()) continue;
      const Reading& last = history.seeds.front().back();
      takes_time = takes_time || last.time > 0;
      has_rounds = has_rounds && (last.round > 0 || last.steps == 0);
    }
    if (takes_time) return {"time", &Reading::time, {"virtual time", Unit::kSeconds}};
    if (has_rounds) return {"rounds", &Reading::round, {.title = "round", .whole = true}};
    return {"steps", &Reading::steps, {.title = "gradient steps", .whole = true}};
  }

  /// The seeds' nth evaluations make one point.
  Curves curves(Quantity along, Quantity score) const {
    Curves found;
    std::vector<std::string> infinite;
    bool ends_early = false;
    for (const History& history : histories_) {
      Curve curve{history.series};
      bool has_infinity = false;
      for (std::size_t k = 0; !history.seeds.empty() && k < history.seeds.front().size(); ++k) {
        std::vector<std::pair<double, double>> readings;
        for (const std::vector<Reading>& seed : history.seeds)
          readings.emplace_back(seed[k].*along, seed[k].*score);
        const CurvePoint point = point_over(readings);
        has_infinity = has_infinity || std::isinf(point.y);
        if (is_finite(point)) curve.points.push_back(point);
      }
      if (has_infinity && curve.series.shown) infinite.push_back(curve.series.name);
      if (curve.points.empty()) continue;
      ends_early = ends_early || history.ends_unevenly;
      found.lines.push_back(std::move(curve));
    }
    if (!infinite.empty())
      found.notes.push_back(text("Infinite scores are left out of: {}.", joined(infinite, "; ")));
    if (ends_early)
      found.notes.emplace_back("A line ends with the seed that has the fewest evaluations.");
    return found;
  }

  Figure draw(const char* file, const std::string& title, const Axis& x, const Axis& y,
              const Curves& found, std::string_view lacking) const {
    Frame frame = frame_for(*selection_, title, indexes_in(found.lines), lacking);
    frame.notes.insert(frame.notes.end(), found.notes.begin(), found.notes.end());
    return {file, title, curve_chart(frame, x, y, found.lines)};
  }

  const Selection* selection_;
  std::vector<History> histories_;
};

Figure frontier_figure(const Selection& selection) {
  const std::string& metric = selection.metric();
  std::vector<Curve> ends;
  for (const auto& [series, setting] : selection.settings) {
    std::vector<std::pair<double, double>> seeds;
    for (const StoredRun* run : setting->averaged)
      seeds.emplace_back(run->number("bytes_sent").value(),
                         run->number(metric).value_or(kUnmeasured));
    if (!seeds.empty() && is_finite(point_over(seeds)))
      ends.push_back({series, {point_over(seeds)}});
  }
  const std::string title = heading_of(metric) + " and traffic at the end";
  Frame frame = frame_for(selection, title, indexes_in(ends), "a finite score");
  frame.notes.push_back(
      text("Marks are means over seeds, and bars run from the worst seed to the best. No setting "
           "is both {} and to the left of the dashed frontier.",
           is_better_higher(metric) ? "above" : "below"));
  return {"frontier", title,
          frontier_chart(frame, {.title = "bytes sent", .unit = Unit::kBytes, .logarithmic = true},
                         score_axis(selection, metric), ends, is_better_higher(metric))};
}

}  // namespace

Figures score_figures(const Selection& selection) {
  const CurveFigures curves(selection);
  const std::string& metric = selection.metric();
  const std::string personal = personal_metric(selection).value_or(metric);
  const std::string on_test_set = is_personal_score(metric) ? test_score_beside(metric) : metric;
  return {curves.progress("accuracy-time", heading_of(metric), metric, &Reading::score),
          curves.against_cost("accuracy-bytes", "traffic", {"bytes sent", Unit::kBytes},
                              &Reading::bytes),
          curves.against_cost("accuracy-energy", "energy", {"energy spent", Unit::kJoules},
                              &Reading::energy),
          curves.against_privacy(),
          frontier_figure(selection),
          curves.progress("personal", heading_of(personal), personal, &Reading::personal,
                          {"Each device's model is scored on the examples that it holds out, "
                           "pooled over those examples."}),
          curves.progress("test-set", heading_of(on_test_set) + " on the test set", on_test_set,
                          &Reading::on_test_set),
          curves.progress("worst-tenth", "The worst tenth of devices", kWorstTenth,
                          &Reading::worst_tenth,
                          {"This is the mean personal accuracy of the tenth of the devices that "
                           "have the lowest."})};
}

}  // namespace starling::reporting

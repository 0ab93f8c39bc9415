#include "experiments/report/figures.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <span>
#include "models/task_metrics.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

constexpr std::size_t kMostShown = 8;
constexpr std::size_t kMostRows = 24;
constexpr std::size_t kMostPoints = 100;

constexpr double kEndless = std::numeric_limits<double>::infinity();

struct Reading {
  double time = 0, round = 0, bytes = 0, score = 0, epsilon = 0;
};

/// For each seed, its evaluations.
using Readings = std::vector<std::vector<Reading>>;

Readings read_scores(const Comparison& setting, const std::string& metric) {
  Readings seeds;
  for (const StoredRun* run : setting.ok) {
    std::vector<Reading>& own = seeds.emplace_back();
    for (CsvRows rows = run->table("accuracy"); rows.next() && rows.number(metric);) {
      own.push_back({rows.number("time_s").value(), rows.number("round").value(),
                     rows.number("bytes_sent").value(), *rows.number(metric),
                     rows.number("epsilon").value_or(kEndless)});
    }
  }
  return seeds;
}

/// The seeds' nth evaluations make one point, for as long as all have one.
std::vector<CurvePoint> over_seeds(const Readings& seeds, double Reading::* along) {
  std::vector<CurvePoint> points;
  if (seeds.empty()) return points;
  const std::size_t count = std::ranges::min(seeds, {}, &std::vector<Reading>::size).size();
  const std::size_t kept = std::min(count, kMostPoints);
  for (std::size_t k = 0; k < kept; ++k) {
    CurvePoint& point = points.emplace_back(0, 0, kEndless, -kEndless);
    for (const std::vector<Reading>& seed : seeds) {
      const Reading& reading = seed[kept > 1 ? k * (count - 1) / (kept - 1) : 0];
      point.x += reading.*along / static_cast<double>(seeds.size());
      point.y += reading.score / static_cast<double>(seeds.size());
      point.low = std::min(point.low, reading.score);
      point.high = std::max(point.high, reading.score);
    }
  }
  return points;
}

/// On a logarithmic axis if a linear one would squeeze the thrifty settings against its edge.
std::string traffic_chart(const std::string& title, Axis bytes, const Axis& score,
                          std::vector<Curve> curves) {
  std::vector<double> totals;
  for (const Curve& curve : curves) {
    if (curve.points.back().x > 0 && curve.points.size() > 2)
      totals.push_back(curve.points.back().x);
  }
  bytes.logarithmic = !totals.empty() && std::ranges::max(totals) > 10 * std::ranges::min(totals);
  if (bytes.logarithmic) {
    for (Curve& curve : curves)
      std::erase_if(curve.points, [](const CurvePoint& point) { return point.x == 0; });
    std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });
  }
  return curve_chart(title, bytes, score, curves);
}

std::string heading_of(std::string metric) {
  if (metric.size() <= 3) std::ranges::transform(metric, metric.begin(), ::toupper);
  std::ranges::replace(metric, '_', ' ');
  metric.front() = static_cast<char>(std::toupper(metric.front()));
  return metric;
}

/// Against virtual time or, if no run takes any, against rounds.
Figure progress_figure(const char* file, const std::string& title, const std::string& caption,
                       const std::string& metric, const std::vector<Plotted>& plotted) {
  std::vector<Curve> by_time;
  std::vector<Curve> by_round;
  bool takes_time = false;
  for (const auto& [series, setting] : plotted) {
    const Readings seeds = read_scores(*setting, metric);
    const Curve timed{series, over_seeds(seeds, &Reading::time)};
    if (timed.points.empty()) continue;
    takes_time = takes_time || timed.points.back().x > 0;
    by_time.push_back(timed);
    by_round.push_back({series, over_seeds(seeds, &Reading::round)});
  }
  const std::string whole_title = title + (takes_time ? " against time" : " against rounds");
  return {file, whole_title, caption,
          takes_time
              ? curve_chart(whole_title, {"virtual time", Axis::Unit::kSeconds}, {metric}, by_time)
              : curve_chart(whole_title, {.title = "round", .whole = true}, {metric}, by_round)};
}

void add_score_figures(const std::vector<Plotted>& plotted, std::vector<Figure>& figures) {
  std::vector<Curve> by_bytes;
  std::vector<Curve> ends;
  for (const auto& [series, setting] : plotted) {
    const Readings seeds = read_scores(*setting, setting->metric);
    const Curve curve{series, over_seeds(seeds, &Reading::bytes)};
    if (curve.points.empty()) continue;
    by_bytes.push_back(curve);
    CurvePoint end{*setting->bytes_sent.mean, setting->score.mean.value_or(0), kEndless, -kEndless};
    for (const std::vector<Reading>& seed : seeds) {
      end.low = std::min(end.low, seed.back().score);
      end.high = std::max(end.high, seed.back().score);
    }
    ends.push_back({series, {end}});
  }
  const std::string& metric = plotted.front().setting->metric;
  const Axis score{metric};
  const std::string name = heading_of(metric);
  const Axis bytes{.title = "bytes sent", .unit = Axis::Unit::kBytes};
  const std::string bands =
      "Lines are means over seeds, and bands run from the worst seed to the best.";
  figures.push_back(progress_figure("accuracy-time", name, bands, metric, plotted));
  std::string title = name + " against traffic";
  figures.push_back({"accuracy-bytes", title, bands, traffic_chart(title, bytes, score, by_bytes)});
  title = name + " and traffic at the end";
  figures.push_back(
      {"frontier", title,
       text("No setting is both {} and to the left of the dashed frontier. One that sends nothing "
            "is "
            "drawn at the left edge.",
            is_better_higher(metric) ? "above" : "below"),
       frontier_chart(title, {.title = bytes.title, .unit = bytes.unit, .logarithmic = true}, score,
                      ends, is_better_higher(metric))});
}

Figure privacy_figure(const std::vector<Plotted>& plotted) {
  const std::string& metric = plotted.front().setting->metric;
  std::vector<Curve> curves;
  for (const auto& [series, setting] : plotted) {
    Curve curve{series, over_seeds(read_scores(*setting, metric), &Reading::epsilon)};
    if (!curve.points.empty() && curve.points.back().x < kEndless)
      curves.push_back(std::move(curve));
  }
  const std::string title = heading_of(metric) + " against privacy spent";
  return {"accuracy-epsilon", title, "Settings without privacy, or without noise, are left out.",
          curve_chart(title, {"epsilon"}, {metric}, curves)};
}

std::vector<Range5> spreads(std::span<const Plotted> plotted, const std::string& metric) {
  std::vector<Range5> ranges;
  for (const auto& [series, setting] : plotted) {
    std::vector<double> all;
    for (const StoredRun* run : setting->ok) {
      std::map<std::string, double> last;
      for (CsvRows rows = run->table("devices"); rows.next();) {
        if (const std::optional<double> score = rows.number(metric))
          last[std::string(rows.cell("device"))] = *score;
      }
      for (const auto& [device, score] : last) all.push_back(score);
    }
    if (all.size() <= setting->ok.size()) continue;
    std::ranges::sort(all);
    Range5& range = ranges.emplace_back(series);
    for (std::size_t i = 0; i < 5; ++i)
      range.quantiles.at(i) = all[((i * (all.size() - 1)) + 2) / 4];
  }
  return ranges;
}

/// Those of the main score are among the other figures.
void add_personal_figures(const std::vector<Plotted>& plotted, std::span<const Plotted> rows,
                          const std::string& which, std::vector<Figure>& figures) {
  const std::string& main = plotted.front().setting->metric;
  const bool has_accuracy = std::ranges::any_of(
      plotted, [](const Plotted& one) { return one.setting->accuracy.mean.has_value(); });
  const std::string metric = has_accuracy ? "personal_accuracy" : "personal_loss";
  const bool is_main = metric == main;
  figures.push_back(progress_figure(
      "personal", heading_of(metric),
      "Each device's model on the examples that it holds out, pooled over those examples.", metric,
      is_main ? std::vector<Plotted>() : plotted));
  const std::string title = heading_of(metric) + " over devices";
  figures.push_back(
      {"personal-devices", title, "Least, quartiles and most at the end, over all seeds." + which,
       range_chart(title, {metric}, spreads(is_main ? rows.first(0) : rows, metric))});
  figures.push_back(progress_figure(
      "worst-tenth", "The worst tenth of devices",
      "The mean personal accuracy of the tenth of the devices that have the lowest.",
      "personal_accuracy_worst_tenth", plotted));
}

using Parts = std::map<std::string, double>;

/// Means over seeds.
std::vector<Bar> bars_of(std::span<const Plotted> plotted,
                         const std::function<Parts(const StoredRun&)>& parts_of) {
  std::vector<Bar> bars;
  for (const auto& [series, setting] : plotted) {
    Bar& bar = bars.emplace_back(series);
    for (const StoredRun* run : setting->ok) {
      for (const auto& [kind, amount] : parts_of(*run))
        bar.parts[kind] += amount / static_cast<double>(setting->ok.size());
    }
  }
  return bars;
}

/// `kind_of` names the part that a row of choices.csv counts towards, if any.
std::vector<Bar> choice_bars(std::span<const Plotted> plotted,
                             const std::function<std::string(const CsvRows&)>& kind_of) {
  return bars_of(plotted, [&](const StoredRun& run) {
    Parts parts;
    for (CsvRows rows = run.table("choices"); rows.next();) {
      if (const std::string kind = kind_of(rows); !kind.empty())
        parts[kind] += rows.number("count").value();
    }
    return parts;
  });
}

Parts bytes_of(const StoredRun& run) {
  const double payload = run.number("payload_bytes").value();
  return {{"delivered parameters", payload},
          {"headers, greetings and data", run.number("bytes_delivered").value() - payload},
          {"lost or cut", run.number("bytes_wasted").value()}};
}

Parts tiers_of(const StoredRun& run) {
  const double backhaul = run.number("backhaul_bytes").value_or(0);
  return {{"between servers", backhaul},
          {"to and from devices", run.number("bytes_sent").value() - backhaul}};
}

void add_world_figures(const std::vector<StoredRun>& runs, std::vector<Figure>& figures) {
  const StoredRun& run = runs.front();
  std::map<std::pair<int, int>, double> counts;
  for (CsvRows rows = run.table("labels"); rows.next();)
    counts[{static_cast<int>(rows.number("device").value()),
            static_cast<int>(rows.number("label").value())}] = rows.number("examples").value();
  std::string title = "Who holds which labels";
  figures.push_back(
      {"partition", title,
       text("Darker is more examples. Up to 100 devices of the first run, {}.", run.id),
       grid_chart(title, {"device"}, {"label"}, counts)});

  const auto timed = std::ranges::find_if(
      runs, [](const StoredRun& one) { return one.table("contact_times").next(); });
  if (timed == runs.end()) return;
  std::vector<CurvePoint> bins;
  double width = 0;
  for (CsvRows rows = timed->table("contact_times"); rows.next();) {
    bins.push_back({rows.number("start_s").value(), rows.number("contacts").value()});
    width = rows.number("end_s").value() - bins.back().x;
  }
  title = "Contacts over time";
  figures.push_back(
      {"contacts", title, text("Those that start in each {} s of the run {}.", width, timed->id),
       histogram(title, {"virtual time", Axis::Unit::kSeconds}, {"contacts"}, bins, width)});
}

}  // namespace

std::vector<Plotted> choose_series(const StoredStudy& study,
                                   const std::vector<Comparison>& comparisons) {
  std::vector<std::string> keys = study.index.swept_keys;
  std::erase(keys, "seed");
  std::vector<Plotted> plotted;
  for (const Comparison& setting : comparisons) {
    std::vector<std::string> words;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      // A key that only goes along with the strategy would make every name long.
      const auto tells_apart = [&](const Comparison& other) {
        return other.strategy == setting.strategy && other.values[i] != setting.values[i];
      };
      if (!std::ranges::any_of(comparisons, tells_apart)) continue;
      words.push_back(keys[i] == "strategy"
                          ? setting.values[i]
                          : keys[i].substr(keys[i].rfind('.') + 1) + " " + setting.values[i]);
    }
    const bool is_named = std::ranges::any_of(words, [&](const std::string& word) {
      return word.find(setting.strategy) != std::string::npos;
    });
    if (!is_named) words.insert(words.begin(), setting.strategy);
    plotted.push_back({{joined(words)}, &setting});
  }
  if (plotted.size() > kMostShown)
    std::ranges::stable_sort(plotted, std::greater(), [](const Plotted& one) {
      const std::optional<double> mean = one.setting->score.mean;
      return mean && !is_better_higher(one.setting->metric) ? -*mean : mean;
    });
  for (std::size_t i = 0; i < plotted.size(); ++i)
    plotted[i].series = {plotted[i].series.name, i, i < kMostShown};
  return plotted;
}

std::vector<Figure> make_figures(const StoredStudy& study, const std::vector<Plotted>& plotted) {
  std::vector<Figure> figures;
  add_score_figures(plotted, figures);
  const auto rows = std::span(plotted).first(std::min(plotted.size(), kMostRows));
  const std::string which =
      rows.size() < plotted.size() ? text(" The {} best settings.", rows.size()) : "";
  std::string title = "The spread over devices";
  figures.push_back(
      {"devices", title, "Least, quartiles and most at the end, over all seeds." + which,
       range_chart(title, {study.main_metric()}, spreads(rows, study.main_metric()))});
  add_personal_figures(plotted, rows, which, figures);
  figures.push_back(privacy_figure(plotted));
  const auto add_bars = [&](const char* file, const char* heading, const Axis& axis,
                            const std::vector<Bar>& bars) {
    figures.push_back({file, heading, "Means over seeds." + which, bar_chart(heading, axis, bars)});
  };
  add_bars("bytes", "Where the bytes went", {"bytes sent", Axis::Unit::kBytes},
           bars_of(rows, bytes_of));
  const bool has_tiers = std::ranges::any_of(
      study.runs, [](const StoredRun& run) { return run.number("backhaul_bytes").has_value(); });
  add_bars("tiers", "Traffic by tier", {"bytes sent", Axis::Unit::kBytes},
           has_tiers ? bars_of(rows, tiers_of) : std::vector<Bar>());
  add_bars("declined", "Contacts used, and why others were declined",
           {"contacts, counted on each side"}, choice_bars(rows, [](const CsvRows& row) {
             if (row.cell("event") == "declined") return text("declined: {}", row.cell("reason"));
             return std::string(row.cell("event") == "used" ? "used" : "");
           }));
  add_bars("sizes", "Sizes sent", {"requests"}, choice_bars(rows, [](const CsvRows& row) {
             return row.cell("event") == "sent" ? text("size {:>2}", row.cell("size")) : "";
           }));
  add_bars("bits", "Bits of the model and the gradient", {"requests"},
           choice_bars(rows, [](const CsvRows& row) {
             return row.cell("event") == "sent"
                        ? text("{:>2} and {}", row.cell("bits"), row.cell("reply_bits"))
                        : "";
           }));
  add_world_figures(study.runs, figures);
  return figures;
}

}  // namespace starling

#include "models/scoring/scores.h"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace starling {
namespace {

constexpr double kNoScore = NAN;

/// The mean of those numbers that are not NaN.
class MeanOfKnown {
 public:
  void add(double number) {
    if (std::isnan(number)) return;
    sum_ += number;
    ++count_;
  }
  double value() const { return count_ > 0 ? sum_ / count_ : kNoScore; }

 private:
  double sum_ = 0, count_ = 0;
};

/// Each is a score, and whether its example is positive. This is the chance that a positive one has
/// the higher score of a pair, with ties counting half. It is NaN without both kinds.
double area_under_roc(std::vector<std::pair<double, bool>> scored) {
  if (std::ranges::any_of(scored, [](const auto& one) { return std::isnan(one.first); }))
    return kNoScore;
  std::ranges::sort(scored);
  double positives = 0;
  double negatives = 0;
  double wins = 0;
  for (auto tie = scored.begin(); tie != scored.end();) {
    const auto end =
        std::find_if(tie, scored.end(), [&](const auto& one) { return one.first != tie->first; });
    const auto up =
        static_cast<double>(std::count_if(tie, end, [](const auto& one) { return one.second; }));
    const double down = static_cast<double>(end - tie) - up;
    wins += up * (negatives + (down / 2));
    positives += up;
    negatives += down;
    tie = end;
  }
  return wins / (positives * negatives);
}

/// The predictions for some of a split's examples, in a task that is not classification.
struct Predicted {
  std::size_t width() const {
    return rows.empty() ? 0 : predictions->outputs.size() / examples.size();
  }
  double output(std::size_t row, std::size_t column) const {
    return predictions->outputs[(row * width()) + column];
  }
  double target(std::size_t row, std::size_t column) const {
    return split->targets[(examples[row] * width()) + column];
  }
  template <class Term>
  double mean(const Term& term) const {
    double sum = 0;
    double weight = 0;
    for (const std::size_t row : rows) {
      sum += predictions->weight(row) * term(row);
      weight += predictions->weight(row);
    }
    return sum / weight;
  }

  const Split* split;
  std::span<const ExampleId> examples;
  const Predictions* predictions;
  std::vector<std::size_t> rows;  ///< Those that count.
};

void score_labels_apart(const Predicted& made, Scores& scores) {
  MeanOfKnown accuracy;
  MeanOfKnown balanced;
  MeanOfKnown area;
  double weighted_f1 = 0;
  double all_positives = 0;
  for (std::size_t label = 0; label < made.width(); ++label) {
    std::vector<std::pair<double, bool>> scored;
    std::array<std::array<double, 2>, 2> counts{};  // By truth, and then by prediction.
    for (const std::size_t row : made.rows) {
      const auto [logit, is_positive] =
          scored.emplace_back(made.output(row, label), made.target(row, label) > 0);
      ++counts.at(is_positive ? 1 : 0).at(logit > 0 ? 1 : 0);
    }
    const double positives = counts[1][0] + counts[1][1];
    const double negatives = counts[0][0] + counts[0][1];
    accuracy.add((counts[0][0] + counts[1][1]) / (positives + negatives));
    balanced.add(((counts[1][1] / positives) + (counts[0][0] / negatives)) / 2);
    area.add(area_under_roc(std::move(scored)));
    if (positives > 0)
      weighted_f1 += positives * 2 * counts[1][1] / (positives + counts[1][1] + counts[0][1]);
    all_positives += positives;
  }
  scores.accuracy = accuracy.value();
  scores.f1 = weighted_f1 / all_positives;
  scores.metrics = {balanced.value(), area.value()};
}

void score_regression(const Predicted& made, Scores& scores) {
  MeanOfKnown absolute;
  MeanOfKnown explained;
  for (std::size_t column = 0; column < made.width(); ++column) {
    const auto miss = [&](std::size_t row) {
      return made.output(row, column) - made.target(row, column);
    };
    const double centre = made.mean([&](std::size_t row) { return made.target(row, column); });
    const double variance =
        made.mean([&](std::size_t row) { return std::pow(made.target(row, column) - centre, 2); });
    absolute.add(made.mean([&](std::size_t row) { return std::abs(miss(row)); }));
    if (variance > 0)
      explained.add(1 -
                    (made.mean([&](std::size_t row) { return miss(row) * miss(row); }) / variance));
  }
  scores.metrics = {scores.loss, absolute.value(), explained.value()};
}

}  // namespace

Scores score(std::span<const Label> truth, const Predictions& predictions, const Labels& goal,
             int classes, OtherLabels others) {
  struct Tally {
    bool in_goal = false;
    double examples = 0;
    double predicted = 0;
    double correct = 0;

    double f1() const { return examples > 0 ? 2 * correct / (examples + predicted) : kNoScore; }
  };
  std::vector<Tally> tallies(classes);
  for (const Label label : goal) tallies[label].in_goal = true;

  Scores sums;
  MeanOfKnown recall;
  double examples = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    Tally& tally = tallies[truth[i]];
    if (tally.in_goal || others == OtherLabels::kNegatives)
      ++tallies[predictions.labels[i]].predicted;
    if (!tally.in_goal) continue;
    ++examples;
    ++tally.examples;
    if (predictions.labels[i] == truth[i]) ++tally.correct;
    sums.loss += predictions.losses[i];
  }
  for (const Tally& tally : tallies) {
    if (tally.examples == 0) continue;
    sums.accuracy += tally.correct;
    recall.add(tally.correct / tally.examples);
    sums.f1 += tally.examples * 2 * tally.correct / (tally.examples + tally.predicted);
  }
  // A group of only the first class asks for that class's F1, which the weighted one is.
  const bool is_binary = classes == 2 && (tallies[1].in_goal || others == OtherLabels::kAbsent);
  return {sums.accuracy / examples,
          sums.loss / examples,
          is_binary ? tallies[1].f1() : sums.f1 / examples,
          examples,
          {recall.value()}};
}

Scores score(const Dataset& data, const Split& split, std::span<const ExampleId> examples,
             const Predictions& predictions, const Labels& goal, OtherLabels others) {
  Labels truth;
  for (const ExampleId example : examples) truth.push_back(split.labels[example]);
  const auto is_scored = [&](std::size_t row) {
    return std::ranges::binary_search(goal, truth[row]);
  };
  if (data.task == TaskKind::kClassification) {
    Scores scores = score(truth, predictions, goal, data.classes, others);
    if (data.classes != 2) return scores;
    std::vector<std::pair<double, bool>> scored;
    for (std::size_t row = 0; row < truth.size(); ++row) {
      if (is_scored(row)) scored.emplace_back(predictions.outputs[row], truth[row] == 1);
    }
    scores.metrics[1] = area_under_roc(std::move(scored));
    return scores;
  }
  Predicted made{&split, examples, &predictions};
  for (std::size_t row = 0; row < truth.size(); ++row) {
    if (is_scored(row) && predictions.weight(row) > 0) made.rows.push_back(row);
  }
  Scores scores{kNoScore, made.mean([&](std::size_t row) { return predictions.losses[row]; }),
                kNoScore, static_cast<double>(made.rows.size())};
  const auto mean_output = [&](std::size_t column) {
    return made.mean([&](std::size_t row) { return made.output(row, column); });
  };
  if (data.task == TaskKind::kMultiLabel) {
    score_labels_apart(made, scores);
  } else if (data.task == TaskKind::kRegression) {
    score_regression(made, scores);
  } else if (data.task == TaskKind::kNextToken) {
    scores.accuracy = mean_output(0);
    scores.metrics = {std::exp(scores.loss)};
  } else {
    for (std::size_t column = 0; column < made.width(); ++column)
      scores.metrics.at(column) = mean_output(column);
  }
  return scores;
}

std::string fault_of_metric_name(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::islower(letter) != 0 || std::isdigit(letter) != 0 || letter == '_';
  };
  if (std::ranges::all_of(name, is_plain)) return "";
  return "a column's name has only lower-case letters, digits and underscores";
}

}  // namespace starling

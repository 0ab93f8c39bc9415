#include "models/scores.h"

namespace starling {

Scores score(std::span<const Label> truth, const Predictions& predictions, const Labels& goal,
             int classes, OtherLabels others) {
  struct Tally {
    bool in_goal = false;
    double examples = 0;
    double predicted = 0;
    double correct = 0;
  };
  std::vector<Tally> tallies(classes);
  for (const Label label : goal) tallies[label].in_goal = true;

  Scores sums;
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
    sums.f1 += tally.examples * 2 * tally.correct / (tally.examples + tally.predicted);
  }
  return {sums.accuracy / examples, sums.loss / examples, sums.f1 / examples, examples};
}

}  // namespace starling

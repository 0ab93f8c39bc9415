#include "models/backend/common/pass_size.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "models/spec/model_graph.h"
#include "models/spec/module_state.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Some CUDA kernels index a tensor with an int.
constexpr std::int64_t kLongestTensor = std::numeric_limits<int>::max();

/// Weights, the gradient and its pieces, two vectors of state, temporaries, and the results.
std::int64_t training_cost_of_weights(const Layout& layout) { return 12 * layout.count; }
/// Activations are kept for the backward pass, which adds their gradients. Inputs are copied as
/// they are converted, padded and shifted.
std::int64_t training_cost_of_example(const Layout& layout) {
  return (3 * layout.activations) + (5 * layout.input.numbers());
}

std::int64_t evaluation_cost_of_weights(const Layout& layout) { return 2 * layout.count; }
std::int64_t evaluation_cost_of_example(const Layout& layout) {
  return (2 * layout.activations) + (3 * layout.input.numbers());
}

/// As many as suit one core's cache. Each pass reads all the weights, so a model that is far beyond
/// any cache takes enough examples to be worth that.
std::int64_t examples_for_a_core(const Layout& layout) {
  constexpr std::int64_t kNumbers = 1 << 22;
  const std::int64_t frozen = layout.module_state ? layout.module_state->numbers() : 0;
  return 1 + (std::max(kNumbers, 2 * (layout.count + frozen)) /
              (layout.activations + layout.input.numbers()));
}

bool mixes_examples(const Layout& layout) { return layout.graph->mixes_examples; }

/// What the last of its EvaluationStages holds for this many examples.
std::int64_t cost_of_pooling(const Layout& layout, std::int64_t examples) {
  if (!layout.graph->stages) return 0;
  const EvaluationStages& stages = *layout.graph->stages;
  const auto count = static_cast<double>(examples);
  return static_cast<std::int64_t>(
      std::min(count * (stages.numbers_each + (count * stages.numbers_each_pair)), 1e18));
}

}  // namespace

std::int64_t most_examples_scored(const Layout& layout) {
  constexpr std::int64_t kMostPooledNumbers = std::int64_t{1} << 30U;
  const auto counts = std::views::iota(std::int64_t{1}, kLongestTensor);
  const auto too_many = std::ranges::partition_point(counts, [&](std::int64_t examples) {
    return cost_of_pooling(layout, examples) <= kMostPooledNumbers;
  });
  return static_cast<std::int64_t>(too_many - counts.begin());
}

std::string why_too_many_to_score(const Layout& layout) {
  return text(
      "what this module gives for an example depends on the others in its batch, so it is scored "
      "on one batch of them all, and at most {} fit in one",
      most_examples_scored(layout));
}

std::optional<Work::Obstacle> obstacle_to_batching(const Layout& layout) {
  const ModelGraph& graph = *layout.graph;
  if (!graph.sizes_by_data.empty())
    return {{graph.sizes_by_data, "the size of its result depends on the data"}};
  if (graph.inputs.front().is_trimmed())
    return {{"data.features", "its examples differ in length"}};
  for (const Program* program : {&graph.training, &graph.evaluation}) {
    if (std::string why = program->why_eager(); !why.empty()) return {{"model", std::move(why)}};
    if (!program->writes_in_place.empty())
      return {{program->writes_in_place, "it writes into a tensor that is read again"}};
  }
  return std::nullopt;
}

std::int64_t examples_in_a_piece(const Layout& layout, const Loss& loss) {
  // Batch statistics and the largest activation are of the whole minibatch.
  if (layout.has_statistics() || loss.activation_bits > 0 || mixes_examples(layout))
    return kWholeMinibatch;
  return examples_for_a_core(layout);
}

std::int64_t examples_at_once(const Layout& layout, const Loss& loss) {
  return loss.objective ? kWholeMinibatch : examples_in_a_piece(layout, loss);
}

std::int64_t examples_in_the_cache(const Layout& layout, bool is_training) {
  // Each pass reads the weights, and must be worth that. An evaluation keeps nothing for a backward
  // pass, so more of its examples fit.
  const std::int64_t times_the_weights = is_training ? 2 : 6;
  constexpr std::int64_t kFewestExamples = 32;
  constexpr std::int64_t kNumbers = 1 << 18;
  const std::int64_t frozen = layout.module_state ? layout.module_state->numbers() : 0;
  const std::int64_t fitting = std::max(kNumbers, times_the_weights * (layout.count + frozen)) /
                               (layout.activations + layout.input.numbers());
  return std::min(std::max(fitting, kFewestExamples), examples_for_a_core(layout));
}

std::int64_t examples_clipped_at_once(const Layout& layout) {
  // At worst each has a whole gradient of its own. Every count up to this may need a pass.
  constexpr std::int64_t kMostExamples = 64;
  constexpr std::int64_t kNumbers = 1 << 24;
  return std::clamp<std::int64_t>(kNumbers / layout.count, 1,
                                  std::min(examples_in_the_cache(layout), kMostExamples));
}

PassSizes::PassSizes(const ComputeSettings& settings)
    : numbers_(
          std::min(settings.batch_memory / (settings.number_bits() == 64 ? 8 : 4), kLongestTensor)),
      fills_memory_(settings.runs_in_windows()),
      is_compiled_(settings.tuned_kernels && !fills_memory_) {}

std::size_t PassSizes::most_ops(std::int64_t numbers_each) const {
  constexpr std::int64_t kMostOps = 1024;
  return std::clamp<std::int64_t>(numbers_ / std::max<std::int64_t>(numbers_each, 1), 1, kMostOps);
}

std::size_t PassSizes::most_trained(const Layout& layout, const Loss& loss,
                                    std::int64_t length) const {
  if (obstacle_to_batching(layout)) return 1;
  const std::int64_t models =
      loss.objective ? std::ssize(published_function(loss.objective->function)->models) : 1;
  return most_ops(training_cost_of_weights(layout) + ((models - 1) * 2 * layout.count) +
                  (models * std::min(length, examples_at_once(layout, loss)) *
                   training_cost_of_example(layout)));
}

std::size_t PassSizes::most_clipped(const Layout& layout, const Loss& loss) const {
  const std::size_t most = most_trained(layout, loss, 1);
  if (fills_memory_) return most;
  // Each thread of a CPU has a pass of its own, so those are kept small.
  constexpr std::int64_t kNumbersForAThread = 1 << 22;
  return std::min<std::size_t>(most,
                               1 + (kNumbersForAThread / (layout.count + layout.activations)));
}

std::size_t PassSizes::most_evaluated(const Layout& layout, std::int64_t length) const {
  // Many examples for each of a few models multiply faster than a few for each of many.
  constexpr std::int64_t kFewestExamples = 256;
  constexpr std::int64_t kCostOfPrediction = 8;
  if (obstacle_to_batching(layout)) return 1;
  return most_ops(evaluation_cost_of_weights(layout) + (kCostOfPrediction * length) +
                  cost_of_pooling(layout, length) +
                  (std::min(length, kFewestExamples) * evaluation_cost_of_example(layout)));
}

std::int64_t PassSizes::training_chunk(const Layout& layout, const Loss& loss,
                                       std::int64_t models) const {
  const std::int64_t piece = examples_at_once(layout, loss);
  if (!fills_memory_) return piece;
  const std::int64_t fitting =
      ((numbers_ / models) - training_cost_of_weights(layout)) / training_cost_of_example(layout);
  return std::max<std::int64_t>(fitting / piece, 1) * piece;
}

std::int64_t PassSizes::evaluation_chunk(const Layout& layout, std::int64_t models) const {
  // Random draws follow the chunks, so a model that may make some has the same ones on every path.
  if (is_compiled_ && !mixes_examples(layout))
    return examples_in_the_cache(layout, /*is_training=*/false);
  if (!fills_memory_ || mixes_examples(layout)) return examples_for_a_core(layout);
  const std::int64_t left =
      std::max((numbers_ / models) - evaluation_cost_of_weights(layout), numbers_ / models / 2);
  return std::max<std::int64_t>(left / evaluation_cost_of_example(layout), 1);
}

}  // namespace starling

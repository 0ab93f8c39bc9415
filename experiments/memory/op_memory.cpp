#include <algorithm>
#include <bit>
#include <cmath>

#include "experiments/memory/budget.h"
#include "experiments/memory/estimates.h"
#include "models/backend/common/pass_size.h"
#include "models/ops/aggregation.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The costs are those of PassSizes, less the margin that keeps a GPU from filling up.
class WorkingMemory {
 public:
  WorkingMemory(const Problem& problem, const ComputeSettings& settings, std::int64_t together)
      : problem_(&problem),
        sizes_(settings),
        together_(together),
        is_batched_(settings.batched),
        is_tuned_(settings.tuned_kernels && !settings.batched),
        number_bytes_(settings.number_bits() == 64 ? 8 : 4) {}

  double of(const Op& op) const {
    const OpArguments& given = op.arguments;
    if (op.code == TrainOp::kOp.code) {
      const auto train = given.as<TrainOp>();
      return of_gradients(train.gradients) + of_updates(train.updates);
    }
    if (op.code == GradientOp::kOp.code) {
      // Its result, which is counted apart, is one of the copies that a step holds.
      return of_gradients(given.as<GradientOp>()) - bytes_in(op.outputs);
    }
    if (op.code == protection::ClippedGradientsOp::kOp.code)
      return of_clipping(given.as<protection::ClippedGradientsOp>());
    if (op.code == EvaluateOp::kOp.code) {
      const std::int64_t all = problem_->data->test.size();
      return of_scoring(given.as<EvaluateOp>().size,
                        problem_->test_examples ? *problem_->test_examples : all);
    }
    if (op.code == ScoreOp::kOp.code)
      return of_scoring(given.as<ScoreOp>().size, given.as<ScoreOp>().examples);
    if (op.code == LossOp::kOp.code)
      return of_scoring(given.as<LossOp>().size, given.as<LossOp>().examples);
    // A robust rule stacks its inputs, and looks at their magnitudes.
    if (op.code == AggregationRule::kOp.code) return 2 * bytes_in(op.inputs);
    // Initial weights are drawn, and distances are taken, in float64.
    if (op.code == InitializeOp::kOp.code) return bytes_in(op.outputs) * 8 / number_bytes_;
    if (op.code == DistanceOp::kOp.code) {
      const double vectors = number_bytes_ == 8 ? 1 : 3;  // The difference, and any wider copies.
      return vectors * bytes_in(op.inputs) / 2 * 8 / number_bytes_;
    }
    if (op.code == TransmitOp::kOp.code) {
      const Encoding encoding = given.as<TransmitOp>().encoding;
      // A batch rounds its stack in place, and then looks at its magnitudes.
      if (encoding.is_floating() && together_ > 1) return bytes_in(op.outputs);
      // The real encoder holds the numbers as doubles before, within and after the message.
      if (encoding.codec > Codec::kSign ||
          (!is_batched_ && !encoding.is_floating() && !encoding.is_uniform()))
        return bytes_in(op.outputs) * (1 + (3 * 8 / number_bytes_));
    }
    if (op.code == EncodeOp::kOp.code || op.code == DecodeOp::kOp.code)
      return std::max(bytes_in(op.inputs), bytes_in(op.outputs)) * (1 + (2 * 8 / number_bytes_));
    return (is_tuned_ ? 1 : 2) * bytes_in(op.outputs);
  }

  /// A batch stacks its inputs, and copies its results out of a matrix.
  double of_stacking(const Op& op) const { return together_ > 1 ? bytes_in(op.inputs) : 0; }

 private:
  double of_gradients(const GradientOp& op) const {
    return of_training(
        op.size, op.loss,
        op.batches.size == kFullBatch ? op.examples : std::min(op.batches.size, op.examples));
  }

  /// In LibTorch's kernels, each example of a pass has a gradient of its own.
  double of_clipping(const protection::ClippedGradientsOp& op) const {
    const Layout& layout = problem_->architecture.at(op.size);
    const auto all = static_cast<double>(op.end - op.first);
    // Over a run, some Poisson sample is well above their mean.
    const auto sampled = static_cast<std::int64_t>(
        std::min(all, (op.share * all) + (2 * std::sqrt(op.share * all)) + 1));
    if (is_tuned_)
      return of_training(op.size, op.loss, std::min(sampled, examples_clipped_at_once(layout)));
    const auto at_once = std::min<std::size_t>(sampled, sizes_.most_clipped(layout, op.loss));
    return number_bytes_ * static_cast<double>(at_once) *
           static_cast<double>((3 * layout.count) +
                               (2 * (layout.activations + layout.input.numbers())));
  }

  /// LibTorch's update makes temporaries, as Stepper shows. A batch frees its gradients before it
  /// copies its results out, so those take one copy's place.
  double of_updates(const ApplyOp& op) const {
    const bool is_mixed = op.rule.precision == UpdateRule::Precision::kMixed;
    const int temporaries = is_mixed ? 8 : (is_tuned_ ? 0 : op.rule.state_vectors());
    return number_bytes_ * static_cast<double>(problem_->architecture.at(op.size).count) *
           (temporaries - (together_ > 1 ? 1 : 0));
  }

  double of_training(int size, const Loss& loss, std::int64_t examples) const {
    const Layout& layout = problem_->architecture.at(size);
    const std::int64_t at_once = std::min(examples, sizes_.training_chunk(layout, loss, together_));
    return number_bytes_ *
           static_cast<double>(((is_tuned_ ? 2 : 3) * layout.count) +
                               (at_once * 2 * (layout.activations + layout.input.numbers())));
  }

  double of_scoring(int size, std::int64_t examples) const {
    const Layout& layout = problem_->architecture.at(size);
    const std::int64_t at_once = std::min(examples, sizes_.evaluation_chunk(layout, together_));
    const std::int64_t numbers_each = layout.activations + (layout.input.numbers() / together_);
    return number_bytes_ * static_cast<double>(at_once * numbers_each);
  }

  const Problem* problem_;
  PassSizes sizes_;
  std::int64_t together_;
  bool is_batched_;
  bool is_tuned_;  ///< LibTorch's own kernels make more temporaries.
  double number_bytes_;
};

}  // namespace

double working_bytes(const Op& op, const Problem& problem, const ComputeSettings& settings,
                     std::int64_t together) {
  const WorkingMemory memory(problem, settings, together);
  return memory.of(op) + memory.of_stacking(op);
}

std::int64_t batch_memory_within(const Plan& plan, double free) {
  constexpr double kLeast = 1 << 20;
  const double quarter = (free - static_cast<double>(plan.problem.data->bytes())) / 4;
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max(quarter, kLeast))));
}

void check_pinned_memory(const Plan& plan) {
  if (plan.compute.memory != ComputeSettings::Memory::kPinned) return;
  const MemoryBudget host = budget_memory(plan, 1, false);
  if (host.needed + host.lost_by_pinning <= host.limit) return;
  throw InputError(plan.resolved.find("runtime")->find("memory")->where,
                   text("pinned blocks are rounded up to powers of two, so the run needs about {} "
                        "of memory, and the limit is {}; with runtime.memory: host it needs {}",
                        bytes_text(host.needed + host.lost_by_pinning), bytes_text(host.limit),
                        bytes_text(host.needed)));
}

ComputeSettings::Memory place_for_idle_values(std::span<const Plan* const> plans, double free) {
  using enum ComputeSettings::Memory;
  const Plan& first = *plans.front();
  const MemoryBudget common = budget_memory(first, 1, false);
  // Beside the data, the GPU holds one window of values and one batch's temporaries.
  auto on_gpu = static_cast<double>(first.problem.data->bytes() + (2 * first.compute.batch_memory));
  double if_pinned = common.shared;
  for (const Plan* plan : plans) {
    const MemoryBudget own = budget_memory(*plan, 1, false);
    on_gpu += own.resident;
    if_pinned += own.needed - own.shared + own.lost_by_pinning;
  }
  if (on_gpu < free) return kDevice;
  const bool can_pin = if_pinned <= common.limit;
  log_info(text("{} has {} free, so idle models wait in {}host memory", first.compute.device,
                bytes_text(free), can_pin ? "pinned " : ""));
  return can_pin ? kPinned : kHost;
}

}  // namespace starling

#include "models/backend/torch/training/compiled_passes.h"

#include <ATen/ATen.h>

#include <numeric>

#include "models/backend/torch/training/pass_replay.h"
#include "models/backend/torch/training/task_losses.h"

namespace starling {
namespace {

using PassKind = PassShape::Kind;

const FunctionInputs kNoFunctionInputs;

/// Adds places that do not count, so that few counts come up and few passes are compiled.
void round_count_up(std::vector<std::int64_t>& counted, std::int64_t all) {
  constexpr std::int64_t kCounts = 8;
  const std::int64_t known = std::ssize(counted);
  const std::int64_t wanted = rounded_up(known, parts_of(all, kCounts));
  for (std::int64_t place = 0; wanted < all && std::ssize(counted) < wanted; ++place) {
    if (!std::binary_search(counted.begin(), counted.begin() + known, place))
      counted.push_back(place);
  }
  if (wanted >= all) counted.clear();
}

/// weights -= lr (gradient + l2 weights), where `share` turns the sum into the gradient.
template <class T>
void descend_into(compiler::GradientSink<T>& sink, T* out, const T* weights, double lr,
                  double share, double l2, double statistics_rate, Rounding rounding) {
  sink.blend_into({out, weights, T(-lr * share), T(1 - (lr * l2))},
                  {out, weights, T(-statistics_rate), 1}, rounding);
}

}  // namespace

struct CompiledPasses::Prepared {
  PassShape shape;
  std::shared_ptr<const TracedPass> pass;
  std::vector<std::int64_t> counted;
};

struct CompiledPasses::OfThread {
  /// Calls `body(replay, numbers)`, with a replay that has started on those weights.
  template <class Body>
  auto with_replay(const at::Tensor& weights, const Loss& loss, const FunctionInputs& inputs,
                   bool is_training, const Body& body) {
    return with_numbers(weights, [&]<class T>(T* numbers) {
      if (!std::holds_alternative<PassReplay<T>>(replay))
        replay.emplace<PassReplay<T>>(*data, *split);
      std::get<PassReplay<T>>(replay).start(numbers, loss, inputs, is_training);
      return body(std::get<PassReplay<T>>(replay), numbers);
    });
  }

  const Dataset* data;
  const Split* split;
  std::variant<std::monostate, PassReplay<float>, PassReplay<double>> replay;
  Prepared
      last;  ///< A thread mostly needs the pass that it used last, and finds that without the lock.
};

CompiledPasses::CompiledPasses(const Runtime& runtime, const Problem& problem, const Split& split,
                               const DeviceExamples& examples, const GraphRunners& runners,
                               const FunctionPasses& functions)
    : runtime_(&runtime),
      problem_(&problem),
      split_(&split),
      examples_(&examples),
      functions_(&functions),
      tracer_(runtime, problem, examples, runners, functions),
      of_the_task_(PassStore::shared_by_runs(runtime, problem, split)) {
  static std::atomic<std::uint64_t> last_serial;
  serial_ = ++last_serial;
}

CompiledPasses::~CompiledPasses() = default;

CompiledPasses::OfThread& CompiledPasses::of_this_thread() const {
  thread_local std::pair<std::uint64_t, OfThread*> last;
  if (last.first == serial_) return *last.second;
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<OfThread>& own = threads_[std::this_thread::get_id()];
  if (!own) own = std::make_unique<OfThread>(problem_->data.get(), split_);
  last = {serial_, own.get()};
  return *own;
}

std::optional<Work::Obstacle> CompiledPasses::obstacle(bool scales_loss) const {
  if (runtime_->obstacle()) return runtime_->obstacle();
  if (problem_->data->redraw) return {{"eager", problem_->data->redraw->why}};
  if (scales_loss) return {{"train.optimizer", "the tuned kernels have no float16 passes"}};
  return std::nullopt;
}

std::map<Work::Obstacle, double> CompiledPasses::left_to_the_library(double flops) const {
  const Prepared& last = of_this_thread().last;
  if (!last.pass) return {};
  const compiler::CompiledPass& compiled = *last.pass->compiled;
  if (!compiled.obstacle().empty())
    return {{{"model", "its step cannot be compiled: " + compiled.obstacle()}, flops}};
  const std::int64_t examples = last.shape.kind == PassKind::kClippedGradients
                                    ? 1
                                    : std::max<std::int64_t>(last.shape.examples, 1);
  std::map<Work::Obstacle, double> left;
  for (const auto& [op, own] : compiled.library_flops())
    left[{op, "no tuned kernel takes this op with these arguments"}] =
        own / static_cast<double>(examples);
  return left;
}

const CompiledPasses::Prepared* CompiledPasses::prepare(PassKind kind, int size, const Loss& loss,
                                                        const FunctionInputs& inputs,
                                                        std::span<const ExampleId> examples,
                                                        bool is_training) const {
  if (runtime_->obstacle() || (is_training && problem_->data->redraw)) return nullptr;
  const ModelGraph& graph = *problem_->architecture.at(size).graph;
  Prepared& last = of_this_thread().last;
  PassShape shape{.kind = kind,
                  .is_training = is_training,
                  .masks_logits = !loss.only_labels.empty(),
                  .has_places = !inputs.places.empty() && !examples.empty(),
                  .size = size,
                  .activation_bits = loss.activation_bits,
                  .activation_gain = loss.activation_gain,
                  .examples = std::ssize(examples)};
  if (loss.objective) shape.objective = OpArguments::of(shared_part(*loss.objective));
  for (const at::Tensor& given : inputs.given)
    shape.widths.push_back(given.defined() ? given.numel() : -1);
  if (loss.objective ? functions_->linked(*loss.objective, is_training).takes_any_length
                     : graph.inputs.front().is_trimmed())
    shape.length = examples_->longest_of({examples}, {0, shape.examples});
  last.counted.clear();
  if (graph.has_head && !loss.objective && kind != PassKind::kClippedGradients) {
    const std::int64_t length = shape.length > 0 ? shape.length : problem_->data->targets_each;
    last.counted = counted_places(*problem_->data, *split_, examples, length);
    round_count_up(last.counted, shape.examples * length);
    shape.counted = std::ssize(last.counted);
  }
  if (!last.pass || last.shape != shape) {
    last.pass = (loss.objective ? of_objectives_ : *of_the_task_).find(tracer_, shape, loss);
    last.shape = std::move(shape);
  }
  return last.pass->compiled->obstacle().empty() ? &last : nullptr;
}

std::int64_t CompiledPasses::chunk_of(int size, const Loss& loss, std::int64_t examples) const {
  const Layout& layout = problem_->architecture.at(size);
  const std::int64_t most = examples_at_once(layout, loss);
  if (most == kWholeMinibatch || !layout.graph->draws_by_example) return std::min(examples, most);
  return even_part(examples, examples_in_the_cache(layout));
}

double CompiledPasses::share_of(const Loss& loss, std::span<const ExampleId> examples,
                                const TracedPass& pass) const {
  return loss.objective ? 1
                        : 1 / divisor_of_losses(*problem_->data, *split_, examples, pass.places);
}

bool CompiledPasses::learns_nothing_from(std::span<const ExampleId> examples) const {
  return problem_->data->task == TaskKind::kCustom &&
         have_no_target(*problem_->data, *split_, examples);
}

std::optional<FunctionPasses::Results> CompiledPasses::gradient(
    const MinibatchPerModel& minibatches, const at::Tensor& weights,
    const FunctionInputs& inputs) const {
  if (runtime_->obstacle()) return std::nullopt;
  const Layout& layout = problem_->architecture.at(minibatches.size);
  const Loss& loss = minibatches.losses.front();
  const Minibatch batch{minibatches.examples.front(), minibatches.keys.front(),
                        examples_in_a_piece(layout, loss)};
  const std::int64_t length = std::ssize(batch.examples);
  const std::int64_t chunk = chunk_of(minibatches.size, loss, length);
  if (learns_nothing_from(batch.examples)) return std::nullopt;
  return of_this_thread().with_replay(
      weights, loss, inputs, true,
      [&]<class T>(PassReplay<T>& replay, T* numbers) -> std::optional<FunctionPasses::Results> {
        FunctionPasses::Results made{at::empty_like(weights)};
        T* out = made.gradient.data_ptr<T>();
        for (std::int64_t first = 0; first == 0 || first < length;
             first += std::max<std::int64_t>(chunk, 1)) {
          runtime_->throw_if_given_up();
          const typename PassReplay<T>::Part part{batch, first, std::min(chunk, length - first)};
          const Prepared* prepared =
              prepare(PassKind::kGradient, minibatches.size, loss, inputs, part.examples());
          if (prepared == nullptr) return std::nullopt;
          const T* before = first > 0 ? out : (loss.l2 != 0 ? numbers : nullptr);
          replay.sink.blend_into({out, before, T(share_of(loss, batch.examples, *prepared->pass)),
                                  T(first > 0 ? 1 : loss.l2)},
                                 {out});
          replay.run(*prepared->pass, part, prepared->counted);
          made.others = replay.results(*prepared->pass);
        }
        return made;
      });
}

std::optional<CompiledPasses::Tensors> CompiledPasses::step(const MinibatchPerModel& minibatches,
                                                            Stepper& stepper,
                                                            const FunctionInputs& inputs) const {
  const Loss& loss = minibatches.losses.front();
  const std::span<const ExampleId> examples = minibatches.examples.front();
  if (!stepper.may_skip_the_gradient() ||
      chunk_of(minibatches.size, loss, std::ssize(examples)) < std::ssize(examples) ||
      learns_nothing_from(examples))
    return std::nullopt;
  const Prepared* prepared = prepare(PassKind::kGradient, minibatches.size, loss, inputs, examples);
  if (prepared == nullptr) return std::nullopt;
  const double share = share_of(loss, examples, *prepared->pass);
  const Minibatch batch{examples, minibatches.keys.front(),
                        examples_in_a_piece(problem_->architecture.at(minibatches.size), loss)};
  return of_this_thread().with_replay(
      stepper.weights(), loss, inputs, true, [&]<class T>(PassReplay<T>& replay, T* numbers) {
        Update<T> update = stepper.next_update<T>();
        update.l2 = static_cast<T>(loss.l2);
        if (update.kind == Update<T>::Kind::kSgd && update.offset == nullptr) {
          descend_into(replay.sink, numbers, numbers, stepper.lr(0), share, loss.l2,
                       stepper.statistics_rate(), update.rounding);
        } else {
          replay.sink.update_by(update, T(share),
                                {numbers, numbers, T(-stepper.statistics_rate()), 1});
        }
        replay.look_ahead_to({}, minibatches.upcoming);
        replay.run(*prepared->pass, {batch, 0, std::ssize(examples)}, prepared->counted);
        stepper.count_step();
        return replay.results(*prepared->pass);
      });
}

bool CompiledPasses::try_descend(const TrainOp& op, const Step& step, const at::Tensor& out,
                                 const Step& next) const {
  const int size = op.gradients.size;
  const Loss& loss = op.gradients.loss;
  const std::int64_t count = std::ssize(step.examples);
  if (chunk_of(size, loss, count) < count || learns_nothing_from(step.examples)) return false;
  const Prepared* prepared =
      prepare(PassKind::kGradient, size, loss, kNoFunctionInputs, step.examples);
  if (prepared == nullptr) return false;
  const UpdateRule& rule = op.updates.rule;
  const Minibatch batch{step.examples, key_of_step(op.gradients.batches, 0),
                        examples_in_a_piece(problem_->architecture.at(size), loss)};
  of_this_thread().with_replay(
      *step.weights, loss, kNoFunctionInputs, true,
      [&]<class T>(PassReplay<T>& replay, T* numbers) {
        std::span<const T> next_weights;
        if (next.weights != nullptr && next.weights->numel() == out.numel())
          next_weights = std::span(next.weights->const_data_ptr<T>(), out.numel());
        replay.look_ahead_to(next_weights, next.examples);
        descend_into(replay.sink, out.data_ptr<T>(), numbers,
                     rule.lr * rule.schedule.at(op.updates.steps_before),
                     share_of(loss, step.examples, *prepared->pass), loss.l2, rule.statistics_rate,
                     Rounding::kNone);
        replay.run(*prepared->pass, {batch, 0, count}, prepared->counted);
      });
  return true;
}

std::optional<at::Tensor> CompiledPasses::clipped_sum(
    int size, const Loss& loss, const at::Tensor& weights, const FunctionInputs& inputs,
    std::span<const ExampleId> examples, std::span<const std::int64_t> keys, double limit) const {
  if (obstacle(false)) return std::nullopt;
  // Sequences are cut to their own lengths, so only those of one length go together.
  std::map<int, std::pair<ExampleIds, std::vector<std::int64_t>>> by_length;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    if (learns_nothing_from(examples.subspan(i, 1))) continue;
    auto& [own_examples, own_keys] =
        by_length[split_->lengths.empty() ? 0 : split_->lengths[examples[i]]];
    own_examples.push_back(examples[i]);
    own_keys.push_back(keys[i]);
  }
  const std::int64_t most = examples_clipped_at_once(problem_->architecture.at(size));
  return of_this_thread().with_replay(
      weights, loss, inputs, true,
      [&]<class T>(PassReplay<T>& replay, T* /*numbers*/) -> std::optional<at::Tensor> {
        at::Tensor sum = at::empty_like(weights);
        const T* before = nullptr;
        for (const auto& [all, all_keys] : by_length | std::views::values) {
          for (std::int64_t first = 0; first < std::ssize(all);
               first += most, before = sum.data_ptr<T>()) {
            runtime_->throw_if_given_up();
            const std::span<const ExampleId> some =
                std::span(all).subspan(first, std::min(most, std::ssize(all) - first));
            const Prepared* prepared =
                prepare(PassKind::kClippedGradients, size, loss, inputs, some);
            if (prepared == nullptr) return std::nullopt;
            std::vector<double> shares;
            for (const ExampleId& example : some)
              shares.push_back(share_of(loss, {&example, 1}, *prepared->pass));
            replay.sink.blend_into({sum.data_ptr<T>(), before, 1, 1},
                                   {sum.data_ptr<T>(), before, 1, 1});
            replay.run_singly(*prepared->pass, some,
                              std::span(all_keys).subspan(first, some.size()), shares, limit);
          }
        }
        return before == nullptr ? sum.zero_() : sum;
      });
}

std::optional<CompiledPasses::Tensors> CompiledPasses::evaluate(int size, const at::Tensor& weights,
                                                                std::span<const ExampleId> examples,
                                                                DeviceExamples::Stretch chunk,
                                                                bool flip_labels) const {
  const Loss loss{.flip_labels = flip_labels};
  const std::int64_t count = std::min(chunk.count, std::ssize(examples) - chunk.first);
  const Prepared* prepared = prepare(
      problem_->architecture.at(size).graph->stages ? PassKind::kFirstStage : PassKind::kRecords,
      size, loss, kNoFunctionInputs, examples.subspan(chunk.first, count), false);
  if (prepared == nullptr) return std::nullopt;
  return of_this_thread().with_replay(
      weights, loss, kNoFunctionInputs, false, [&](auto& replay, auto* /*numbers*/) {
        replay.run(*prepared->pass, {{examples, 0, chunk.count}, chunk.first, count},
                   prepared->counted);
        return replay.results(*prepared->pass);
      });
}

std::optional<CompiledPasses::Tensors> CompiledPasses::results(const MinibatchPerModel& minibatches,
                                                               const at::Tensor& weights,
                                                               const FunctionInputs& inputs,
                                                               bool is_training) const {
  Loss loss = minibatches.losses.front();
  loss.flip_labels = loss.flip_labels && is_training;
  const std::span<const ExampleId> examples = minibatches.examples.front();
  const Prepared* prepared =
      prepare(PassKind::kResults, minibatches.size, loss, inputs, examples, is_training);
  if (prepared == nullptr) return std::nullopt;
  const Minibatch batch{examples, minibatches.keys.front(),
                        examples_in_a_piece(problem_->architecture.at(minibatches.size), loss)};
  return of_this_thread().with_replay(
      weights, loss, inputs, is_training, [&](auto& replay, auto* /*numbers*/) {
        replay.run(*prepared->pass, {batch, 0, std::ssize(examples)}, {});
        return replay.results(*prepared->pass);
      });
}

}  // namespace starling

#include <algorithm>
#include <cmath>

#include "devices/api/device.h"
#include "models/privacy/noisy_steps.h"
#include "sim/engine/footprint.h"
#include "sim/prefetch.h"

// How a Device trains and measures, and what that costs it.

namespace starling {
namespace {

/// In the time that it takes, a Poisson sample counts with its expected size.
std::int64_t examples_worked_on(const Batches& batches, std::int64_t examples,
                                const Privacy& privacy) {
  if (privacy.level != Privacy::Level::kExample) return batches.examples_seen(examples);
  return batches.count * (batches.size == kFullBatch ? examples : std::min(batches.size, examples));
}

/// Checks them, and turns frozen tensors into a hook.
LocalTrainingOptions prepared(LocalTrainingOptions options, std::int64_t steps,
                              const Layout& layout) {
  if (options.steps_on_a_batch < 1 || steps % options.steps_on_a_batch != 0)
    throw std::invalid_argument("steps_on_a_batch must divide the steps");
  if (options.frozen.empty()) return options;
  if (options.correction.hook != OpCode{})
    throw std::invalid_argument("training cannot have both frozen tensors and a hook");
  options.correction.hook = FreezeOp::kOp.code;
  options.correction.hook_arguments =
      OpArguments::of(FreezeOp{stretches_of(options.frozen, layout)});
  return options;
}

}  // namespace

Time Device::time_for(std::int64_t steps, int size) const {
  if (examples_.count == 0 || steps == 0) return 0;
  const Batches batches{.size = train_->batch_size, .first = batches_taken_, .count = steps};
  return later(std::max<Time>(busy_until_ - now(), 0),
               profile_.computing_time(architecture().at(size), steps,
                                       examples_worked_on(batches, examples_.count, *privacy_)));
}

void Device::prefetch() const {
  model_.value.prefetch();
  examples_.value.prefetch();
  if (tally_.choices.empty()) return;
  starling::prefetch(*tally_.choices.begin());
  Footprint::note(*tally_.choices.begin());
}

void Device::count_steps(std::int64_t steps) {
  if (steps == 0) return;
  tally_.steps += steps;
  host_->count_steps(id_, steps);
}

void Device::note(const Choice& choice) {
  host_->count_choice(id_, choice);
  // prefetch() brings in only the first count, and searching the tree would read more.
  const auto first = tally_.choices.begin();
  const bool is_first = first != tally_.choices.end() && first->first == choice;
  ++(is_first ? first->second : tally_.choices[choice]);
}

std::int64_t Device::steps_per_epoch() const {
  return Batches{.size = train_->batch_size}.per_epoch(examples_.count);
}

Loss Device::own_loss(Loss loss) const {
  loss.flip_labels = fault_.kind == Fault::Kind::kFlipLabels;
  return loss;
}

Loss Device::loss_under(const LocalTrainingOptions& options) const {
  return own_loss({.l2 = train_->l2 + options.extra_l2,
                   .activation_gain = options.activation_gain,
                   .only_labels = options.only_labels});
}

Task<> Device::train_own_model(std::int64_t steps, LocalTrainingOptions options) {
  const double gain = options.gain;
  return step_own_model(
      steps, gain,
      std::make_unique<LocalTrainingOptions>(prepared(std::move(options), steps, layout())));
}

Task<> Device::step_own_model(std::int64_t steps, double gain,
                              std::unique_ptr<const LocalTrainingOptions> options) {
  if (examples_.count == 0 || steps == 0) co_return;
  const Weights start = model_;
  const Batches batches = options
                              ? take_batches(steps, options->is_personal, options->steps_on_a_batch)
                              : take_batches(steps);
  co_await work(start.size, batches);
  if (model_.size != start.size) co_return;
  model_ = own_model_after(start, batches, gain, options.get());
  count_steps(steps);
}

Weights Device::own_model_after(const Weights& start, const Batches& batches, double gain,
                                const LocalTrainingOptions* options) {
  static const LocalTrainingOptions kUsual;
  const LocalTrainingOptions& how = options != nullptr ? *options : kUsual;
  const Loss loss = loss_under(how);
  const Examples& data = examples();
  Weights after;
  // If another contact changed the model meanwhile, that is kept, and this stale work is added.
  if (model_.value.id() == start.value.id()) {
    after = trained_on(start, data, optimizer_, batches, loss, gain, how.correction);
  } else if (batches.count == 1) {
    const Weights gradient =
        how.correction.applied_to(gradient_on(start, data, batches, loss), start);
    after = optimizer_.apply(model_, refreshed(gradient, start, model_), gain);
  } else {
    const Weights trained =
        trained_on(start, data, optimizer_, batches, loss, gain, how.correction);
    after =
        combine_apart({{1, model_}, {1, trained}, {-1, start}}, {{0.5, model_}, {0.5, trained}});
  }
  return with_parameters(after, how.frozen, model_);
}

// NOLINTNEXTLINE(cppcoreguidelines-avoid-reference-coroutine-parameters): the caller awaits it.
Task<Weights> Device::train(Weights model, Optimizer& optimizer, std::int64_t steps,
                            LocalTrainingOptions options) {
  if (examples_.count == 0 || steps == 0) co_return model;
  options = prepared(std::move(options), steps, model.layout());
  const Batches batches = take_batches(steps, options.is_personal, options.steps_on_a_batch);
  co_await work(model.size, batches);
  count_steps(steps);
  const Weights trained = trained_on(model, examples(), optimizer, batches, loss_under(options),
                                     options.gain, options.correction);
  // Weight decay and momentum would move frozen tensors even without a gradient.
  co_return with_parameters(trained, options.frozen, model);
}

Task<Weights> Device::compute_gradient(Weights model, Loss loss) {
  const Batches batch = take_batches(1);
  co_await work(model.size, batch);
  co_return gradient_on(model, examples(), batch, own_loss(std::move(loss)));
}

Task<std::vector<Weights>> Device::compute_gradients(std::vector<Weights> models, Loss loss) {
  Batches batch = take_batches(std::ssize(models), false, std::ssize(models));
  co_await work(models.at(0).size, batch);
  batch.count = batch.repeats = 1;
  for (Weights& model : models) model = gradient_on(model, examples(), batch, own_loss(loss));
  co_return models;
}

Weights Device::gradient_on(const Weights& model, const Examples& data, const Batches& batch,
                            const Loss& loss) const {
  if (privacy_->level == Privacy::Level::kExample)
    return noisy_gradient(model, data, batch, loss, *privacy_);
  return gradient(model, data, batch, loss);
}

Weights Device::trained_on(const Weights& model, const Examples& data, Optimizer& optimizer,
                           const Batches& batches, const Loss& loss, double gain,
                           const Correction& correction) const {
  if (privacy_->level == Privacy::Level::kExample)
    return train_with_noise(optimizer, model, data, batches, loss, *privacy_, gain, correction);
  return optimizer.train(model, data, batches, loss, gain, correction);
}

Weights Device::adapted_at_no_cost(const Weights& model, double lr, std::int64_t steps) const {
  const Batches batches{random_key(host_->seed(), "adaptation", id_), train_->batch_size, 0, steps};
  return Optimizer({.lr = lr})
      .train(model, host_->examples_of(id_, examples_.count), batches, own_loss({train_->l2}));
}

Task<LazyNumber> Device::measure(Weights model, bool is_root_mean_square) {
  if (examples_.count == 0) throw std::invalid_argument("it has no examples to measure a loss on");
  const Examples data = examples();
  const Layout& measured = model.layout();
  // A model with no matrix products has no FLOPs to go by, so the usual third is taken.
  const long double share = measured.gradient_flops > 0
                                ? 1.0L * measured.forward_flops / measured.gradient_flops
                                : 1.0L / 3;
  const Time epoch = profile_.computing_time(measured, steps_per_epoch(), data.count);
  const Time needed = epoch == kNever ? kNever : std::llround(share * epoch);
  const Time spent = start_computing(needed);
  if (busy_until_ > now()) co_await host_->sleep_until(busy_until_);
  finish_computing(spent, needed,
                   static_cast<double>(data.count) * static_cast<double>(measured.forward_flops));
  co_return mean_loss(model, data, own_loss({}).flip_labels, is_root_mean_square);
}

Batches Device::take_batches(std::int64_t steps, bool is_personal, std::int64_t repeats) {
  // Each noisy sum is counted as if it had a sample of its own.
  if (repeats > 1 && privacy_->level == Privacy::Level::kExample)
    throw std::invalid_argument(
        "privacy would not hold if it were to take several gradients on one minibatch");
  std::int64_t& taken = is_personal ? personal_batches_taken_ : batches_taken_;
  const RandomKey key =
      is_personal ? random_key(host_->seed(), "personal batches", id_) : batches_key_;
  const Batches batches{key, train_->batch_size, taken, steps, repeats};
  taken += steps / repeats;
  if (privacy_->level == Privacy::Level::kExample)
    tally_.noisy_sums = {sampled_share(batches, examples_.count), tally_.noisy_sums.count + steps};
  return batches;
}

Task<> Device::work(int size, Batches batches) {
  const std::int64_t seen = examples_worked_on(batches, examples_.count, *privacy_);
  const Layout& trained = architecture().at(size);
  const Time needed = profile_.computing_time(trained, batches.count, seen);
  const Time spent = start_computing(needed);
  if (busy_until_ > now()) co_await host_->sleep_until(busy_until_);
  finish_computing(spent, needed,
                   static_cast<double>(seen) * static_cast<double>(trained.gradient_flops));
}

Time Device::start_computing(Time needed) {
  const Time allowed = host_->computing_allowed(id_, needed);
  busy_until_ = later(std::max(busy_until_, now()), allowed);
  return allowed;
}

void Device::finish_computing(Time spent, Time needed, double flops) {
  if (crashed_) throw Halted();
  host_->pay_for_computing(id_, spent, needed);
  tally_.flops += flops;
}

}  // namespace starling

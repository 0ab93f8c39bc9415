#include "devices/api/trainer.h"

#include <algorithm>
#include <cmath>

namespace starling {
namespace {

/// Devices that are made one after another mostly train alike, and there may be millions.
std::shared_ptr<const TrainSettings> shared_copy_of(const TrainSettings& train) {
  thread_local std::shared_ptr<const TrainSettings> last;
  if (!last || *last != train) last = std::make_shared<const TrainSettings>(train);
  return last;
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

/// A model that has changed since some training began, with that training's change added.
Weights with_stale_work(const Weights& model, const Weights& start, const Weights& trained) {
  return combine_apart({{1, model}, {1, trained}, {-1, start}}, {{0.5, model}, {0.5, trained}});
}

}  // namespace

void Trainer::Computing::await_resume() const {
  if (trainer->owner_->has_crashed()) throw Halted();
  host->pay_for_computing(trainer->owner_->id(), spent, needed);
  trainer->own_tally_->flops += flops;
}

Trainer::Trainer(const DeviceSetup& setup, const Participant& owner, Weights& model, Tally& tally)
    : optimizer_(setup.train.rule),
      owner_(&owner),
      own_model_(&model),
      own_tally_(&tally),
      estimator_(&owner.safeguard().estimator()),
      train_(shared_copy_of(setup.train)),
      examples_{.count = setup.profile.examples()},
      batches_key_(random_key(setup.host->seed(), "batches", setup.id)),
      flips_labels_(setup.fault.kind == Fault::Kind::kFlipLabels) {}

void Trainer::pass_batches_to(Trainer& successor) const {
  successor.batches_taken_ = batches_taken_;
  successor.personal_batches_taken_ = personal_batches_taken_;
  successor.other_stretches_ = other_stretches_;
}

void Trainer::apply_gradient(const Weights& gradient, double gain) {
  *own_model_ = optimizer_.apply(*own_model_, gradient, gain);
  count_steps(1);
}

void Trainer::adopt(const Weights& model) {
  const Weights adopted = as_model(model, *own_model_);
  count_steps(steps_by_hand(adopted, *own_model_));
  *own_model_ = adopted;
}

Time Trainer::time_for(std::int64_t steps, int size, const BoundFunction& objective) const {
  if (examples_.count == 0 || steps == 0) return 0;
  const Layout& layout = owner_->architecture().at(size);
  const std::int64_t seen =
      estimator_->examples_worked_on(train_->batches(0, batches_taken_, steps), examples_.count);
  const Time needed =
      objective || train_->changes_loss()
          ? time_of(layout, steps, seen,
                    flops_of_steps(layout, completed({}, objective, {{}, size, own_model_->space}),
                                   steps, seen))
          : owner_->profile().computing_time(layout, steps, seen);
  return later(std::max<Time>(busy_until_ - owner_->now(), 0), needed);
}

void Trainer::count_steps(std::int64_t steps) {
  if (steps == 0) return;
  own_tally_->steps += steps;
  owner_->host().count_steps(owner_->id(), steps);
}

void Trainer::shuffle_as(DeviceId device) {
  batches_key_ = random_key(owner_->host().seed(), "batches", device);
}

const Examples& Trainer::examples() {
  if (!examples_.value) examples_ = owner_->host().examples_of(owner_->id(), examples_.count);
  return examples_;
}

void Trainer::keep_examples(const Examples& more) {
  examples_ = join(*own_model_->space, examples(), more);
  batches_taken_ *= steps_per_epoch();  // The start of an epoch that has not been seen.
}

Loss Trainer::completed(Loss loss, const BoundFunction& objective, const Weights& model) const {
  loss.flip_labels = flips_labels_;
  if (loss.objective || (!objective && !train_->changes_loss())) return loss;
  return with_objective(std::move(loss), objective, model, *train_, owner_->profile().label_counts);
}

Loss Trainer::loss_under(const LocalTrainingOptions& options, const Weights& model) const {
  return completed({.l2 = train_->l2 + options.extra_l2,
                    .activation_gain = options.activation_gain,
                    .only_labels = options.only_labels},
                   options.objective, model);
}

Task<> Trainer::train_own_model(std::int64_t steps, LocalTrainingOptions options) {
  if (options.examples) return train_on_others(steps, std::move(options));
  OwnSteps training(*this, steps, options.gain);
  training.options =
      std::make_unique<LocalTrainingOptions>(prepared(std::move(options), steps, owner_->layout()));
  return training;
}

Task<> Trainer::train_on_others(std::int64_t steps, LocalTrainingOptions options) {
  const Weights start = *own_model_;
  const Weights trained = co_await train(start, optimizer_, steps, std::move(options));
  if (own_model_->size != start.size) co_return;
  *own_model_ = own_model_->value.id() == start.value.id()
                    ? trained
                    : with_stale_work(*own_model_, start, trained);
}

bool Trainer::OwnSteps::await_ready() {
  if (trainer->examples_.count == 0 || steps == 0) return true;
  start = *trainer->own_model_;
  batches = options ? trainer->take_batches(steps, options->is_personal, options->steps_on_a_batch)
                    : trainer->take_batches(steps);
  static const Loss kPlain;
  const bool is_plain = !(options && options->objective) && !trainer->train_->changes_loss();
  computing = is_plain ? trainer->work(start.size, batches, kPlain, trainer->examples_)
                       : trainer->work(
                             start.size, batches,
                             trainer->completed({}, options ? options->objective : nullptr, start),
                             trainer->examples_);
  return computing.await_ready();
}

void Trainer::OwnSteps::await_resume() {
  if (!start.value) return;
  static const LocalTrainingOptions kUsual;
  computing.await_resume();
  trainer->finish_steps(Weights(std::move(start)), batches, gain, options ? *options : kUsual);
}

void Trainer::finish_steps(const Weights& start, const Batches& batches, double gain,
                           const LocalTrainingOptions& how) {
  if (own_model_->size != start.size) return;
  const Loss loss = loss_under(how, start);
  const Examples& data = examples();
  Weights after;
  // If another contact changed the model meanwhile, that is kept, and this stale work is added.
  if (own_model_->value.id() == start.value.id()) {
    after = estimator_->train(optimizer_, start, data, batches, loss, gain, how.correction);
  } else if (batches.count == 1) {
    const Weights gradient =
        how.correction.applied_to(estimator_->estimate(start, data, batches, loss), start);
    after = optimizer_.apply(*own_model_, refreshed(gradient, start, *own_model_), gain);
  } else {
    const Weights trained =
        estimator_->train(optimizer_, start, data, batches, loss, gain, how.correction);
    after = with_stale_work(*own_model_, start, trained);
  }
  if (!how.frozen.empty()) after = with_parameters(after, how.frozen, *own_model_);
  *own_model_ = std::move(after);
  count_steps(batches.count);
}

// NOLINTNEXTLINE(cppcoreguidelines-avoid-reference-coroutine-parameters): the caller awaits it.
Task<Weights> Trainer::train(Weights model, Optimizer& optimizer, std::int64_t steps,
                             LocalTrainingOptions options) {
  const Examples data = options.examples ? *options.examples : examples_;
  if (data.count == 0 || steps == 0) co_return model;
  options = prepared(std::move(options), steps, model.layout());
  Batches batches;
  if (options.examples) {
    batches = train_->batches(
        random_key(owner_->host().seed(), "other batches", owner_->id(), other_stretches_++), 0,
        steps);
    batches.repeats = options.steps_on_a_batch;
    estimator_for(data).note_batches(*owner_, batches, data.count);
  } else {
    batches = take_batches(steps, options.is_personal, options.steps_on_a_batch);
  }
  const Loss loss = loss_under(options, model);
  co_await work(model.size, batches, loss, data);
  count_steps(steps);
  const Weights trained =
      estimator_for(data).train(optimizer, model, options.examples ? data : examples(), batches,
                                loss, options.gain, options.correction);
  // Weight decay and momentum would move frozen tensors even without a gradient.
  co_return with_parameters(trained, options.frozen, model);
}

Task<Weights> Trainer::compute_gradient(Weights model, Loss loss) {
  loss = completed(std::move(loss), {}, model);
  const Batches batch = take_batches(1);
  co_await work(model.size, batch, loss, examples_);
  co_return estimator_->estimate(model, examples(), batch, loss);
}

Task<std::vector<Weights>> Trainer::compute_gradients(std::vector<Weights> models, Loss loss) {
  loss = completed(std::move(loss), {}, models.at(0));
  Batches batch = take_batches(std::ssize(models), false, std::ssize(models));
  co_await work(models.front().size, batch, loss, examples_);
  batch.count = batch.repeats = 1;
  for (Weights& model : models) model = estimator_->estimate(model, examples(), batch, loss);
  co_return models;
}

Weights Trainer::adapted_at_no_cost(const Weights& model, double lr, std::int64_t steps) const {
  const Batches batches =
      train_->batches(random_key(owner_->host().seed(), "adaptation", owner_->id()), 0, steps);
  return Optimizer({.lr = lr})
      .train(model, owner_->host().examples_of(owner_->id(), examples_.count), batches,
             completed({train_->l2}, {}, model));
}

Task<LazyNumber> Trainer::measure(Weights model, bool is_root_mean_square) {
  if (examples_.count == 0) throw std::invalid_argument("it has no examples to measure a loss on");
  const Examples data = examples();
  const Layout& measured = model.layout();
  // A model with no matrix products has no FLOPs to go by, so the usual third is taken.
  const long double share = measured.gradient_flops > 0
                                ? 1.0L * measured.forward_flops / measured.gradient_flops
                                : 1.0L / 3;
  const Time epoch = owner_->profile().computing_time(measured, steps_per_epoch(), data.count);
  const Time needed = epoch == kNever ? kNever : std::llround(share * epoch);
  co_await compute_for(
      needed, static_cast<double>(data.count) * static_cast<double>(measured.forward_flops));
  co_return mean_loss(model, data, flips_labels_, is_root_mean_square);
}

Batches Trainer::take_batches(std::int64_t steps, bool is_personal, std::int64_t repeats) {
  std::int64_t& taken = is_personal ? personal_batches_taken_ : batches_taken_;
  const RandomKey key = is_personal
                            ? random_key(owner_->host().seed(), "personal batches", owner_->id())
                            : batches_key_;
  Batches batches = train_->batches(key, taken, steps);
  batches.repeats = repeats;
  estimator_->note_batches(*owner_, batches, examples_.count);
  taken += steps / repeats;
  return batches;
}

GradientEstimator& Trainer::estimator_for(const Examples& examples) const {
  const bool is_public = examples.value && !examples.value.is_private();
  return is_public ? Safeguard::none().estimator() : *estimator_;
}

Time Trainer::time_of(const Layout& layout, std::int64_t steps, std::int64_t seen,
                      double flops) const {
  const Profile& profile = owner_->profile();
  const double plain = static_cast<double>(seen) * static_cast<double>(layout.gradient_flops);
  if (flops == plain || plain == 0) return profile.computing_time(layout, steps, seen);
  const long double stepping = 1.0L * profile.step_time * steps * flops / plain;
  return later(stepping < kNever ? std::llround(stepping) : kNever,
               std::isinf(profile.speed) ? 0 : sending_time(flops, profile.speed));
}

double Trainer::flops_of_steps(const Layout& layout, const Loss& loss, std::int64_t steps,
                               std::int64_t seen) const {
  if (loss.objective)
    return flops_of(*loss.objective, *own_model_->space, true).gradient.of(steps, seen);
  return static_cast<double>(seen) * static_cast<double>(layout.gradient_flops);
}

Trainer::Computing Trainer::work(int size, const Batches& batches, const Loss& loss,
                                 const Examples& examples) {
  const std::int64_t seen = estimator_for(examples).examples_worked_on(batches, examples.count);
  const Layout& trained = owner_->architecture().at(size);
  const double flops = flops_of_steps(trained, loss, batches.count, seen);
  return compute_for(time_of(trained, batches.count, seen, flops), flops);
}

Trainer::Computing Trainer::compute_for(Time needed, double flops) {
  DeviceHost& host = owner_->host();
  const Time allowed = host.computing_allowed(owner_->id(), needed);
  busy_until_ = later(std::max(busy_until_, host.now()), allowed);
  return {{{}, &host, busy_until_}, this, allowed, needed, flops};
}

}  // namespace starling

#include <algorithm>
#include <cmath>

#include "devices/api/device.h"
#include "sim/prefetch.h"

// How a Device trains and measures, and what that costs it.

namespace starling {

Time Device::time_for(std::int64_t steps, int size) const {
  if (examples_.count == 0 || steps == 0) return 0;
  const Batches batches{.size = train_.batch_size, .first = batches_taken_, .count = steps};
  return later(std::max<Time>(busy_until_ - now(), 0),
               profile_.computing_time(architecture().at(size), steps,
                                       batches.examples_seen(examples_.count)));
}

void Device::prefetch() const {
  model_.value.prefetch();
  examples_.value.prefetch();
  if (!tally_.choices.empty()) starling::prefetch(*tally_.choices.begin());
}

void Device::note(const Choice& choice) {
  // prefetch() brings in only the first count, and searching the tree would read more.
  const auto first = tally_.choices.begin();
  const bool is_first = first != tally_.choices.end() && first->first == choice;
  ++(is_first ? first->second : tally_.choices[choice]);
}

std::int64_t Device::steps_per_epoch() const {
  return Batches{.size = train_.batch_size}.per_epoch(examples_.count);
}

Loss Device::own_loss(Loss loss) const {
  loss.flip_labels = fault_.kind == Fault::Kind::kFlipLabels;
  return loss;
}

Task<> Device::own_steps(std::int64_t steps, double gain) {
  if (examples_.count == 0) co_return;
  const Weights start = model_;
  const Examples data = examples();
  const Loss loss = own_loss({train_.l2});
  const Batches batches = co_await work(start.size, steps);
  // If another contact changed the model meanwhile, that is kept, and this stale work is added.
  if (model_.value.id() == start.value.id()) {
    model_ = optimizer_.train(model_, data, batches, loss, gain);
  } else if (model_.size != start.size) {
    co_return;
  } else if (steps == 1) {
    model_ = optimizer_.apply(model_,
                              refreshed(gradient(start, data, batches, loss), start, model_), gain);
  } else {
    const Weights trained = optimizer_.train(start, data, batches, loss, gain);
    model_ =
        combine_apart({{1, model_}, {1, trained}, {-1, start}}, {{0.5, model_}, {0.5, trained}});
  }
  count_steps(steps);
}

// NOLINTNEXTLINE(cppcoreguidelines-avoid-reference-coroutine-parameters): the caller awaits it.
Task<Weights> Device::train(Weights model, Optimizer& optimizer, std::int64_t steps,
                            LocalTrainingOptions options) {
  if (examples_.count == 0 || steps == 0) co_return model;
  const Batches batches = co_await work(model.size, steps);
  count_steps(steps);
  const Loss loss{.l2 = train_.l2 + options.extra_l2, .activation_gain = options.activation_gain};
  co_return optimizer.train(model, examples(), batches, own_loss(loss), options.gain,
                            options.correction);
}

Task<Weights> Device::compute_gradient(Weights model, Loss loss) {
  const Batches batch = co_await work(model.size, 1);
  co_return gradient(model, examples(), batch, own_loss(loss));
}

Task<LazyNumber> Device::measure_loss(Weights model) {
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
  co_return mean_loss(model, data, own_loss({}).flip_labels);
}

Task<Batches> Device::work(int size, std::int64_t steps) {
  const Batches batches{batches_key_, train_.batch_size, batches_taken_, steps};
  const std::int64_t seen = batches.examples_seen(examples_.count);
  const Layout& trained = architecture().at(size);
  const Time needed = profile_.computing_time(trained, steps, seen);
  batches_taken_ += steps;
  const Time spent = start_computing(needed);
  if (busy_until_ > now()) co_await host_->sleep_until(busy_until_);
  finish_computing(spent, needed,
                   static_cast<double>(seen) * static_cast<double>(trained.gradient_flops));
  co_return batches;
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

#include "devices/runtime/simulated_host.h"

#include <algorithm>

namespace starling {

bool SimulatedHost::wake_at(Time time, std::coroutine_handle<> task) {
  parts_.services->scheduler->sleep_until(time).await_suspend(task);
  return true;
}

Time SimulatedHost::computing_allowed(DeviceId device, Time needed) const {
  return parts_.energy != nullptr ? std::min(needed, parts_.energy->endurance(device)) : needed;
}

void SimulatedHost::pay_for_computing(DeviceId device, Time spent, Time needed) {
  if (parts_.services->presence->is_retired(device)) throw Halted();
  parts_.services->ledger->count_computing(device, spent);
  if (observer_) observer_({now() - spent, now(), device});
  if (parts_.energy != nullptr)
    parts_.energy->charge_computing(device, spent, /*exhausts=*/spent < needed);
  if (spent < needed) throw Halted();
}

Weights SimulatedHost::initial_model(int size) {
  Weights& model = initial_models_[size];
  if (model.value) return model;
  model = detail::add_weights_op(parts_.space, size, InitializeOp{size}, {});
  if (!parts_.pretraining) return model;
  const auto& [which, train] = *parts_.pretraining;
  Batches batches = train.batches(random_key(seed(), "pretraining"));
  batches.count = train.steps_in_a_round(batches.per_epoch(which.count));
  const Examples examples = shard(parts_.space, which, which.count);
  return model =
             Optimizer(train.rule)
                 .train(model, examples, batches, with_objective({train.l2}, {}, model, train, {}));
}

Examples SimulatedHost::examples_of(DeviceId device, std::int64_t count) {
  return shard(parts_.space, {device}, count);
}

void SimulatedHost::log(DeviceId device, std::string_view name, const MetricValue& value) {
  if (name.empty() || name.find_first_of("\r\n") != std::string_view::npos)
    throw std::invalid_argument("a metric needs a name, on one line");
  if (const auto* lazy = std::get_if<LazyNumber>(&value)) {
    if (!lazy->value) throw std::invalid_argument("the metric " + std::string(name) + " is empty");
    parts_.space.dataflow->request({lazy->value});
  }
  metrics_.push_back({now(), device, std::string(name), value});
}

Task<> SimulatedHost::finish_round(DeviceId device) {
  Services& services = *parts_.services;
  if (!parts_.server_rounds->is_server(device)) {
    parts_.link_rounds->count_iteration();
  } else if (!parts_.server_rounds->count_round(device)) {
    Scheduler::Ticket never_woken;
    co_await services.scheduler->wait(never_woken, "the other servers to finish their rounds");
  }
  co_await services.scheduler->take_turn();  // A run that stops here starts nothing more.
  if (services.presence->is_retired(device)) throw Halted();
}

}  // namespace starling

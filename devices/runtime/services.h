#pragma once

#include <functional>
#include <map>
#include "models/optimizer.h"
#include "sim/churn/presence.h"
#include "sim/engine/scheduler.h"
#include "sim/network/network.h"

namespace starling {

class Airwaves;
class EnergyMeter;
class LinkRounds;
class Links;

/// Unwinds the tasks of a device that has crashed or whose battery is empty.
struct Halted : std::exception {};

inline Task<> unless_halted(Task<> task) {
  try {
    co_await std::move(task);
  } catch (const Halted&) {
    co_return;
  }
}

/// Training that all initial weights get before time 0. It takes no time and counts no steps.
struct Pretraining {
  ShardOp examples;
  TrainSettings train;
};

/// The machinery under a run's devices. Strategies reach it only through Device and Contact.
struct Services {
  Scheduler* scheduler = nullptr;
  Network* network = nullptr;
  Presence* presence = nullptr;
  Links* links = nullptr;
  LinkRounds* rounds = nullptr;
  Airwaves* airwaves = nullptr;
  EnergyMeter* energy = nullptr;  ///< Null if no energy is counted.
  const std::vector<DeviceId>* clients = nullptr;
  ModelSpace space;
  std::uint64_t seed = 0;
  int full_bits = 32;
  std::optional<Pretraining> pretraining;
  std::function<void()> finish_round;
  std::map<std::string, int> devices_by_strategy;
  std::map<int, Weights> initial_models;

  /// Devices of one size share these weights.
  const Weights& initial_model(int size) {
    Weights& model = initial_models[size];
    if (model.value) return model;
    model = weights_op(space, size, OpCode::kInitialize, OpArguments::of(InitializeOp{size}), {});
    if (!pretraining) return model;
    const auto& [which, train] = *pretraining;
    Batches batches{random_key(seed, "pretraining"), train.batch_size};
    batches.count = train.epochs * batches.per_epoch(which.count);
    return model = Optimizer(train.rule)
                       .train(model, shard(space, which, which.count), batches, {train.l2});
  }
};

}  // namespace starling

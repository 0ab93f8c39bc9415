#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "models/ops.h"
#include "sim/engine/scheduler.h"
#include "sim/network/network.h"

namespace starling {

class ServerLinks;

/// The machinery under a run's devices. Strategies reach it only through Device and Contact.
struct Services {
  Scheduler* scheduler = nullptr;
  Network* network = nullptr;
  ServerLinks* links = nullptr;
  ModelSpace space;
  std::uint64_t seed = 0;
  int full_bits = 32;
  std::function<void()> finish_round;
  std::map<int, Weights> initial_models;

  /// Devices of one size share these weights.
  const Weights& initial_model(int size) {
    Weights& model = initial_models[size];
    if (!model.value) {
      model = weights_op(space, size, OpCode::kInitialize, OpArguments::of(InitializeOp{size}), {});
    }
    return model;
  }
};

}  // namespace starling

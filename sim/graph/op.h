#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <vector>

#include "sim/codes.h"
#include "sim/errors.h"
#include "sim/graph/op_arguments.h"

namespace starling {

struct Op;

/// Why a value could not be computed. It passes to every value that depends on it.
struct Failure {
  std::uint64_t op_id = 0;
  RunError error;
};

/// Holds one output of an op.
struct Slot {
  std::uint64_t id = 0;
  std::int64_t bytes = 0;
  Op* unreleased_producer = nullptr;  ///< The control plane's; null once an executor has the op.

  // The executor's.
  bool ready = false;
  std::any data;
  std::shared_ptr<const Failure> failure;
  std::vector<Op*> waiting;
};

/// A pure computation, described by data.
struct Op {
  std::uint64_t id = 0;  ///< Counts up in control-plane order.
  OpCode code{};
  OpArguments arguments;
  std::vector<std::shared_ptr<Slot>> inputs;
  std::vector<std::shared_ptr<Slot>> outputs;
  Origin origin;
  double progress = 0;  ///< How far the run had come when the op was made.

  // The executor's.
  int missing_inputs = 0;
};

/// What a kernel gets.
struct OpCall {
  struct Input {
    std::any data;
    bool owned = false;  ///< Nobody else will read it, so the kernel may overwrite it.
  };

  OpCode code{};
  const OpArguments* arguments = nullptr;
  std::vector<Input> inputs;
};

/// Computes ops. Copies of a std::any must be cheap, and an output may share memory only with an
/// owned input.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Called from many threads at once.
  virtual std::vector<std::any> run(OpCall& call) const = 0;
};

}  // namespace starling

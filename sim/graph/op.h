#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <vector>

#include <map>
#include <span>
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
  bool journaled = false;  ///< The control plane's: it was read, and checkpoints keep it.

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

  std::size_t place = 0;  ///< In the queue of whoever holds it: the graph, then an executor.

  // The executor's.
  int missing_inputs = 0;
};

/// What a kernel gets.
struct OpCall {
  struct Input {
    std::any data;
    bool owned = false;    ///< Nobody else will read it, so the kernel may overwrite it.
    std::uint64_t id = 0;  ///< Of the value, which is just below that of the op that made it.
  };

  OpCode code{};
  const OpArguments* arguments = nullptr;
  std::vector<Input> inputs;
  std::uint64_t op_id = 0;
};

/// What a back end offers to run many ops as one. Only one thread calls it.
class Batching {
 public:
  /// Independent ops of one code, number of inputs and key may run together, `most` at a time.
  struct Kind {
    OpArguments key;
    std::size_t most = 1;
  };

  virtual ~Batching() = default;
  virtual Kind kind_of(const Op& op) const = 0;
  virtual std::vector<std::vector<std::any>> run_together(std::span<OpCall> calls) = 0;
  /// Starts bringing in a value that the next batch will read.
  virtual void fetch_ahead(std::any& value) = 0;
  /// Says that a value will be idle for a while.
  virtual void park(std::any& value) = 0;
  /// Waits for all that was started, and gives the ops that turned out to diverge, with the cause.
  virtual std::map<std::uint64_t, std::string> settle() = 0;
};

/// Computes ops. Copies of a std::any must be cheap, and an output may share memory only with an
/// owned input.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Called from many threads at once.
  virtual std::vector<std::any> run(OpCall& call) const = 0;

  /// A value as bytes, and back, for checkpoints.
  virtual std::string save(const std::any& /*value*/) const {
    throw std::logic_error("this back end cannot save values");
  }
  virtual std::any load(std::string_view /*bytes*/) const {
    throw std::logic_error("this back end cannot load values");
  }
  /// Null if it runs ops only one by one.
  virtual Batching* batching() { return nullptr; }
};

}  // namespace starling

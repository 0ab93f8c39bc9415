#pragma once

#include <any>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>
#include <vector>

#include <map>
#include <span>
#include "sim/base/errors.h"
#include "sim/dataflow/op_arguments.h"
#include "sim/dataflow/op_name.h"

namespace starling {

struct Op;

/// Why a value could not be computed. It passes to every value that depends on it.
struct Failure {
  std::uint64_t op_id = 0;
  RunError error;
};

/// What an executor attaches to a value, for as long as that lives.
class SlotNote {
 public:
  virtual ~SlotNote() = default;
};

/// Holds one output of an op.
struct Slot {
  std::uint64_t id = 0;
  std::int64_t bytes = 0;
  Op* unreleased_producer = nullptr;    ///< The control plane's; null once an executor has the op.
  std::uint32_t last_reader_place = 0;  ///< The control plane's guess at where that op still waits.
  bool journaled = false;  ///< The control plane's: it was read, and checkpoints keep it.

  // The executor's.
  bool ready = false;
  std::any data;
  std::shared_ptr<const Failure> failure;
  boost::container::small_vector<Op*, 2> waiting;
  std::unique_ptr<SlotNote> note;
};

using Slots = boost::container::small_vector<std::shared_ptr<Slot>, 2>;

/// A pure computation, described by data.
struct Op {
  std::uint64_t id = 0;  ///< Counts up in control-plane order.
  OpCode code{};
  OpArguments arguments;
  Slots inputs;
  Slots outputs;
  Origin origin;
  double progress = 0;  ///< How far the run had come when the op was made.

  /// Only an observer needs it, so it must not change how the other ops are batched.
  bool is_observation = false;

  std::size_t place = 0;  ///< In the queue of whoever holds it: the graph, then an executor.

  // The executor's.
  int missing_inputs = 0;
};

/// Whether an op of this code runs in spite of an input's failure. That input then has no data.
inline bool can_outvote(OpCode code, const Failure& failure) {
  return failure.error.diverged() && op_table().at(code).outvotes_diverged;
}

inline double bytes_in(const Slots& slots) {
  std::int64_t bytes = 0;
  for (const auto& slot : slots) bytes += slot->bytes;
  return static_cast<double>(bytes);
}

class Batching;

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
  /// In a batch, which may hold the ops of several runs, this is a number for settle() to name.
  std::uint64_t op_id = 0;
  Batching* owner = nullptr;  ///< In a batch, the back end of the run that made the op.
  /// The op that this thread runs next, if it has the same code. A kernel may prefetch its inputs.
  const OpCall* next = nullptr;
};

/// What a back end offers to run many ops as one. One thread at a time calls it, though not always
/// the same one.
class Batching {
 public:
  /// Ops of a later priority wait for those of an earlier one.
  enum class Priority : std::uint8_t {
    kLight,
    kTraining,  ///< It gains the most from a full batch.
    kReadOut,   ///< Its result goes to the host, so each batch waits for the device.
  };

  /// Independent ops of one code, number of inputs and key may run together. Ops that can must
  /// depend on nothing in which runs side by side may differ, such as the seed.
  struct Kind {
    OpArguments key;
    std::size_t most = 1;  ///< The ops that fit in a batch in which this one is the longest.
    Priority priority = Priority::kLight;
    std::int64_t length = 1;  ///< The examples that it takes at once; shorter ops are padded.
    std::int64_t steps = 1;
  };

  virtual ~Batching() = default;
  virtual Kind kind_of(const Op& op) const = 0;
  virtual std::vector<std::vector<std::any>> run_together(std::span<OpCall> calls) = 0;
  /// Starts bringing in a value that the next batch will read.
  virtual void fetch(std::any& value) = 0;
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

  /// A value as bytes, and back, for checkpoints and other ranks.
  virtual std::string save(const std::any& /*value*/) const {
    throw std::logic_error("this back end cannot save values");
  }
  virtual std::any load(std::string_view /*bytes*/) const {
    throw std::logic_error("this back end cannot load values");
  }
  /// The memory of a value that only ops read. Zero for one that the control plane may read.
  virtual std::int64_t spillable_bytes(const std::any& /*value*/) const { return 0; }

  /// Functions that ops may name, and that have come into being since the last call. A back end in
  /// another process needs each to be defined before such an op.
  virtual std::vector<std::string> new_definitions() { return {}; }
  virtual void define(std::string_view /*definition*/) {}

  /// Null if it runs ops only one by one.
  virtual Batching* batching() { return nullptr; }
};

}  // namespace starling

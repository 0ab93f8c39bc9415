#pragma once

#include "sim/dataflow/distributed/transport.h"
#include "sim/dataflow/op.h"

// What the leader and the ranks of a split run say to each other. All run one build, so none of
// this has a version.

namespace starling::rank_protocol {

enum class Kind : std::uint8_t {
  kBegin,
  kReady,
  kDefinition,
  kOrders,
  kWant,
  kDelivery,
  kDone,
  kQuery,
  kAnswer,
  kPause,
  kPaused,
  kGoOn,
  kEnd,
  kEnded,
  kDismissal,
};

/// A Failure, or none.
struct Fault {
  bool has_failed = false;
  std::uint64_t op_id = 0;
  Origin origin;
  std::string cause;
  bool diverged = false;
};

struct Output {
  std::uint64_t id = 0;
  std::int64_t bytes = 0;
};

struct OrderedOp {
  std::uint64_t id = 0;
  OpCode code{};
  std::vector<std::uint64_t> arguments;
  Origin origin;
  std::vector<std::uint64_t> inputs;
  std::vector<Output> outputs;
};

/// A value's move to a rank that needs it. That rank keeps it only for the same Orders.
struct Move {
  std::uint64_t number = 0;
  Output value;
  int other_end = 0;
};

struct Step {
  enum class Action : std::uint8_t { kCompute, kSend, kReceive };

  Action action{};
  std::vector<OrderedOp> ops;  ///< One op, or a window of them.
  Move move;
};

/// A rank's part of some ops. The steps of all ranks are in one common order, in which they could
/// run one by one.
struct Orders {
  static constexpr Kind kKind = Kind::kOrders;
  std::vector<Step> steps;
  std::vector<std::uint64_t> dropped;  ///< Values that no later Orders will name.
};

/// The receiver has room for a value, which need not have been computed yet.
struct Want {
  static constexpr Kind kKind = Kind::kWant;
  std::uint64_t move = 0;
};

/// Its body is the value.
struct Delivery {
  static constexpr Kind kKind = Kind::kDelivery;
  std::uint64_t move = 0;
  Fault fault;
};

/// An output that has failed, or that is so small that the leader gets it unasked.
struct Result {
  std::uint64_t op = 0;
  std::uint64_t value = 0;
  std::uint64_t length = 0;  ///< Of its part of the body.
  Fault fault;
};

struct Done {
  static constexpr Kind kKind = Kind::kDone;
  std::vector<std::uint64_t> ops;
  std::vector<Result> results;
};

/// The leader asks for a value that has been computed.
struct Query {
  static constexpr Kind kKind = Kind::kQuery;
  std::uint64_t value = 0;
};

/// Its body is the value.
struct Answer {
  static constexpr Kind kKind = Kind::kAnswer;
  std::uint64_t value = 0;
  Fault fault;
};

inline RankMessage plain(Kind kind, std::string body = {}) {
  return {.kind = static_cast<std::uint64_t>(kind), .body = std::move(body)};
}

template <class Content>
RankMessage of(const Content& content, std::string body = {}) {
  return {static_cast<std::uint64_t>(Content::kKind), OpArguments::of(content).words(),
          std::move(body)};
}

inline Kind kind_of(const RankMessage& message) { return static_cast<Kind>(message.kind); }

/// It takes the words out of the message.
template <class Content>
Content open(RankMessage& message) {
  return OpArguments(std::move(message.words)).as<Content>();
}

Fault fault_of(const std::shared_ptr<const Failure>& failure);
std::shared_ptr<const Failure> failure_of(const Fault& fault);

/// Waits a little for the next message to `address`. Throws Abandoned once a rank is lost.
std::optional<RankMessage> next_if_soon(Transport& transport, int address);
/// Waits for as long as it takes.
RankMessage next(Transport& transport, int address);
/// Throws Abandoned if one is lost.
void require_all_ranks(const Transport& transport);
std::string about_lost_rank(int rank);

}  // namespace starling::rank_protocol

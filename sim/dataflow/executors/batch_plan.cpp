#include "sim/dataflow/executors/batch_plan.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace starling {
namespace {

/// The ops of one kind whose inputs are all made.
struct ReadyOps {
  std::vector<std::size_t> places;
  std::int64_t longest_chain = 0;
};

/// For each op, the most training steps that must follow one another from it on.
std::vector<std::int64_t> chains_of_training(std::span<const PlannedOp> ops) {
  std::vector<std::int64_t> chains(ops.size());
  for (std::size_t place = ops.size(); place-- > 0;) {
    if (ops[place].kind.priority == Batching::Priority::kTraining)
      chains[place] += ops[place].kind.steps;
    for (const std::size_t parent : ops[place].parents)
      chains[parent] = std::max(chains[parent], chains[place]);
  }
  return chains;
}

void cut_into_batches(std::span<const PlannedOp> ops, std::vector<std::size_t> places,
                      std::vector<PlannedBatch>& batches) {
  // Longer ops come first, so the first op of a batch decides its shape.
  std::ranges::sort(places, {}, [&](std::size_t place) {
    return std::tuple(-ops[place].kind.length, -ops[place].kind.steps, place);
  });
  for (auto next = places.begin(); next != places.end();) {
    const Batching::Kind& longest = ops[*next].kind;
    PlannedBatch& batch = batches.emplace_back(1, *next++);
    for (std::int64_t filled = longest.length; next != places.end(); ++next) {
      filled += ops[*next].kind.length;
      if (batch.size() >= longest.most || 2 * filled < (std::ssize(batch) + 1) * longest.length)
        break;
      batch.push_back(*next);
    }
  }
}

}  // namespace

std::vector<PlannedBatch> plan_batches(std::span<const PlannedOp> ops) {
  const std::vector<std::int64_t> chains = chains_of_training(ops);
  using Identity = std::tuple<Batching::Priority, OpCode, std::size_t, const OpArguments&>;
  std::map<Identity, ReadyOps> ready;
  const auto make_ready = [&](std::size_t place) {
    const PlannedOp& op = ops[place];
    ReadyOps& alike = ready[Identity(op.kind.priority, op.code, op.inputs, op.kind.key)];
    alike.places.push_back(place);
    alike.longest_chain = std::max(alike.longest_chain, chains[place]);
  };
  std::vector<std::vector<std::size_t>> children(ops.size());
  std::vector<std::size_t> missing(ops.size());
  for (std::size_t place = 0; place < ops.size(); ++place) {
    for (const std::size_t parent : ops[place].parents) children[parent].push_back(place);
    missing[place] = ops[place].parents.size();
    if (missing[place] == 0) make_ready(place);
  }

  std::vector<PlannedBatch> batches;
  while (!ready.empty()) {
    const Batching::Priority priority = std::get<0>(ready.begin()->first);
    auto first = ready.begin();
    auto last = std::ranges::find_if(
        ready, [&](const auto& kind) { return std::get<0>(kind.first) != priority; });
    if (priority == Batching::Priority::kTraining) {
      first = std::ranges::max_element(first, last, {},
                                       [](const auto& kind) { return kind.second.longest_chain; });
      last = std::next(first);
    }
    const std::size_t planned = batches.size();
    for (; first != last; first = ready.erase(first))
      cut_into_batches(ops, std::move(first->second.places), batches);
    for (const PlannedBatch& batch : std::span(batches).subspan(planned)) {
      for (const std::size_t place : batch) {
        for (const std::size_t child : children[place]) {
          if (--missing[child] == 0) make_ready(child);
        }
      }
    }
  }
  return batches;
}

}  // namespace starling

#include "models/sub_model.h"
#include "models/torch/kernels.h"
#include "models/torch/scripted_model.h"

namespace starling {
namespace {

std::vector<Outputs> initialize_kernel(const KernelContext& context, const Calls& calls) {
  const int size = calls.arguments<InitializeOp>().size;
  const Problem& problem = *context.problem;
  const Layout& layout = context.layout(size);
  std::vector<double> weights;
  if (problem.stored && problem.stored->size == size) {
    weights = problem.stored->numbers;
  } else if (problem.stored) {
    const SubModel leading{problem.stored->size, size, 0, true};
    for (const std::int64_t place :
         places_in(context.layout(leading.whole_size), kept_units(problem.architecture, leading)))
      weights.push_back(problem.stored->numbers[place]);
  } else {
    weights = layout.script ? layout.script->stored_weights()
                            : initial_weights(layout, problem.init,
                                              random_key(problem.seed, "weights", size));
  }
  return {{context.runtime->from_host(weights)}};
}

std::vector<Outputs> shard_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<ShardOp>();
  if (op.labels.empty()) return {{share_examples(context.problem->examples_of(op.device))}};
  ExampleIds pool;
  for (const Label label : op.labels)
    std::ranges::copy(context.problem->data->train.by_label[label], std::back_inserter(pool));
  Random(random_key(context.problem->seed, "sample", op.device)).shuffle(pool);
  pool.resize(std::min<std::size_t>(pool.size(), op.count));
  if (pool.empty()) throw std::runtime_error("no training example has one of its goal labels");
  return {{share_examples(std::move(pool))}};
}

std::vector<Outputs> join_kernel(const KernelContext& /*context*/, const Calls& calls) {
  ExampleIds all = calls.input<SharedExamples>(0)->ids;
  std::ranges::copy(calls.input<SharedExamples>(1)->ids, std::back_inserter(all));
  return {{share_examples(std::move(all))}};
}

}  // namespace

void add_start_kernels(std::map<OpCode, Kernel>& table) {
  table[OpCode::kInitialize] = {initialize_kernel};
  table[OpCode::kShard] = {shard_kernel};
  table[OpCode::kJoin] = {join_kernel};
}

}  // namespace starling

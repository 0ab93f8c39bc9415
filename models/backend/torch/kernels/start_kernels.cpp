#include <numeric>
#include "models/backend/torch/kernels/kernels.h"

namespace starling {
namespace {

std::vector<Outputs> initialize_kernel(const KernelContext& context, const Calls& calls) {
  return {{context.runtime->from_host(
      starting_weights(*context.problem, calls.arguments<InitializeOp>().size))}};
}

std::vector<Outputs> shard_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<ShardOp>();
  if (op.set == kNoExamples) return {{share_examples({})}};
  if (!op.set.empty()) return {{share_examples(context.problem->data->sets.at(op.set))}};
  if (op.is_local_test) return {{share_examples(context.problem->local_test_of(op.device))}};
  if (op.labels.empty()) return {{share_examples(context.problem->examples_of(op.device))}};
  // A sample must not have what any device holds out.
  const Split& train = context.problem->data->train;
  std::vector<bool> is_trainable(train.size());
  for (const ExampleId example : context.problem->examples_of(kNobody))
    is_trainable[example] = true;
  ExampleIds pool;
  for (const Label label : op.labels) {
    std::ranges::copy_if(train.by_label[label], std::back_inserter(pool),
                         [&](ExampleId example) { return is_trainable[example]; });
  }
  Random(random_key(context.problem->seed, "sample", op.device)).shuffle(pool);
  pool.resize(std::min<std::size_t>(pool.size(), op.count));
  if (pool.empty()) throw std::runtime_error("no training example has one of its goal labels");
  return {{share_examples(std::move(pool))}};
}

std::vector<Outputs> constant_kernel(const KernelContext& context, const Calls& calls) {
  return {{context.runtime->from_host(calls.arguments<ConstantOp>().numbers)}};
}

std::vector<Outputs> shuffle_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<ShuffleOp>();
  const Layout& layout = context.layout(op.size);
  std::vector<std::int64_t> places;
  Random random(op.key);
  for (const Block& block : layout.blocks) {
    std::vector<std::int64_t> own(block.count());
    std::iota(own.begin(), own.end(), block.offset);
    if (block.offset < layout.trainable) random.shuffle(own);
    places.insert(places.end(), own.begin(), own.end());
  }
  return only_output(calls.input(0).index_select(0, context.runtime->upload(places, at::kLong)));
}

std::vector<Outputs> join_kernel(const KernelContext& /*context*/, const Calls& calls) {
  ExampleIds all = calls.input<SharedExamples>(0)->ids;
  std::ranges::copy(calls.input<SharedExamples>(1)->ids, std::back_inserter(all));
  return {{share_examples(std::move(all))}};
}

}  // namespace

void add_start_kernels(std::map<OpCode, Kernel>& table) {
  table[InitializeOp::kOp.code] = {initialize_kernel};
  table[ShardOp::kOp.code] = {shard_kernel};
  table[ConstantOp::kOp.code] = {constant_kernel};
  table[ShuffleOp::kOp.code] = {shuffle_kernel};
  table[JoinOp::kOp.code] = {join_kernel};
}

}  // namespace starling

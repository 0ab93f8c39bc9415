#include "models/backend/torch/training/pass_store.h"

namespace starling {
namespace {

struct Stores {
  /// It is held, so that no other data set can come to have its address.
  std::shared_ptr<const Dataset> data;
  at::ScalarType type{};
  const CpuKernels<float>* kernels = nullptr;
  std::map<const Split*, std::shared_ptr<PassStore>> by_split;
};

}  // namespace

struct PassStore::Entry {
  std::once_flag is_traced;
  TracedPass pass;
};

std::shared_ptr<PassStore> PassStore::shared_by_runs(const Runtime& runtime, const Problem& problem,
                                                     const Split& split) {
  Architecture::Memo& memo = problem.architecture.memo();
  const std::scoped_lock lock(memo.mutex);
  const Stores wanted{problem.data, runtime.options().dtype().toScalarType(),
                      &cpu_kernels<float>()};
  auto* kept = std::any_cast<Stores>(&memo.content);
  if (kept == nullptr || kept->data != wanted.data || kept->type != wanted.type ||
      kept->kernels != wanted.kernels)
    kept = &memo.content.emplace<Stores>(wanted);
  std::shared_ptr<PassStore>& store = kept->by_split[&split];
  if (!store) store = std::make_shared<PassStore>();
  return store;
}

std::shared_ptr<const TracedPass> PassStore::find(const PassTracer& tracer, const PassShape& shape,
                                                  const Loss& loss) {
  // Sequences of many lengths make many passes. When they grow too many, it starts again.
  constexpr std::int64_t kMostBytes = 128 << 20;
  std::unique_lock lock(mutex_);
  if (bytes_ > kMostBytes) {
    passes_.clear();
    bytes_ = 0;
  }
  std::shared_ptr<Entry>& known = passes_[shape];
  if (!known) known = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = known;
  lock.unlock();
  std::call_once(entry->is_traced, [&] {
    entry->pass = tracer.trace(shape, loss);
    const std::scoped_lock counting(mutex_);
    bytes_ += entry->pass.compiled->weight();
  });
  return {entry, &entry->pass};
}

}  // namespace starling

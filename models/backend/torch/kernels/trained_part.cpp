#include "models/backend/torch/kernels/trained_part.h"

#include <ATen/ops/cat.h>

namespace starling {

at::Tensor trained_part(const KernelContext& context, const at::Tensor& vectors) {
  const Architecture& architecture = context.problem->architecture;
  for (int size = architecture.largest_size(); size > 0; --size) {
    const Layout& layout = architecture.at(size);
    if (layout.has_statistics() && vectors.size(-1) == layout.count)
      return vectors.narrow(-1, 0, layout.trainable);
  }
  return vectors;
}

at::Tensor with_statistics_from(const at::Tensor& trained, const at::Tensor& source) {
  if (trained.size(1) >= source.size(1)) return trained;
  return at::cat({trained, source.slice(1, trained.size(1)).to(trained.dtype())}, 1);
}

void restore_negative_variances(const Layout& layout, const at::Tensor& statistics,
                                const at::Tensor& before) {
  const at::Tensor restored = before.to(statistics.dtype()).where(statistics < 0, statistics);
  for (const Block& block : layout.blocks) {
    if (block.offset < layout.trainable || !block.name.ends_with("running_var")) continue;
    const std::int64_t first = block.offset - layout.trainable;
    statistics.narrow(1, first, block.count()).copy_(restored.narrow(1, first, block.count()));
  }
}

}  // namespace starling

#include "models/spec/initial_weights.h"

#include <algorithm>
#include <cmath>

namespace starling {

std::vector<double> initial_weights(const Layout& layout, Init init, RandomKey key) {
  std::vector<double> weights(layout.count);
  Random random(key);
  for (const Block& block : layout.blocks) {
    if (block.constant) std::fill_n(&weights[block.offset], block.count(), *block.constant);
    if (block.constant || (init == Init::kGlorot && block.is_bias)) continue;
    if (block.fan_in == 0) {  // An embedding, which PyTorch draws from a standard normal.
      std::generate_n(&weights[block.offset], block.count(), [&] { return random.normal(); });
      continue;
    }
    const double bound = init == Init::kGlorot
                             ? std::sqrt(6 / static_cast<double>(block.fan_in + block.fan_out))
                             : 1 / std::sqrt(static_cast<double>(block.fan_in));
    for (std::int64_t i = 0; i < block.count(); ++i) {
      weights[block.offset + i] = random.uniform(-bound, bound);
    }
  }
  return weights;
}

}  // namespace starling

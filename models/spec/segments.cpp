#include "models/spec/segments.h"

#include <utility>

namespace starling {

Segments segments(const Layout& layout, Encoding encoding, const ParameterSet& left_out) {
  std::int64_t count = layout.count;
  for (const int block : left_out.blocks) count -= layout.blocks.at(block).count();
  if (encoding.is_wide_float() || encoding.codec == Codec::kMasked) return {{0, count, encoding}};
  const std::int64_t trained = left_out.trained_outside(layout);
  Segments pieces;
  if (std::exchange(encoding.per_tensor, false)) {
    std::int64_t offset = 0;
    for (int place = 0; place < std::ssize(layout.blocks); ++place) {
      const Block& block = layout.blocks[place];
      if (block.offset >= layout.trainable || left_out.contains(place)) continue;
      pieces.push_back({offset, block.count(), encoding});
      if (encoding.is_sparse()) {
        const double share = static_cast<double>(encoding.detail) / static_cast<double>(trained);
        pieces.back().encoding.detail = kept_count(share, block.count());
      }
      offset += block.count();
    }
  } else {
    pieces.push_back({0, trained, encoding});
  }
  if (trained < count) pieces.push_back({trained, count - trained, Encoding::floating(32)});
  return pieces;
}

}  // namespace starling

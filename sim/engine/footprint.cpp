#include "sim/engine/footprint.h"

#include <algorithm>

namespace starling {
namespace {

constexpr std::size_t kLineBytes = 64;
constexpr std::size_t kMostLinesOfABlock = 32;

}  // namespace

void Footprint::add(const void* start, std::size_t bytes) {
  if (next_ != nullptr) next_->prefetch_a_block();
  if (count_ == kMostBlocks || start == nullptr) return;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(start) % kLineBytes;
  starts_[count_] = static_cast<const char*>(start);
  lines_[count_++] = std::min((offset + bytes + kLineBytes - 1) / kLineBytes, kMostLinesOfABlock);
}

void Footprint::remove(const void* start) {
  if (next_ != nullptr) next_->prefetch_a_block();
  for (std::size_t block = count_; block-- > 0;) {
    if (starts_[block] != start) continue;
    starts_[block] = starts_[--count_];
    lines_[block] = lines_[count_];
    return;
  }
}

void Footprint::prefetch_a_block() {
  if (prefetched_ >= count_) return;
  for (std::size_t line = 0; line < lines_[prefetched_]; ++line)
    __builtin_prefetch(starts_[prefetched_] + (line * kLineBytes));
  ++prefetched_;
}

void Footprint::prefetch_rest() {
  while (prefetched_ < count_) prefetch_a_block();
  prefetched_ = 0;
}

}  // namespace starling

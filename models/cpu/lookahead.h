#pragma once

#include <cstdint>

#include "models/cpu/kernels.h"

namespace starling {

/// One loop's part of a Lookahead. It takes `Isa` so that each instruction set has its own copy.
template <class Isa>
class LookaheadShare {
 public:
  /// Takes as much as a loop with this many turns will fetch.
  LookaheadShare(Lookahead* lookahead, std::int64_t turns) {
    if (lookahead == nullptr || lookahead->first == lookahead->end) return;
    Lookahead::Stretch& rest = *lookahead->first;
    next_ = rest.next;
    if (rest.end - rest.next <= turns * kCacheLine) {
      end_ = lookahead->first++->end;
    } else {
      end_ = rest.next += turns * kCacheLine;
    }
  }

  void fetch_a_line() {
    if (next_ >= end_) return;
    __builtin_prefetch(next_, 0, 2);
    next_ += kCacheLine;
  }

 private:
  static constexpr std::int64_t kCacheLine = 64;

  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace starling

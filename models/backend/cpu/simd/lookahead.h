// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

/// One loop's part of a Lookahead.
class LookaheadShare {
 public:
  /// Takes as much as a loop with this many turns will fetch, and spreads it over all of them. A
  /// loop that stopped fetching half way would branch unpredictably.
  LookaheadShare(Lookahead* lookahead, std::int64_t turns) {
    if (lookahead == nullptr || lookahead->first == lookahead->end) return;
    Lookahead::Stretch& rest = *lookahead->first;
    next_ = rest.next;
    const std::int64_t bytes = rest.end - rest.next;
    if (bytes <= turns * kCacheLine) {
      step_ = (bytes + turns - 2) / (turns > 1 ? turns - 1 : 1);
      ++lookahead->first;
    } else {
      step_ = kCacheLine;
      rest.next += turns * kCacheLine;
    }
  }

  void fetch_a_line() {
    __builtin_prefetch(next_, 0, 2);
    next_ += step_;
  }

  void fetch_lines(std::int64_t turns) {
    for (; step_ > 0 && turns > 0; --turns) fetch_a_line();
  }

 private:
  static constexpr std::int64_t kCacheLine = 64;

  const char* next_ = reinterpret_cast<const char*>(&kCacheLine);
  std::int64_t step_ = 0;
};

}  // namespace starling::HWY_NAMESPACE

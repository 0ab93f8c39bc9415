#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace starling {

/// The memory that a chain of events works in, such as those of one contact. Where thousands of
/// contacts are open at once, all that has left the processor's cache by the next of its events.
/// Asking for it in one go takes a fraction of the time that missing it line by line does.
///
/// It only ever affects the cache, so an entry that is stale, missing or another's does no harm.
class Footprint {
 public:
  /// This thread works in `footprint` from now on, or in none.
  static void enter(Footprint* footprint) { current_ = footprint; }
  static Footprint* current() { return current_; }

  /// These two change the current footprint, if there is one.
  static void note(const void* start, std::size_t bytes) {
    if (current_ != nullptr) current_->add(start, bytes);
  }
  template <class Object>
  static void note(const Object& object) {
    note(&object, sizeof object);
  }
  static void forget(const void* start) {
    if (current_ != nullptr) current_->remove(start);
  }

  void clear() {
    count_ = prefetched_ = 0;
    next_ = nullptr;
  }
  /// The events of `next` come after this one's. While these run, each change to this footprint
  /// asks for a block of that one, so that the processor need not wait for them.
  void be_followed_by(Footprint* next) { next_ = next; }
  /// Asks for all that has not been asked for since the last call.
  void prefetch_rest();

 private:
  static constexpr std::size_t kMostBlocks = 48;

  void add(const void* start, std::size_t bytes);
  void remove(const void* start);
  void prefetch_a_block();

  static inline thread_local Footprint* current_ = nullptr;
  Footprint* next_ = nullptr;
  std::uint8_t count_ = 0;
  std::uint8_t prefetched_ = 0;
  std::array<std::uint8_t, kMostBlocks> lines_{};
  std::array<const char*, kMostBlocks> starts_{};
};

}  // namespace starling

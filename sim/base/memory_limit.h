#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

namespace starling {

/// The bytes of this process that are in memory now, as the kernel counts them.
double resident_bytes();

/// Keeps the process within a limit for as long as it lives. Each thread counts what it allocates,
/// and looks at the resident memory before that can have grown by much.
///
/// Near the limit caches are emptied, and memory is *tight*. At the limit the owners of all
/// limits are asked to stop. An allocation that would go well past it is refused with a
/// std::bad_alloc.
class MemoryLimit {
 public:
  /// Allocations are refused at this many times the limit. Up to there, work can end in good order.
  static constexpr double kCeiling = 1.06;

  /// Says that the process is Starling's own. Otherwise a limit leaves out what its host held
  /// before.
  static void count_whole_process();

  /// Any thread may call `stop`, which must not allocate. There is no limit until one is set.
  explicit MemoryLimit(std::function<void()> stop);
  ~MemoryLimit();
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;

  /// A host's memory counts too if `includes_host`, as it must for the machine's own limit.
  void set(double bytes, bool includes_host);
  double in_use() const;

 private:
  friend class MemoryWatch;

  std::function<void()> stop_;
  double of_host_ = 0;
  double left_out_ = 0;
  double bytes_ = 0;
};

/// Whether a limit is near, so that work which can wait should.
bool memory_is_tight();
/// Whether a limit has been reached, so that no more work should start.
bool memory_is_full();
/// Whether an allocation was refused. Whatever was under way then is not to be trusted.
bool memory_was_refused();
/// Empties all caches, returns free memory to the system, and finds out if memory is still tight.
void give_back_memory();

/// While it lives, give_back_memory() calls `empty`, from any thread. A lock that `empty` takes
/// must be held only under Allocations::kUnwatched.
class MemoryCache {
 public:
  explicit MemoryCache(std::function<void()> empty);
  ~MemoryCache();
  MemoryCache(const MemoryCache&) = delete;
  MemoryCache& operator=(const MemoryCache&) = delete;

 private:
  friend class MemoryWatch;

  std::function<void()> empty_;
};

/// While it lives, it says what this thread's allocations may set off.
class Allocations {
 public:
  enum Kind : std::uint8_t {
    kUnwatched,  ///< Nothing, until they are watched again.
    kWatched,    ///< All but a refusal, which would leave things half done. A thread starts so.
    kRefusable,
  };

  explicit Allocations(Kind kind) : outer_(std::exchange(of_this_thread, kind)) {}
  ~Allocations() { of_this_thread = outer_; }
  Allocations(const Allocations&) = delete;
  Allocations& operator=(const Allocations&) = delete;

 private:
  friend void count_allocation(std::size_t bytes);

  static void look_before(std::size_t bytes);

  static inline thread_local constinit Kind of_this_thread = kWatched;
  static inline thread_local constinit std::size_t bytes_until_look = 0;
  Kind outer_;
};

/// Call it before taking memory in any other way than by a plain `new`, which calls it itself.
inline void count_allocation(std::size_t bytes) {
  if (bytes < Allocations::bytes_until_look) [[likely]] {
    Allocations::bytes_until_look -= bytes;
  } else {
    Allocations::look_before(bytes);
  }
}

/// An exception's message, or words for a failed allocation, which has none of its own.
const char* cause_of(const std::exception& error);

}  // namespace starling

#include "sim/base/memory_limit.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <mutex>
#include <new>
#include <vector>
#include "sim/base/mapped_memory.h"

namespace starling {

/// The limits and the caches of the process.
class MemoryWatch {
 public:
  static constexpr double kLeastBetweenLooks = 256 << 10;
  static constexpr double kMostBetweenLooks = 4 << 20;

  static inline std::atomic<bool> has_limits = false;
  static inline std::atomic<bool> is_tight = false;
  static inline std::atomic<bool> is_full = false;
  static inline std::atomic<bool> has_refused = false;
  static inline std::atomic<bool> counts_whole_process = false;

  /// The one watch, for one thread at a time.
  class Held {
   public:
    MemoryWatch* operator->() const { return watch_; }

   private:
    Allocations unwatched_{Allocations::kUnwatched};
    MemoryWatch* watch_ = &instance();
    std::scoped_lock<std::mutex> lock_{watch_->mutex_};
  };

  void add(MemoryLimit& limit) {
    limits_.push_back(&limit);
    has_limits = true;
  }
  void remove(MemoryLimit& limit) {
    std::erase(limits_, &limit);
    if (!limits_.empty()) return;
    has_limits = is_tight = is_full = has_refused = false;
    share_when_emptied_ = 0;
  }
  void add(MemoryCache& cache) { caches_.push_back(&cache); }
  void remove(MemoryCache& cache) { std::erase(caches_, &cache); }

  /// Returns the bytes of the process afterwards, with `coming` added.
  double empty_caches(double coming) {
    for (const MemoryCache* cache : caches_) cache->empty_();
    malloc_trim(0);
    const double bytes = resident_bytes() + coming;
    share_when_emptied_ = share_of(bytes);
    is_tight = share_when_emptied_ > kTight;
    return bytes;
  }

  /// Returns how much a thread may allocate before it looks again.
  double look_before(double coming, bool may_refuse) {
    double bytes = resident_bytes() + coming;
    const double share = share_of(bytes);
    share_when_emptied_ = std::min(share_when_emptied_, share);
    if (share > kTight && share > std::min(share_when_emptied_ + kGrowthWorthEmptying, 1.0))
      bytes = empty_caches(coming);
    is_tight = share_of(bytes) > kTight;

    const bool refuses = may_refuse && share_of(bytes) > MemoryLimit::kCeiling;
    if (refuses) has_refused = true;
    double room = INFINITY;
    for (const MemoryLimit* limit : limits_)
      room = std::min(room, limit->left_out_ + limit->bytes_ - bytes);
    if (room < 0) {
      is_full = true;
      for (const MemoryLimit* limit : limits_) limit->stop_();
    }
    if (refuses) throw std::bad_alloc();
    // Many threads share the room.
    return std::clamp(room / 64, kLeastBetweenLooks, kMostBetweenLooks);
  }

 private:
  /// Both are shares of the limit.
  static constexpr double kTight = 0.9;
  static constexpr double kGrowthWorthEmptying = 0.03;

  /// Never destroyed, since threads allocate until the very end.
  static MemoryWatch& instance() {
    static auto* watch = new MemoryWatch();
    return *watch;
  }

  /// Of the limit that they fill the most.
  double share_of(double bytes) const {
    double share = 0;
    for (const MemoryLimit* limit : limits_)
      share = std::max(share, (bytes - limit->left_out_) / limit->bytes_);
    return share;
  }

  std::mutex mutex_;
  std::vector<MemoryLimit*> limits_;
  std::vector<MemoryCache*> caches_;
  double share_when_emptied_ = 0;
};

double resident_bytes() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  return 0;  // Most of it is the sanitizer's.
#else
  // A stream would allocate, and a file that stayed open would be the parent's after a fork.
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 128> line{};
  const char* const start = line.data();
  const char* const end = start + std::max<ssize_t>(read(file, line.data(), line.size()), 0);
  close(file);
  std::int64_t pages = 0;
  std::int64_t pages_of_files = 0;
  if (const char* gap = std::find(start, end, ' '); gap != end) {
    gap = std::from_chars(gap + 1, end, pages).ptr;
    if (gap != end) std::from_chars(gap + 1, end, pages_of_files);
  }
  // The system takes back the pages of mapped examples whenever it needs them.
  const std::int64_t page = sysconf(_SC_PAGE_SIZE);
  const auto mapped = static_cast<std::int64_t>(MappedAllocations::bytes());
  return static_cast<double>((pages * page) - std::min(pages_of_files * page, mapped));
#endif
}

void MemoryLimit::count_whole_process() { MemoryWatch::counts_whole_process = true; }

MemoryLimit::MemoryLimit(std::function<void()> stop) : stop_(std::move(stop)), bytes_(INFINITY) {
  const MemoryWatch::Held watch;
  if (!MemoryWatch::counts_whole_process) of_host_ = resident_bytes();
  watch->add(*this);
}

MemoryLimit::~MemoryLimit() {
  // A host, such as a notebook, lives on and gets its memory back.
  if (!MemoryWatch::counts_whole_process) give_back_memory();
  MemoryWatch::Held()->remove(*this);
}

void MemoryLimit::set(double bytes, bool includes_host) {
  const MemoryWatch::Held watch;
  bytes_ = bytes;
  left_out_ = includes_host ? 0 : of_host_;
}

double MemoryLimit::in_use() const { return resident_bytes() - of_host_; }

bool memory_is_tight() { return MemoryWatch::is_tight; }
bool memory_is_full() { return MemoryWatch::is_full; }
bool memory_was_refused() { return MemoryWatch::has_refused; }
void give_back_memory() { MemoryWatch::Held()->empty_caches(0); }

MemoryCache::MemoryCache(std::function<void()> empty) : empty_(std::move(empty)) {
  MemoryWatch::Held()->add(*this);
}

MemoryCache::~MemoryCache() { MemoryWatch::Held()->remove(*this); }

void Allocations::look_before(std::size_t bytes) {
  if (of_this_thread == kUnwatched) {
    bytes_until_look = 0;
    return;
  }
  double next = MemoryWatch::kMostBetweenLooks;
  if (MemoryWatch::has_limits) {
    // What handles a refusal must be able to allocate a little.
    bytes_until_look = static_cast<std::size_t>(MemoryWatch::kLeastBetweenLooks);
    const bool may_refuse = of_this_thread == kRefusable && std::uncaught_exceptions() == 0;
    const MemoryWatch::Held watch;
    next = watch->look_before(static_cast<double>(bytes), may_refuse);
  }
  bytes_until_look = static_cast<std::size_t>(next);
}

const char* cause_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
  return "the machine ran out of memory; use fewer threads or devices, less data, or a smaller "
         "model or train.batch_size";
}

}  // namespace starling

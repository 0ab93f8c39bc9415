#include "models/backend/torch/runtime/process_settings.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>
#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <unordered_map>
#include <vector>
#include "sim/base/memory_limit.h"

namespace starling {
namespace {

class BufferPool final : public c10::Allocator {
 public:
  /// Never destroyed, since tensors may outlive every static object.
  static BufferPool& instance() {
    static auto* pool = new BufferPool();
    return *pool;
  }

  void start() {
    serves_this_thread = true;
    if (c10::GetCPUAllocator() == this) return;
    for_other_threads_ = c10::GetCPUAllocator();
    c10::SetCPUAllocator(this);
  }
  void stop() {
    serves_this_thread = false;
    if (c10::GetCPUAllocator() == this) c10::SetCPUAllocator(for_other_threads_);
    empty();
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    if (!serves_this_thread) return for_other_threads_->allocate(bytes);
    const std::size_t length = kAlignment + ((bytes + kAlignment - 1) / kAlignment * kAlignment);
    void* block = length >= kSmallestKept ? take(length) : nullptr;
    if (block == nullptr) block = allocate_block(length);
    *static_cast<std::size_t*>(block) = length;
    void* data = static_cast<char*>(block) + kAlignment;
    return {data, data, release, c10::Device(c10::DeviceType::CPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override {
    return serves_this_thread ? release : for_other_threads_->raw_deleter();
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static constexpr std::size_t kAlignment = 64;
  static constexpr std::size_t kSmallestKept = 4096;
  static constexpr std::size_t kMostIdleBytes = std::size_t{256} << 20U;

  /// These go through `new`, which mimalloc serves from huge pages if it is linked in.
  static void* allocate_block(std::size_t length) {
    count_allocation(length);
    void* block = operator new(length, std::align_val_t{kAlignment});
    // Python's process has no mimalloc, and small pages would take a quarter of a large model's
    // time.
    constexpr std::size_t kHugePage = std::size_t{2} << 20U;
    void* first = block;
    if (std::size_t rest = length; std::align(kHugePage, kHugePage, first, rest) != nullptr)
      madvise(first, rest / kHugePage * kHugePage, MADV_HUGEPAGE);
    return block;
  }
  static void free_block(void* block) { operator delete(block, std::align_val_t{kAlignment}); }

  /// The few blocks that one thread freed last. They need no lock, and are in its core's cache.
  class Recent {
   public:
    Recent() = default;
    Recent(const Recent&) = delete;
    Recent& operator=(const Recent&) = delete;
    ~Recent() {
      while (count_ > 0) free_block(blocks_[--count_]);
      is_gone = true;
    }

    void* take(std::size_t length) {
      return count_ > 0 && length == length_ ? blocks_[--count_] : nullptr;
    }
    bool keep(void* block, std::size_t length) {
      if (count_ == 0) length_ = length;
      if (length != length_ || count_ == blocks_.size() || (count_ + 1) * length > kMostBytes)
        return false;
      blocks_[count_++] = block;
      return true;
    }

    /// A static tensor may be freed after its thread's variables.
    static inline thread_local bool is_gone = false;

   private:
    static constexpr std::size_t kMostBytes = std::size_t{1} << 20U;

    std::array<void*, 32> blocks_{};
    std::size_t count_ = 0;
    std::size_t length_ = 0;  ///< Of them all.
  };

  static Recent* recent() {
    thread_local Recent own;
    return Recent::is_gone ? nullptr : &own;
  }

  static void release(void* data) {
    if (data == nullptr) return;
    void* block = static_cast<char*>(data) - kAlignment;
    const std::size_t length = *static_cast<std::size_t*>(block);
    if (length < kSmallestKept || c10::GetCPUAllocator() != &instance()) {
      free_block(block);
    } else if (Recent* own = recent(); own == nullptr || !own->keep(block, length)) {
      instance().keep(block, length);
    }
  }

  void* take(std::size_t length) {
    Recent* own = recent();
    if (void* block = own != nullptr ? own->take(length) : nullptr) return block;
    const Allocations unwatched(Allocations::kUnwatched);
    const std::scoped_lock lock(mutex_);
    std::vector<void*>& blocks = idle_[length];
    if (blocks.empty()) {
      make_way_for(length);
      return nullptr;
    }
    idle_bytes_ -= length;
    void* block = blocks.back();
    blocks.pop_back();
    return block;
  }

  /// When it is full it starts again, so that lengths which are no longer used do not stay.
  void keep(void* block, std::size_t length) {
    const Allocations unwatched(Allocations::kUnwatched);
    const std::scoped_lock lock(mutex_);
    idle_[length].push_back(block);
    idle_bytes_ += length;
    if (idle_bytes_ > kMostIdleBytes) free_idle_blocks();
  }

  /// Batches differ in size, so their large blocks would pile up without being used again.
  void make_way_for(std::size_t length) {
    constexpr std::size_t kLarge = std::size_t{1} << 20U;
    constexpr std::size_t kHarmlessIdleBytes = std::size_t{32} << 20U;
    if (length < kLarge || idle_bytes_ <= kHarmlessIdleBytes) return;
    const std::size_t most =
        std::max(idle_bytes_ - std::min(length, idle_bytes_), kHarmlessIdleBytes);
    for (auto& [other, blocks] : idle_) {
      for (; other >= kLarge && !blocks.empty() && idle_bytes_ > most; blocks.pop_back()) {
        free_block(blocks.back());
        idle_bytes_ -= other;
      }
    }
  }

  void empty() {
    const std::scoped_lock lock(mutex_);
    free_idle_blocks();
  }

  void free_idle_blocks() {
    for (const auto& [unused, blocks] : std::exchange(idle_, {})) {
      for (void* idle : blocks) free_block(idle);
    }
    idle_bytes_ = 0;
  }

  /// A host's threads may hold raw blocks, which they free through whichever allocator is set then.
  static inline thread_local bool serves_this_thread = false;
  c10::Allocator* for_other_threads_ = nullptr;
  std::mutex mutex_;
  std::unordered_map<std::size_t, std::vector<void*>> idle_;
  std::size_t idle_bytes_ = 0;
  MemoryCache cache_{[this] { empty(); }};
};

}  // namespace

void pool_cpu_buffers() { BufferPool::instance().start(); }
void stop_pooling_cpu_buffers() { BufferPool::instance().stop(); }

}  // namespace starling

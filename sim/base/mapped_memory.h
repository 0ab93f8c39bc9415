#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace starling {

/// While it lives, each MappedVector that this thread makes at least `least_bytes` large lies in a
/// file without a name in `folder`. The system keeps as much of that in memory as there is room
/// for.
class MappedAllocations {
 public:
  MappedAllocations(std::string folder, double least_bytes);
  ~MappedAllocations();
  MappedAllocations(const MappedAllocations&) = delete;
  MappedAllocations& operator=(const MappedAllocations&) = delete;

  /// A disk without room is an InputError.
  static void* allocate(std::size_t bytes);
  static void deallocate(void* block, std::size_t bytes);
  static bool is_mapped(const void* block);
  /// Of all such files in this process.
  static std::size_t bytes();

 private:
  static inline thread_local const MappedAllocations* current = nullptr;

  std::string folder_;
  double least_bytes_;
  const MappedAllocations* outer_;
};

template <class T>
struct MappedAllocator {
  using value_type = T;

  MappedAllocator() = default;
  template <class Other>
  explicit MappedAllocator(const MappedAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(MappedAllocations::allocate(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) {
    MappedAllocations::deallocate(block, count * sizeof(T));
  }
  bool operator==(const MappedAllocator&) const = default;
};

template <class T>
using MappedVector = std::vector<T, MappedAllocator<T>>;

}  // namespace starling

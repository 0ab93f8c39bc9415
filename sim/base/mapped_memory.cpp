#include "sim/base/mapped_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "sim/base/errors.h"

namespace starling {
namespace {

struct MappedBlocks {
  /// It is never destroyed, since data may be freed while the process ends.
  static MappedBlocks& all() {
    static auto* const blocks = new MappedBlocks;
    return *blocks;
  }

  static inline std::atomic<std::size_t> bytes = 0;
  std::mutex mutex;
  std::set<const void*> starts;
};

void* map_new_file(const std::string& folder, std::size_t bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string path = folder + "/examples-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  int error = errno;
  void* block = MAP_FAILED;
  if (file >= 0) {
    unlink(path.c_str());
    // Without its room reserved, a full disk would end the process with a signal.
    error = posix_fallocate(file, 0, static_cast<off_t>(bytes));
    if (error == 0) block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (error == 0) error = errno;
    close(file);
  }
  if (block != MAP_FAILED) return block;
  throw InputError({folder}, "large data is mapped from a file here, but one of " +
                                 std::to_string(bytes >> 20U) +
                                 " MiB cannot be made: " + std::generic_category().message(error) +
                                 ". Set STARLING_CACHE to a folder with more room");
}

}  // namespace

MappedAllocations::MappedAllocations(std::string folder, double least_bytes)
    : folder_(std::move(folder)), least_bytes_(least_bytes), outer_(std::exchange(current, this)) {}

MappedAllocations::~MappedAllocations() { current = outer_; }

void* MappedAllocations::allocate(std::size_t bytes) {
  if (current == nullptr || static_cast<double>(bytes) < current->least_bytes_)
    return ::operator new(bytes);
  void* block = map_new_file(current->folder_, bytes);
  const std::scoped_lock lock(MappedBlocks::all().mutex);
  MappedBlocks::all().starts.insert(block);
  MappedBlocks::bytes += bytes;
  return block;
}

void MappedAllocations::deallocate(void* block, std::size_t bytes) {
  if (!is_mapped(block)) {
    ::operator delete(block);
    return;
  }
  const std::scoped_lock lock(MappedBlocks::all().mutex);
  MappedBlocks::all().starts.erase(block);
  MappedBlocks::bytes -= bytes;
  munmap(block, bytes);
}

bool MappedAllocations::is_mapped(const void* block) {
  if (bytes() == 0) return false;
  const std::scoped_lock lock(MappedBlocks::all().mutex);
  return MappedBlocks::all().starts.contains(block);
}

std::size_t MappedAllocations::bytes() { return MappedBlocks::bytes; }

}  // namespace starling

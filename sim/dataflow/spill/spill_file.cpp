#include "sim/dataflow/spill/spill_file.h"

#include <fcntl.h>
#include <unistd.h>
#include <filesystem>
#include <utility>

#include "sim/io/strings.h"

namespace starling {

SpillFile::SpillFile(std::string folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) fail("make", error.value());
  std::string path = folder_ + "/starling-spill-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail("write in", errno);
  unlink(path.c_str());
}

SpillFile::~SpillFile() { close(descriptor_); }

SpillFile::Extent SpillFile::write(std::string_view bytes) {
  std::vector<std::int64_t>& free = free_[bytes.size()];
  if (free.empty()) free.push_back(std::exchange(end_, end_ + std::ssize(bytes)));
  const Extent extent{free.back(), bytes.size()};
  for (std::int64_t place = extent.start; !bytes.empty();) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), place);
    if (written < 0) fail("write in", errno);
    bytes.remove_prefix(written);
    place += written;
  }
  free.pop_back();
  return extent;
}

std::string SpillFile::read(Extent extent) const {
  std::string bytes(extent.length, '\0');
  for (std::int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t got = pread(descriptor_, &bytes[done], bytes.size() - done, extent.start + done);
    if (got <= 0) fail("read from", got < 0 ? errno : EIO);
    done += got;
  }
  return bytes;
}

void SpillFile::fail(const char* doing, int error) const {
  throw std::runtime_error(text("cannot {} {}, the folder of runtime.spill: {}", doing, folder_,
                                std::generic_category().message(error)));
}

}  // namespace starling

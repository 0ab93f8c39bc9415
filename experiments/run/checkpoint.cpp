#include "experiments/run/checkpoint.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include "models/data/formats/mapped_file.h"
#include "sim/base/log.h"
#include "sim/base/memory_limit.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::string_view kCheckpointMagic = "STARLING";

struct Writing {
  Writing() { ++count; }
  ~Writing() { --count; }
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;

  static inline std::atomic<int> count = 0;
};

std::uint64_t checksum(std::uint64_t so_far, std::string_view bytes) {
  return bytes.empty()
             ? so_far
             : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Pages of a mapped file take memory once they have been read.
std::uint64_t checksum_of_mapped(std::string_view bytes) {
  constexpr std::size_t kPiece = 1 << 20;
  std::uint64_t sum = 0;
  for (std::size_t start = 0; start < bytes.size(); start += kPiece) {
    count_allocation(kPiece);
    sum = checksum(sum, bytes.substr(start, kPiece));
  }
  return sum;
}

/// Near a limit its pages are let go, or a resumed run would hold all its values twice.
struct MappedCheckpoint {
  explicit MappedCheckpoint(const std::string& path) : file(map_file(path)) {}

  SharedBytes file;
  MemoryCache pages{[this] {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the bytes do not change.
    madvise(const_cast<char*>(file.view.data()), file.view.size(), MADV_DONTNEED);
  }};
};

std::string_view take_bytes(std::string_view& rest, std::uint64_t count) {
  if (count > rest.size()) throw std::runtime_error("it is damaged or cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::uint64_t take_word(std::string_view& rest) {
  std::uint64_t word = 0;
  take_bytes(rest, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

Snapshot parse_checkpoint(const SharedBytes& file, const std::string& maker) {
  std::string_view rest = file.view;
  if (take_bytes(rest, kCheckpointMagic.size()) != kCheckpointMagic)
    throw std::runtime_error("it is not a checkpoint");
  if (const std::uint64_t format = take_word(rest); format != kCheckpointFormat)
    throw std::runtime_error(text("it has format {}, which this build does not know", format));
  std::string_view last_word = file.view.substr(file.view.size() - 8);
  if (take_word(last_word) != checksum_of_mapped(file.view.substr(0, file.view.size() - 8)))
    throw std::runtime_error("it is damaged or cut short");
  if (take_bytes(rest, take_word(rest)) != maker)
    throw std::runtime_error(
        "it is from another build, device or runtime setting, whose numbers may differ");

  Snapshot snapshot{.cut = {take_word(rest), take_word(rest)}, .storage = file.owner};
  for (std::uint64_t left = take_word(rest); left > 0; --left)
    snapshot.cut.unfinished.push_back(take_word(rest));
  while (rest.size() > 8) {
    const std::uint64_t id = take_word(rest);
    count_allocation((snapshot.values[id] = take_bytes(rest, take_word(rest))).size());
  }
  return snapshot;
}

}  // namespace

Checkpoint::Checkpoint(std::string path, std::string maker, Time interval)
    : path_(std::move(path)), maker_(std::move(maker)), interval_(interval) {}

bool Checkpoint::is_being_written() { return Writing::count > 0; }

std::optional<Snapshot> Checkpoint::load() const {
  if (!std::filesystem::exists(path_)) return std::nullopt;
  try {
    const auto mapped = std::make_shared<const MappedCheckpoint>(path_);
    return parse_checkpoint({mapped->file.view, mapped}, maker_);
  } catch (const std::runtime_error& error) {
    log_warning(text("{}: {}. The run starts again from the beginning", path_, error.what()));
    return std::nullopt;
  }
}

void Checkpoint::remove() const {
  std::filesystem::remove(path_);
  std::filesystem::remove(path_ + ".partial");
}

void Checkpoint::save(const Cut& cut, const std::function<void(const Sink&)>& list_values) {
  const Writing writing;
  const bool is_first = !std::filesystem::exists(path_);
  const std::string partial = path_ + ".partial";
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(partial.c_str(), "wbe"), std::fclose);
  const auto require = [&](bool worked) {
    if (worked) return;
    const std::string cause = std::generic_category().message(errno);
    std::remove(partial.c_str());
    throw Abandoned(
        text("cannot write {}: {}. Once that is mended, --resume goes on from the last checkpoint",
             path_, cause));
  };
  require(file != nullptr);
  std::uint64_t sum = 0;
  const auto put = [&](std::string_view bytes) {
    sum = checksum(sum, bytes);
    require(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size());
  };
  const auto put_word = [&](std::uint64_t word) {
    put({reinterpret_cast<const char*>(&word), sizeof word});
  };

  put(kCheckpointMagic);
  put_word(kCheckpointFormat);
  put_word(maker_.size());
  put(maker_);
  for (const std::uint64_t word : {cut.submitted, cut.digest, cut.unfinished.size()})
    put_word(word);
  for (const std::uint64_t id : cut.unfinished) put_word(id);
  list_values([&](std::uint64_t id, std::string_view bytes) {
    put_word(id);
    put_word(bytes.size());
    put(bytes);
  });
  put_word(sum);
  require(std::fflush(file.get()) == 0 && (is_first || fsync(fileno(file.get())) == 0) &&
          std::rename(partial.c_str(), path_.c_str()) == 0);
  last_ = std::chrono::steady_clock::now();
}

}  // namespace starling

#include "models/data/bundle.h"

#include <zip.h>
#include <algorithm>
#include <charconv>
#include <filesystem>
#include "sim/errors.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {

Bundle::Bundle(const std::string& path) : source_(path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    open_bytes(read_bytes(path, kMostBytes));
    return;
  }
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_regular_file())
      members_[entry->path().lexically_relative(path)] = [file = entry->path()] {
        return read_bytes(file, kMostBytes);
      };
  }
  if (error) throw InputError({path}, "cannot list this folder: " + error.message());
}

Bundle::Bundle(std::string bytes, std::string source) : source_(std::move(source)) {
  open_bytes(unzipped(std::move(bytes), source_, kMostBytes));
}

void Bundle::open_bytes(std::string bytes) {
  constexpr std::size_t kTarMagicAt = 257;
  const auto shared = std::make_shared<std::string>(std::move(bytes));
  const bool is_zip = shared->starts_with("PK\3\4") || shared->starts_with("PK\5\6");
  is_archive_ =
      is_zip || (shared->size() > kTarMagicAt && shared->compare(kTarMagicAt, 5, "ustar") == 0);
  if (is_zip) {
    open_zip(shared);
  } else if (is_archive_) {
    open_tar(shared);
  } else {
    members_[""] = [shared] { return std::move(*shared); };
  }
}

void Bundle::open_zip(const std::shared_ptr<const std::string>& bytes) {
  zip_source_t* buffer = zip_source_buffer_create(bytes->data(), bytes->size(), 0, nullptr);
  zip_t* opened = zip_open_from_source(buffer, ZIP_RDONLY, nullptr);
  if (opened == nullptr) {
    zip_source_free(buffer);
    throw InputError({source_}, "this zip archive is damaged or cut short");
  }
  const std::shared_ptr<zip_t> archive(opened, [bytes](zip_t* done) { zip_discard(done); });
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    const char* name = zip_get_name(opened, index, 0);
    if (name == nullptr || std::string_view(name).ends_with('/')) continue;
    members_[name] = [archive, index, place = place_of(name)] {
      // It grows as it is read, since the length in the header may be a lie.
      const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
          zip_fopen_index(archive.get(), index, 0), zip_fclose);
      std::string content;
      std::string block(std::size_t{1} << 18U, '\0');
      zip_int64_t count = -1;
      while (file && content.size() <= kMostBytes &&
             (count = zip_fread(file.get(), block.data(), block.size())) > 0)
        content.append(block, 0, count);
      if (count != 0)
        throw InputError(
            {place}, "this member is damaged, cut short, encrypted, or past the limit of 16 GiB");
      return unzipped(std::move(content), place, kMostBytes);
    };
  }
}

void Bundle::open_tar(const std::shared_ptr<const std::string>& bytes) {
  constexpr std::size_t kBlock = 512;
  for (std::size_t at = 0;;) {
    if (at + kBlock > bytes->size()) throw InputError({source_}, "this tar archive is cut short");
    const std::string_view header = std::string_view(*bytes).substr(at, kBlock);
    if (header.front() == '\0') return;
    const std::string name(header.substr(0, std::min<std::size_t>(header.find('\0'), 100)));
    const std::string_view octal = trimmed(header.substr(124, 12));
    std::size_t length = 0;
    if (std::from_chars(std::to_address(octal.begin()), std::to_address(octal.end()), length, 8)
            .ec != std::errc())
      throw InputError({source_}, "this tar archive is damaged");
    at += kBlock;
    if (header[156] == '0' || header[156] == '\0') {
      members_[name] = [bytes, at, length, place = place_of(name)] {
        return unzipped(bytes->substr(at, length), place, kMostBytes);
      };
    }
    at += (length + kBlock - 1) / kBlock * kBlock;
  }
}

std::vector<std::string> Bundle::names() const { return matching({}); }

std::vector<std::string> Bundle::matching(const std::vector<std::string>& parts) const {
  std::vector<std::string> found;
  for (const auto& [name, read] : members_) {
    const std::string own = lower_case(name.substr(name.rfind('/') + 1));
    const bool is_unzipped_beside =
        name.ends_with(".gz") && members_.contains(name.substr(0, name.size() - 3));
    if (own.starts_with('.') || is_unzipped_beside) continue;
    if (std::ranges::all_of(
            parts, [&](const std::string& part) { return own.find(part) != std::string::npos; }))
      found.push_back(name);
  }
  return found;
}

std::string Bundle::read(const std::string& name) {
  std::string content = members_.at(name)();
  hashes_.emplace_back(place_of(name), sha256(content));
  return content;
}

}  // namespace starling

#include "models/data/formats/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <algorithm>
#include <clocale>
#include <filesystem>
#include <memory>
#include <set>
#include "sim/base/errors.h"
#include "sim/io/files.h"
#include "sim/io/folder_files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// libarchive gives names in the thread's locale, and the default one has only ASCII.
class Utf8Names {
 public:
  Utf8Names() : utf8_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(utf8_)) {}
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    uselocale(before_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

 private:
  locale_t utf8_;
  locale_t before_;
};

/// Entries can only be walked forwards, so going back to one starts again from the first.
class ArchiveWalk {
 public:
  ArchiveWalk(std::string bytes, std::string source)
      : bytes_(std::move(bytes)), source_(std::move(source)) {}

  /// Null past the last entry.
  archive_entry* entry(int index) {
    const Utf8Names names;
    if (!reader_ || index <= index_) restart();
    archive_entry* found = nullptr;
    for (; index_ < index; ++index_) {
      const int status = archive_read_next_header(reader_.get(), &found);
      // A tar that is cut between two files lacks only its closing blocks.
      if (status == ARCHIVE_EOF && archive_read_header_position(reader_.get()) < std::ssize(bytes_))
        return nullptr;
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) refuse(source_);
      if (archive_entry_pathname(found) == nullptr) refuse(source_);
    }
    return found;
  }

  std::string content(int index, const std::string& place, std::size_t limit) {
    entry(index);
    // It grows as it is read, since the length in the header may be a lie.
    std::string whole;
    std::string block(std::size_t{1} << 18U, '\0');
    while (const la_ssize_t count = archive_read_data(reader_.get(), block.data(), block.size())) {
      if (count < 0) refuse(place);
      if (whole.size() + count > limit)
        throw InputError(
            {place}, "it holds more than the limit of " + bytes_text(static_cast<double>(limit)));
      whole.append(block, 0, count);
    }
    return unzipped(std::move(whole), place, limit);
  }

 private:
  void restart() {
    reader_.reset(archive_read_new());
    index_ = -1;
    archive_read_support_format_tar(reader_.get());
    archive_read_support_format_zip_seekable(reader_.get());
    if (archive_read_open_memory(reader_.get(), bytes_.data(), bytes_.size()) != ARCHIVE_OK)
      refuse(source_);
  }

  [[noreturn]] void refuse(const std::string& place) const {
    const char* cause = archive_error_string(reader_.get());
    throw InputError({place}, text("this archive is damaged, cut short or encrypted ({})",
                                   cause == nullptr ? "it has no end" : trimmed(cause)));
  }

  std::string bytes_;
  std::string source_;
  std::unique_ptr<archive, int (*)(archive*)> reader_{nullptr, archive_read_free};
  int index_ = -1;
};

/// Without "./" before it, or a slash after it.
std::string plain_path(const std::filesystem::path& path) {
  const std::string plain = (path / "").lexically_normal();
  return plain == "." ? "" : plain.substr(0, plain.size() - 1);
}

/// Gives each link the files of its target, which may be a folder or another link. `names` has the
/// name in the archive of each plain path.
void follow_links(std::map<std::string, std::string> links,
                  std::map<std::string, std::string> names, const std::string& source,
                  FileReaders& files) {
  std::set<std::string> waiting;
  std::erase_if(links, [](const auto& link) {
    // It leads back to a folder that it is in.
    return link.second.empty() || plain_path(link.first).starts_with(link.second + "/");
  });
  for (const auto& [name, target] : links) waiting.insert(plain_path(name));
  const auto follow = [&](const auto& link) {
    const auto& [name, target] = link;
    const std::string folder = target + "/";
    const auto inner = waiting.lower_bound(folder);
    if (inner != waiting.end() && inner->starts_with(folder)) return false;
    std::map<std::string, std::string> shown;
    if (names.contains(target)) shown[name] = names[target];
    for (auto file = names.lower_bound(folder);
         file != names.end() && file->first.starts_with(folder); ++file)
      shown[name + file->first.substr(target.size())] = file->second;
    for (const auto& [alias, original] : shown) {
      files[alias] = files.at(original);
      names[plain_path(alias)] = alias;
    }
    if (!shown.empty()) waiting.erase(plain_path(name));
    return !shown.empty();
  };
  while (std::erase_if(links, follow) > 0) {
  }
  for (const auto& [name, target] : links) {
    if (std::ranges::any_of(split(name, '/'), is_hidden_name)) continue;
    throw InputError({text("{}/{}", source, name)},
                     "this is a link to something that is not a file of the archive; pack it "
                     "again with the links followed, as tar -h does");
  }
}

}  // namespace

FileReaders files_in_archive(std::string bytes, const std::string& source, std::size_t limit) {
  namespace fs = std::filesystem;
  const auto walk = std::make_shared<ArchiveWalk>(std::move(bytes), source);
  FileReaders files;
  std::map<std::string, std::string> names;
  std::map<std::string, std::string> links;
  for (int index = 0; archive_entry* entry = walk->entry(index); ++index) {
    const Utf8Names utf8;
    const std::string name = archive_entry_pathname(entry);
    if (const char* same = archive_entry_hardlink(entry)) {
      links[name] = plain_path(same);
    } else if (const char* target = archive_entry_symlink(entry)) {
      links[name] = plain_path(fs::path(name).parent_path() / target);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      names[plain_path(name)] = name;
      files[name] = {[walk, index, limit, place = text("{}/{}", source, name)] {
                       return walk->content(index, place, limit);
                     },
                     index};
    }
  }
  follow_links(std::move(links), std::move(names), source, files);
  return files;
}

}  // namespace starling

#include "models/data/formats/bundle.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>
#include "models/data/formats/folders/split_words.h"
#include "sim/base/errors.h"
#include "sim/io/files.h"
#include "sim/io/folder_files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string folder_shared_by(const std::vector<std::string>& sorted) {
  if (sorted.empty()) return "";
  const std::string shared(sorted.front().begin(),
                           std::ranges::mismatch(sorted.front(), sorted.back()).in1);
  return shared.substr(0, shared.rfind('/') + 1);
}

}  // namespace

Bundle::Bundle(const std::string& path) : source_(path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    open_bytes(read_bytes(path, kMostBytes));
    return;
  }
  const auto names_a_split = [](const std::string& name) {
    return roles_of({name}).front() != FileRole::kNone;
  };
  for (const fs::path& name : files_in_folder(path, names_a_split)) {
    members_[name].read = [file = path / name] { return read_bytes(file, kMostBytes); };
    members_[name].map = [file = path / name] { return map_file(file); };
  }
}

Bundle::Bundle(std::string bytes, std::string source) : source_(std::move(source)) {
  open_bytes(unzipped(std::move(bytes), source_, kMostBytes));
}

void Bundle::open_bytes(std::string bytes) {
  constexpr std::size_t kTarMagicAt = 257;
  is_archive_ = bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6") ||
                (bytes.size() > kTarMagicAt && bytes.compare(kTarMagicAt, 5, "ustar") == 0);
  if (is_archive_) {
    members_ = files_in_archive(std::move(bytes), source_, kMostBytes);
  } else {
    members_[""].read = [whole = std::make_shared<std::string>(std::move(bytes))] {
      return std::move(*whole);
    };
  }
}

void Bundle::leave_out(const std::string& test_path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!fs::is_directory(source_, ignored)) return;
  const fs::path test = fs::canonical(test_path, ignored);
  if (test.empty()) return;
  const auto is_in_test = [&](const fs::path& path) {
    return std::ranges::mismatch(test, fs::canonical(path, ignored)).in1 == test.end();
  };
  // A link in the test folder may lead out of it.
  const auto is_reached_through_test = [&](fs::path name) {
    for (; !name.empty(); name = name.parent_path()) {
      if (is_in_test(source_ / name)) return true;
    }
    return false;
  };
  if (is_in_test(source_)) return;
  std::vector<std::string> inside;
  for (const auto& [name, reader] : members_) {
    if (is_reached_through_test(name)) inside.push_back(name);
  }
  for (const std::string& name : inside) {
    // A file may stand beside its gzipped twin.
    members_.erase(name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name + ".gz");
    members_.erase(name);
  }
  has_left_out_test_ = !inside.empty();
}

std::vector<std::string> Bundle::names() const { return matching({}); }

std::string Bundle::common_folder() const { return folder_shared_by(names()); }

std::vector<std::string> Bundle::matching(const std::vector<std::string>& parts) const {
  std::vector<std::string> files;
  for (const auto& [name, read] : members_) {
    const bool is_unzipped_beside =
        name.ends_with(".gz") && members_.contains(name.substr(0, name.size() - 3));
    if (!is_hidden_name(name.substr(name.rfind('/') + 1)) && !is_unzipped_beside)
      files.push_back(name);
  }
  const std::size_t folder = folder_shared_by(files).size();
  std::vector<std::string> found;
  for (const std::string& name : files) {
    // Jupyter keeps copies of the files beside it in a hidden folder.
    if (std::ranges::any_of(split(name.substr(folder), '/'), is_hidden_name)) continue;
    const std::string own = lower_case(name.substr(name.rfind('/') + 1));
    if (std::ranges::all_of(
            parts, [&](const std::string& part) { return own.find(part) != std::string::npos; }))
      found.push_back(name);
  }
  return found;
}

std::string Bundle::read(const std::string& name) {
  std::string content = members_.at(name).read();
  hashes_.emplace_back(place_of(name), sha256(content));
  return content;
}

SharedBytes Bundle::map(const std::string& name) {
  SharedBytes content = members_.at(name).map ? members_.at(name).map() : SharedBytes();
  if (content.view.empty() || content.view.starts_with("\x1f\x8b"))
    return SharedBytes::of(read(name));
  hashes_.emplace_back(place_of(name), sha256(content.view));
  return content;
}

std::string Bundle::read_outside(const std::string& path) {
  std::string content = read_bytes(path, kMostBytes);
  std::string& hash = hashes_.back().second;
  hash = sha256(hash + sha256(content));
  return content;
}

void Bundle::read_ahead(std::vector<std::string> names) {
  if (!is_archive_) return;
  std::ranges::sort(names, {},
                    [&](const std::string& name) { return members_.at(name).place_in_archive; });
  std::size_t total = 0;
  std::shared_ptr<std::string> content;
  int place = -1;
  for (const std::string& name : names) {
    FileReader& member = members_.at(name);
    // Links to one file follow each other, and reading it again would start from the first.
    const bool is_link = std::exchange(place, member.place_in_archive) == member.place_in_archive;
    content = std::make_shared<std::string>(is_link ? *content : member.read());
    total += content->size();
    if (total > kMostBytes)
      throw InputError({source_}, "it holds more than the limit of " + bytes_text(kMostBytes));
    member.read = [content] { return std::move(*content); };
  }
}

void Bundle::merge_hashes() {
  if (hashes_.size() < 2) return;
  const std::size_t folder = source_.size() + 1 + common_folder().size();
  std::string all;
  for (const auto& [place, hash] : hashes_) all += text("{} {}\n", hash, place.substr(folder));
  hashes_ = {{source_, sha256(all)}};
}

}  // namespace starling

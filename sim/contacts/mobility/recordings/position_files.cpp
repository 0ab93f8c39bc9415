#include "sim/contacts/mobility/recordings/position_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <map>

#include "sim/contacts/mobility/recordings/position_table.h"
#include "sim/io/files.h"
#include "sim/io/folder_files.h"
#include "sim/io/strings.h"

namespace starling::position_files {
namespace {

namespace fs = std::filesystem;

/// Each is relative to the folder, and they are in order. Hidden ones are left out.
std::vector<fs::path> files_to_read(const Settings& settings) {
  const std::string pattern = settings.has("files") ? settings.text("files") : "*";
  std::vector<fs::path> files = files_in_folder(settings.text("path"));
  std::erase_if(files, [&](const fs::path& file) {
    return std::any_of(file.begin(), file.end(), is_hidden_name) ||
           fnmatch(pattern.c_str(), file.filename().c_str(), 0) != 0;
  });
  if (files.empty()) settings.fail("path", text("has no files called {}", quote(pattern)));
  return files;
}

/// How many folders all the files' paths start with.
std::ptrdiff_t shared_folders(const std::vector<fs::path>& files) {
  const fs::path first = files.front().parent_path();
  const fs::path last = files.back().parent_path();
  return std::distance(first.begin(), std::ranges::mismatch(first, last).in1);
}

FileLevels levels_of_file(const fs::path& file, std::ptrdiff_t shared) {
  FileLevels levels(std::next(file.begin(), shared), file.end());
  levels.back() = (file.extension() == ".gz" ? file.stem() : file).stem();
  return levels;
}

/// Gathers the fixes of several tables, whose times must be of one style.
class Gatherer {
 public:
  Gatherer(std::string source, PositionFormat format)
      : format_(std::move(format)), clock_(format_.date_order), all_{.source = std::move(source)} {}

  void add(std::string content, const std::string& path, const FileLevels& levels) {
    if (trimmed(content).empty()) return;
    try {
      merge(content, path, levels);
    } catch (const UnknownDateOrder&) {
      waiting_.push_back({std::move(content), path, levels});  // A later file may show it.
    }
  }

  RawFixes finish() && {
    for (const Table& table : waiting_) merge(table.content, table.path, table.levels);
    if (all_.devices.empty()) throw InputError({all_.source}, "it holds no positions");
    clock_.require_use_of_date_order(all_.source);
    return std::move(all_);
  }

 private:
  struct Table {
    std::string content;
    std::string path;
    FileLevels levels;
  };

  void merge(std::string_view content, const std::string& path, const FileLevels& levels) {
    format_.own_names = levels;
    RawFixes own = read_position_rows(content, path, format_, clock_);
    format_.warns_of_title = false;
    if (own.devices.empty()) return;
    if (!all_.files.empty() && own.says_degrees != all_.says_degrees) {
      throw InputError({path}, text("it and {} must both have x and y, or both latitude and "
                                    "longitude",
                                    all_.files.front().path));
    }
    const std::int64_t lines = std::ranges::count(content, '\n') + 1;
    if (lines_ + lines > std::numeric_limits<int>::max())
      throw InputError({all_.source}, "it is past the limit of two billion lines");
    all_.says_degrees = own.says_degrees;
    all_.files.push_back({path, lines_});
    for (int index = 0; index < own.names.size(); ++index) {
      for (Fix& fix : own.devices[index]) fix.line += lines_;
      all_.add(own.names.name(index), std::move(own.devices[index]));
    }
    lines_ += static_cast<int>(lines);
  }

  PositionFormat format_;
  TableClock clock_;
  RawFixes all_;
  int lines_ = 0;
  std::vector<Table> waiting_;
};

RawFixes read_folder(const Settings& settings, const PositionFormat& format, std::string& hash) {
  const std::vector<fs::path> files = files_to_read(settings);
  const std::ptrdiff_t shared = shared_folders(files);
  Gatherer gatherer(settings.text("path"), format);
  std::string hashes;
  std::vector<FileLevels> levels;
  for (const fs::path& name : files) {
    try {
      InputFile file(settings, "path", fs::path(settings.text("path")) / name);
      hashes += text("{} {}\n", file.sha256, name.string());
      gatherer.add(std::move(file.content), file.path,
                   levels.emplace_back(levels_of_file(name, shared)));
    } catch (const InputError& error) {
      if (settings.has("files")) throw;
      throw InputError(
          text("{}. If this file holds no positions, choose the others, as with {}: "
               "'*.csv'",
               error.what(), settings.path("files")));
    }
  }
  hash = sha256(hashes);
  RawFixes fixes = std::move(gatherer).finish();
  name_devices_by_files(fixes, levels, settings);
  return fixes;
}

/// Whether each line is a file's name, a blank and a line of that file, which has commas and all
/// the listed columns but the device. That is what `awk '{print FILENAME, $0}'` writes.
bool is_joined_by_awk(std::string_view content, const std::vector<std::string>& columns) {
  if (columns.empty() || columns.front() != "device") return false;
  content = trimmed(content);
  const std::string_view last = content.substr(content.rfind('\n') + 1);
  return last.find(' ') < last.find_first_of(",;\t\"") && last.find('.') < last.find(' ') &&
         std::ranges::count(last, ',') + 2 == std::ssize(columns);
}

RawFixes read_joined(const InputFile& file, PositionFormat format) {
  std::map<std::string, std::string> tables;
  for (const std::string& line : split(file.content, '\n')) {
    const std::size_t blank = std::min(line.find(' '), line.size());
    tables[line.substr(0, blank)] += line.substr(blank) + "\n";
  }
  format.columns.erase(format.columns.begin());
  Gatherer gatherer(file.path, std::move(format));
  for (auto& [name, content] : tables) gatherer.add(std::move(content), name, {name});
  return std::move(gatherer).finish();
}

}  // namespace
}  // namespace starling::position_files

namespace starling {

RawFixes read_position_files(const Settings& settings, std::string& hash) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(settings.text("path"), ignored);
  const PositionFormat format = read_position_format(settings, is_folder);
  if (is_folder) return position_files::read_folder(settings, format, hash);
  for (const char* key : {"files", "layout"}) {
    if (settings.has(key)) settings.fail(key, "has no effect, since the path is no folder");
  }
  const InputFile file(settings, "path");
  hash = file.sha256;
  if (position_files::is_joined_by_awk(file.content, format.columns))
    return position_files::read_joined(file, format);
  return read_position_table(file.content, file.path, format);
}

}  // namespace starling

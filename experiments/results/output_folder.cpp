#include "experiments/results/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

namespace fs = std::filesystem;

std::set<std::string> read_ledger(const fs::path& path) {
  std::set<std::string> files;
  std::ifstream ledger(path);
  for (std::string line; std::getline(ledger, line);) {
    // A ledger from elsewhere must not reach outside its folder.
    const fs::path file = fs::path(line).lexically_normal();
    if (!file.empty() && file.is_relative() && *file.begin() != "..") files.insert(file.string());
  }
  return files;
}

[[noreturn]] void refuse_others_file(const fs::path& folder, const std::string& name) {
  throw InputError({folder},
                   "it holds a " + name +
                       " that Starling did not write; move that file or choose another --out");
}

void refuse_others_files(const fs::path& folder, const std::set<std::string>& own,
                         const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!own.contains(name) && fs::exists(folder / name)) refuse_others_file(folder, name);
    for (fs::path up = fs::path(name).parent_path(); !up.empty(); up = up.parent_path()) {
      if (fs::exists(folder / up) && !fs::is_directory(folder / up)) refuse_others_file(folder, up);
    }
  }
}

/// A ledger may list the ledgers of folders within, whose files then come before it.
std::vector<std::string> all_listed(const fs::path& folder) {
  std::vector<std::string> files;
  for (const std::string& file : read_ledger(folder / OutputFolder::kLedger)) {
    const fs::path inner = fs::path(file).parent_path();
    if (!inner.empty() && file.ends_with(OutputFolder::kLedger) &&
        !fs::is_symlink(folder / inner)) {
      for (const std::string& within : all_listed(folder / inner)) files.push_back(inner / within);
    }
    files.push_back(file);
  }
  return files;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

void refuse_loss_of_input(const fs::path& folder, const std::vector<std::string>& at_risk,
                          const std::set<std::string>& inputs) {
  const fs::path home = fs::canonical(folder);
  for (const std::string& input : inputs) {
    std::error_code missing;
    const fs::path place = fs::canonical(input, missing);
    // The folder may link to its runs, and the input may link into the folder.
    const fs::path as_written = fs::absolute(input, missing).lexically_normal();
    if (place.empty() ||
        (!is_inside(place, home) &&
         !is_inside(as_written, fs::absolute(folder / ".").lexically_normal().parent_path())))
      continue;
    for (const std::string& file : at_risk) {
      const fs::path doomed = fs::canonical(folder / file, missing);
      if (doomed.empty() || !is_inside(doomed, place)) continue;
      throw InputError({input},
                       text("this input is among the results in {}, which would be replaced; copy "
                            "it elsewhere, or choose another --out",
                            folder.string()));
    }
  }
}

void remove_listed(const fs::path& folder, const std::vector<std::string>& files) {
  std::error_code not_empty;
  for (const std::string& file : files) {
    fs::remove(folder / file);
    fs::remove(folder / (file + ".partial"));
    for (fs::path up = fs::path(file).parent_path(); !up.empty(); up = up.parent_path()) {
      if (!fs::is_symlink(folder / up)) fs::remove(folder / up, not_empty);
    }
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, IfUsed if_used, const FolderUse& use)
    : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw InputError({path_}, "cannot make this folder: " + error.message());
  if (!fs::exists(path_ / kLedger)) refuse_others_files(path_, {}, use.writes);
  ledger_ = open((path_ / kLedger).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (ledger_ < 0) {
    throw InputError({path_}, "cannot write here: " + std::generic_category().message(errno));
  }
  try {
    take_over(if_used, use);
  } catch (...) {
    close(ledger_);
    throw;
  }
}

OutputFolder::~OutputFolder() { close(ledger_); }

void OutputFolder::take_over(IfUsed if_used, const FolderUse& use) {
  // Some network file systems have no locks, which is no reason to refuse.
  if (flock(ledger_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError({path_}, "another Starling process is writing here; choose another --out");
  }
  own_ = read_ledger(path_ / kLedger);
  const auto holds_work = [&](const std::string& file) {
    return (file.ends_with(".csv") || file.ends_with(kLedger)) && fs::exists(path_ / file);
  };
  if (if_used == IfUsed::kRefuse && std::ranges::any_of(own_, holds_work)) {
    throw InputError({path_},
                     "it already holds results; choose another --out, go on with --resume, or "
                     "replace them with --force");
  }
  refuse_others_files(path_, own_, use.writes);
  if (if_used == IfUsed::kKeep) return refuse_loss_of_input(path_, use.writes, use.reads);
  const std::vector<std::string> listed = all_listed(path_);
  refuse_loss_of_input(path_, listed, use.reads);
  remove_listed(path_, listed);
  fs::resize_file(path_ / kLedger, 0);
  own_.clear();
}

std::string OutputFolder::claim(const std::string& relative_path) {
  if (!own_.contains(relative_path)) {
    if (!relative_path.ends_with(kLedger) && fs::exists(path_ / relative_path))
      refuse_others_file(path_, relative_path);
    const std::string line =
        '\n' + relative_path + '\n';  // An earlier line may have been cut short.
    if (write(ledger_, line.data(), line.size()) != std::ssize(line))
      throw std::system_error(errno, std::generic_category(), "cannot write in " + path_.string());
    own_.insert(relative_path);
  }
  const fs::path whole = path_ / relative_path;
  if (!relative_path.ends_with(kLedger)) fs::create_directories(whole.parent_path());
  return whole;
}

std::string OutputFolder::claim_folder(const std::string& relative_path) {
  claim(relative_path + "/" + kLedger);
  return path_ / relative_path;
}

void OutputFolder::remove_if_own(const std::string& relative_path) const {
  if (own_.contains(relative_path)) fs::remove(path_ / relative_path);
}

}  // namespace starling

#include "experiments/output/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "sim/errors.h"
#include "sim/text/strings.h"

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

void refuse_others_tables(const fs::path& folder, const std::set<std::string>& own) {
  for (const std::string name : {"summary.csv", "accuracy.csv", "communication.csv", "devices.csv",
                                 "transfers.csv", "choices.csv", "groups.csv", "metrics.csv",
                                 "comparison.csv", "report.html", "study.json"}) {
    if (!own.contains(name) && fs::exists(folder / name)) refuse_others_file(folder, name);
  }
}

/// A ledger may list the ledgers of folders within.
void remove_listed(const fs::path& folder) {
  std::error_code not_empty;
  for (const std::string& file : read_ledger(folder / OutputFolder::kLedger)) {
    const fs::path inner = fs::path(file).parent_path();
    if (!inner.empty() && file.ends_with(OutputFolder::kLedger) && !fs::is_symlink(folder / inner))
      remove_listed(folder / inner);
    fs::remove(folder / file);
    fs::remove(folder / (file + ".partial"));
    for (fs::path up = inner; !up.empty(); up = up.parent_path()) {
      if (!fs::is_symlink(folder / up)) fs::remove(folder / up, not_empty);
    }
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, IfUsed if_used) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw InputError({path_}, "cannot make this folder: " + error.message());
  if (!fs::exists(path_ / kLedger)) refuse_others_tables(path_, {});
  ledger_ = open((path_ / kLedger).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (ledger_ < 0) {
    throw InputError({path_}, "cannot write here: " + std::generic_category().message(errno));
  }
  try {
    take_over(if_used);
  } catch (...) {
    close(ledger_);
    throw;
  }
}

OutputFolder::~OutputFolder() { close(ledger_); }

void OutputFolder::take_over(IfUsed if_used) {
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
  refuse_others_tables(path_, own_);
  if (if_used == IfUsed::kKeep) return;
  remove_listed(path_);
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

}  // namespace starling

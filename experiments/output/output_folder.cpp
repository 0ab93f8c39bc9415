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

constexpr const char* kLedger = ".starling-files";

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

void refuse_others_tables(const fs::path& folder, const std::set<std::string>& own) {
  for (const char* table :
       {"summary", "accuracy", "communication", "devices", "transfers", "choices", "comparison"}) {
    const std::string name = text("{}.csv", table);
    if (own.contains(name) || !fs::exists(folder / name)) continue;
    throw InputError({folder}, "it holds a " + name +
                                   " that Starling did not write; move that "
                                   "file or choose another --out");
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, bool force) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw InputError({path_}, "cannot make this folder: " + error.message());
  if (!fs::exists(path_ / kLedger)) refuse_others_tables(path_, {});
  ledger_ = open((path_ / kLedger).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (ledger_ < 0) {
    throw InputError({path_}, "cannot write here: " + std::generic_category().message(errno));
  }
  try {
    take_over(force);
  } catch (...) {
    close(ledger_);
    throw;
  }
}

OutputFolder::~OutputFolder() { close(ledger_); }

void OutputFolder::take_over(bool force) {
  // Some network file systems have no locks, which is no reason to refuse.
  if (flock(ledger_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError({path_}, "another Starling process is writing here; choose another --out");
  }
  const std::set<std::string> own = read_ledger(path_ / kLedger);
  const auto holds_rows = [&](const std::string& file) {
    return file.ends_with(".csv") && fs::exists(path_ / file);
  };
  if (!force && std::ranges::any_of(own, holds_rows)) {
    throw InputError({path_},
                     "it already holds results; choose another --out, or replace them "
                     "with --force");
  }
  refuse_others_tables(path_, own);
  remove_own(own);
  fs::resize_file(path_ / kLedger, 0);
}

void OutputFolder::remove_own(const std::set<std::string>& files) const {
  std::error_code not_empty;
  for (const std::string& file : files) {
    fs::remove(path_ / file);
    fs::remove(path_ / (file + ".partial"));
    for (fs::path folder = fs::path(file).parent_path(); !folder.empty();
         folder = folder.parent_path()) {
      if (!fs::is_symlink(path_ / folder)) fs::remove(path_ / folder, not_empty);
    }
  }
}

std::string OutputFolder::claim(const std::string& relative_path) {
  const std::string line = relative_path + '\n';
  if (write(ledger_, line.data(), line.size()) != std::ssize(line)) {
    throw std::system_error(errno, std::generic_category(), "cannot write in " + path_.string());
  }
  const fs::path whole = path_ / relative_path;
  fs::create_directories(whole.parent_path());
  return whole;
}

}  // namespace starling

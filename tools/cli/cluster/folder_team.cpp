#include "tools/cli/cluster/launch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "sim/base/errors.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

namespace fs = std::filesystem;

/// A file's lock, which ends with the process at the latest.
class FileLock {
 public:
  FileLock(const fs::path& path, int kind)
      : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
    if (descriptor_ >= 0 && flock(descriptor_, kind) == 0) return;
    throw InputError({path.string()},
                     text("the tasks cannot lock this file ({}); start them with srun --mpi=pmix, "
                          "or give each a --shard",
                          std::generic_category().message(errno)));
  }
  ~FileLock() { close(descriptor_); }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_;
};

class FolderTeam final : public Team {
 public:
  explicit FolderTeam(Launch launch) : launch_(std::move(launch)) {}

  bool leads() const override { return leads_; }
  int local_rank() const override { return launch_.local_rank; }
  int local_size() const override { return launch_.local_size; }
  int size() const override { return launch_.size; }

  void meet_at(const std::string& output_folder) override {
    const fs::path out = (fs::absolute(output_folder) / "").lexically_normal().parent_path();
    folder_ = out.parent_path() / text(".{}.tasks-{}", out.filename().string(), launch_.step);
    fs::create_directories(folder_);
    at_work_.emplace(folder_ / "at-work", LOCK_SH);
    // The leader keeps the others here until it has said what is to do.
    at_the_door_.emplace(folder_ / "door", LOCK_EX);
    leads_ = fs::create_directory(folder_ / "led");
  }

  std::size_t begin(std::vector<std::size_t> runs) override {
    if (leads_) {
      std::string lines;
      for (const std::size_t run : runs) lines += text("{}\n", run);
      write_whole(folder_ / "runs", lines);
    } else {
      std::ifstream file(folder_ / "runs");
      for (std::size_t run = 0; file >> run;) runs.push_back(run);
    }
    at_the_door_.reset();
    return Team::begin(std::move(runs));
  }

  std::optional<Turn> next() override {
    std::optional<Turn> turn = Team::next();
    while (turn && !fs::create_directory(folder_ / text("taken-{}", turn->run)))
      turn = Team::next();
    return turn;
  }

  void end() override {
    at_work_.reset();
    if (leads_) at_work_.emplace(folder_ / "at-work", LOCK_EX);
    at_work_.reset();
    fs::create_directories(folder_ / "gone" / std::to_string(launch_.rank));
    // Two tasks may both find that they are the last.
    std::error_code is_being_removed;
    if (std::ranges::distance(fs::directory_iterator(folder_ / "gone", is_being_removed)) == size())
      fs::remove_all(folder_, is_being_removed);
  }

 private:
  Launch launch_;
  fs::path folder_;
  std::optional<FileLock> at_work_;
  std::optional<FileLock> at_the_door_;
  bool leads_ = true;
};

}  // namespace

std::shared_ptr<Team> make_folder_team(const Launch& launch) {
  return std::make_shared<FolderTeam>(launch);
}

}  // namespace starling

// Public API.
#pragma once

#include <atomic>
#include <deque>
#include "experiments/config/cards_in_use.h"
#include "experiments/config/plan.h"
#include "experiments/config/sweep.h"
#include "experiments/output/output_folder.h"
#include "experiments/output/stored_study.h"
#include "experiments/resume.h"
#include "experiments/run/profile.h"
#include "experiments/run/side_by_side.h"
#include "experiments/team.h"

namespace starling {

class StudyMemory;

/// What the command line says about a study.
struct StudyOptions {
  struct Shard {
    std::size_t index = 0;
    std::size_t count = 1;
  };

  std::string config_path;
  std::vector<std::string> assignments;
  std::optional<std::string> out;
  std::optional<int> threads;
  std::optional<std::string> device;
  bool dry_run = false;
  bool force = false;
  bool resume = false;
  bool report = true;
  std::optional<Shard> shard;  ///< Takes the runs whose number is `index`, modulo `count`.
  TimeProfile* profile = nullptr;
  std::optional<Node> config;  ///< In place of the file at `config_path`.
  /// If the default folder is taken, the results go to NAME-2, NAME-3 and so on, and `resume` goes
  /// on with the last of those.
  bool numbers_folders = false;
  /// For rebuild_results(): the report shows only the settings that match these, each KEY=VALUE.
  std::vector<std::string> only;
  /// For rebuild_results(): the figures get a panel for each value of this key.
  std::optional<std::string> facet;
  /// Each run is spread over all the team's processes, or in a team of one over all its cards.
  bool split = false;
  /// Those that were raised before the study began, and that concern all its runs.
  std::vector<std::string> warnings;
};

/// A config file's tree. One of the swarm simulator's is converted first.
Node read_config(const std::string& path, const Catalog& catalog);

/// All the runs of one config file.
class Study {
 public:
  /// Checks every run and its input files; an InputError from here means that nothing ran.
  Study(StudyOptions options, const Catalog& catalog, Compute compute,
        std::shared_ptr<Team> team = std::make_shared<Team>());
  ~Study();
  Study(const Study&) = delete;
  Study& operator=(const Study&) = delete;

  /// Of this shard.
  std::size_t size() const { return own_.size(); }
  /// For the run that needs the most, which it may first rehearse.
  double memory_needed();
  /// Those of this process that compute.
  int threads() const { return threads_; }
  const std::string& out() const { return out_; }
  Plan plan(std::size_t index) { return plan_with(index, {}); }

  /// Runs those that are not done, as many at once as there are cores, and writes the results. If
  /// it is interrupted, those of the finished runs are written before Interrupted is thrown, or
  /// OutOfMemory if its limit stopped it. Only the team's leader gets a result.
  std::optional<StoredStudy> run();

  // Any thread may call these while it runs, and a signal handler may call interrupt().
  void interrupt();
  /// In runs, of how many there are to do.
  std::pair<double, std::size_t> progress() const;
  /// Of a split study, as Post::longest_silence() gives it.
  Post::Silence longest_silence() const;

 private:
  /// Keeps the warnings that reading the config raises, for all the runs.
  Node read_own_config();
  void check_runs();
  /// Runs a step that comes before any run, and throws an InputError if memory does not suffice.
  void within_memory(const std::function<void()>& step);
  /// `outputs` are keys of `output` that replace the config's.
  Plan plan_with(std::size_t index, const std::vector<Node>& outputs);
  static void check_dry_run(const Plan& plan);
  FolderUse folder_use() const;
  std::unique_ptr<Post> open_post();
  std::optional<StoredStudy> run_split();
  std::optional<StoredStudy> run_all();
  /// `card` counts among those that the run may use.
  Job job_for(std::size_t run, std::size_t card);
  std::vector<std::size_t> runs_to_do(std::size_t group) const;
  /// Returns the groups that have runs to do.
  std::vector<std::size_t> prepare_folder(OutputFolder& folder);
  void work_through(std::size_t groups);
  void work(int worker, int workers, CoreQuota& cores);

  StudyOptions options_;
  const Catalog* catalog_;
  Compute compute_;
  std::shared_ptr<Team> team_;
  std::shared_ptr<Team> dealer_;  ///< Those that take whole runs. In a split study that is one.
  CardsInUse cards_;
  Sweep sweep_;
  std::mutex planning_;
  Planner planner_;
  StudyIndex index_;
  std::optional<Resumption> resumption_;
  std::vector<std::size_t> own_;
  RunGroups groups_;
  std::vector<std::vector<std::string>> contents_;
  std::set<std::string> inputs_;  ///< Of all the runs.
  bool writes_contacts_ = false;
  std::string out_;
  double memory_needed_ = 0;
  std::size_t neediest_run_ = 0;
  int threads_ = 1;
  bool uses_gpu_ = false;
  /// For each group that may go at once, a control for each of its runs.
  std::deque<std::deque<RunControl>> controls_;
  mutable std::mutex post_mutex_;
  Post* post_ = nullptr;  ///< While a split study runs.
  std::atomic<std::size_t> to_do_ = 0;
  std::atomic<std::size_t> done_ = 0;
  std::atomic<bool> has_controls_ = false;
  std::unique_ptr<StudyMemory> memory_;  ///< It is last, since it may interrupt the rest.
};

/// Writes a study's tables and its report again from the finished runs in `folders`, into
/// `options.out` or else the first.
StoredStudy rebuild_results(const std::vector<std::string>& folders, const StudyOptions& options,
                            std::optional<double> target);

}  // namespace starling

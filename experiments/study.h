// Public API.
#pragma once

#include <atomic>
#include <deque>
#include "experiments/study/run_store.h"

namespace starling {

/// It plays all the runs of one config file.
class Study {
 public:
  /// Checks every run and its input files; an InputError from here means that nothing ran.
  Study(StudyOptions options, const Catalog& catalog, Compute compute,
        std::shared_ptr<Team> team = std::make_shared<Team>());
  ~Study();
  Study(const Study&) = delete;
  Study& operator=(const Study&) = delete;

  /// Of this shard.
  std::size_t size() const { return plan_.runs_in_shard; }
  /// For the run that needs the most, which it may first rehearse.
  double memory_needed();
  /// Those of this process that compute.
  int threads() const { return plan_.threads; }
  const std::string& out() const { return store_.path(); }
  Plan plan(std::size_t index) { return plan_.plan(index); }

  /// Runs those that are not done, as many at once as there are cores, and writes the results. If
  /// it is interrupted, those of the finished runs are written before Interrupted is thrown, or
  /// OutOfMemory if its limit stopped it. Only the team's leader gets a result.
  std::optional<StoredStudy> run();

  // Any thread may call these while it runs, and a signal handler may call interrupt().
  void interrupt();
  /// In runs, of how many there are to do.
  std::pair<double, std::size_t> progress() const;
  /// Of a split study, as Transport::longest_silence() gives it.
  Transport::Silence longest_silence() const;

 private:
  /// Runs a step that comes before any run, and throws an InputError if memory does not suffice.
  void within_memory(const std::function<void()>& step);
  std::unique_ptr<Transport> open_transport();
  std::optional<StoredStudy> run_split();
  std::optional<StoredStudy> run_all();
  /// Returns the groups that have runs to do.
  std::vector<std::size_t> open_store();
  /// `GPU` counts among those that the run may use.
  Job job_for(std::size_t run, std::size_t gpu);
  void work_through(std::size_t groups);
  void work(int worker, int workers, CoreQuota& cores);

  StudyOptions options_;
  Compute compute_;
  std::shared_ptr<Team> team_;
  std::shared_ptr<Team> dealer_;  ///< Those that take whole runs. In a split study that is one.
  StudyPlan plan_;
  RunStore store_;
  /// For each group that may go at once, a control for each of its runs.
  std::deque<std::deque<RunControl>> controls_;
  mutable std::mutex transport_mutex_;
  Transport* transport_ = nullptr;  ///< While a split study runs.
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

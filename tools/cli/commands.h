#pragma once

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "experiments/catalog.h"
#include "experiments/study.h"

// Each command prints its result on standard output and returns the exit status.

namespace starling {

inline constexpr int kExitDone = 0;
inline constexpr int kExitRunFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInterrupted = 130;

/// With a `profile_bandwidth`, in bits a second, it profiles the runs.
int run_command(StudyOptions options, const Catalog& catalog, const Compute& compute, bool quiet,
                std::optional<double> profile_bandwidth);
int report_command(const std::vector<std::string>& folders, const StudyOptions& options,
                   std::optional<double> target);
int contacts_command(const StudyOptions& options, const Catalog& catalog, bool as_json);
int init_command(const std::string& kind, const StudyOptions& options);
int import_command(const std::string& path, const Catalog& catalog);
int list_command(const std::string& kind, const Catalog& catalog);
int describe_command(const std::string& name, const Catalog& catalog);
int info_command(const Compute& compute);

/// Those that `init` has a config for.
std::vector<std::string> kinds_of_study();

/// What `check` prints.
std::string check_summary(const StudyOptions& options, const Catalog& catalog,
                          const Compute& compute);

/// A script for bash or zsh to source. `flags` are those of each command.
std::string completion_script(const std::string& shell,
                              const std::map<std::string, std::vector<std::string>>& flags,
                              const Catalog& catalog);

/// Draws a study's progress and time left on standard error, for as long as it lives.
class ProgressBar {
 public:
  explicit ProgressBar(const Study& study);

 private:
  void draw(const std::stop_token& stop) const;

  const Study* study_;
  std::jthread painter_;
};

}  // namespace starling

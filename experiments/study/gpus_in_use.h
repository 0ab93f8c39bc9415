#pragma once

#include "experiments/cluster/team.h"
#include "experiments/config/plan/plan.h"

namespace starling {

/// Settles what a plan leaves to the machine: the GPUs or the CPU that this process computes on,
/// and what follows from them.
class GpusInUse {
 public:
  /// From the command line.
  struct Wishes {
    std::optional<std::string> device;
    std::size_t shard = 0;
    bool split = false;
  };

  GpusInUse(const Compute& compute, const Team& team, Wishes wishes)
      : compute_(&compute), team_(&team), wishes_(std::move(wishes)) {}

  /// Throws an InputError if a GPU is missing, or the folder of runtime.spill is of no use.
  void place(Plan& plan);

 private:
  std::vector<std::string> gpus_for(const std::string& wanted) const;
  std::int64_t batch_memory_for(const Plan& plan);
  std::int64_t batch_memory_on(const std::string& gpu, const Plan& plan);

  const Compute* compute_;
  const Team* team_;
  Wishes wishes_;
  std::map<std::string, double> free_at_start_;  ///< By GPU.
};

}  // namespace starling

#include "models/backend/torch/kernels/compute.h"
#include "models/spec/safetensors.h"
#include "sim/io/strings.h"
#include "tests/support/experiment.h"

namespace starling {

Results Experiment::run(const Assignments& assignments, int threads) const {
  return run_with(torch_compute(), assignments, threads);
}

Results Experiment::run_on_ranks(int ranks, const Assignments& assignments,
                                 int threads_each) const {
  return run_with(torch_compute(), assignments, ranks * threads_each,
                  joined(std::vector<std::string>(ranks, "cpu"), ","), /*split=*/true);
}

std::vector<double> Experiment::trained(const std::string& device, Assignments assignments) {
  assignments.emplace_back("output.models=true");
  return from_safetensors(run(assignments).file("/" + device + ".safetensors"),
                          plan(assignments).problem.architecture, device)
      .numbers;
}

}  // namespace starling

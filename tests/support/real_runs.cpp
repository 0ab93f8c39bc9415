#include "models/safetensors.h"
#include "models/torch/compute.h"
#include "tests/support/experiment.h"

namespace starling {

Results Experiment::run(const Assignments& assignments, int threads) const {
  return run_with(torch_compute(), assignments, threads);
}

std::vector<double> Experiment::trained(const std::string& device, Assignments assignments) {
  assignments.emplace_back("output.models=true");
  return from_safetensors(run(assignments).file("/" + device + ".safetensors"),
                          plan(assignments).problem.architecture, device)
      .numbers;
}

}  // namespace starling

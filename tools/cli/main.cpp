#include "models/torch/compute.h"
#include "tools/cli/command_line.h"

int main(int argc, char** argv) {
  return starling::run_command_line(argc, argv, starling::Catalog(), starling::torch_compute());
}

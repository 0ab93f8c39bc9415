#include "tools/starling.h"

#include "models/torch/compute.h"
#include "tools/cli/command_line.h"

namespace starling {

int starling_main(int argc, const char* const* argv, const std::function<void(Catalog&)>& extend) {
  Catalog catalog;
  add_torch_models(catalog.models);
  if (extend) extend(catalog);
  return run_command_line(argc, argv, std::move(catalog), torch_compute());
}

}  // namespace starling

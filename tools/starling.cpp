#include "tools/starling.h"

#include <cstdio>
#include <cstdlib>

#include "models/backend/torch/kernels/compute.h"
#include "sim/base/memory_limit.h"
#include "tools/cli/command_line.h"
#include "tools/cli/commands.h"

namespace starling {
namespace {

/// An allocation can fail where nothing may throw, as in a destructor.
void report_exceptions_that_end_the_process() {
  std::set_terminate([] {
    try {
      if (std::current_exception()) throw;
    } catch (const std::exception& error) {
      // The log would allocate.
      for (const char* part : {"error: ", cause_of(error), "\n"}) std::fputs(part, stderr);
      std::_Exit(kExitRunFailed);
    }
    std::abort();
  });
}

}  // namespace

int starling_main(int argc, const char* const* argv, const std::function<void(Catalog&)>& extend) {
  MemoryLimit::count_whole_process();
  report_exceptions_that_end_the_process();
  Catalog catalog;
  add_torch_models(catalog.models);
  if (extend) extend(catalog);
  return run_command_line(argc, argv, std::move(catalog), torch_compute());
}

}  // namespace starling

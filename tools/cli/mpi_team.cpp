#include "tools/cli/mpi_team.h"

#include <dlfcn.h>
#include <cstdlib>
#include "sim/errors.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

bool has_fellow_ranks() {
  const auto value = [](const char* name) {
    const char* set = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
    return parse_integer(set != nullptr ? set : "").value_or(-1);
  };
  return value("OMPI_COMM_WORLD_SIZE") > 1 || value("PMI_SIZE") > 1 ||
         (value("PMIX_RANK") >= 0 && value("SLURM_STEP_NUM_TASKS") > 1);
}

/// Null if the module is missing. It is found through the program's run path, and never unloaded.
template <class Function>
Function* from_mpi_module(const char* name) {
  void* module = dlopen("libstarling_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  return module == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(module, name));
}

std::string why_no_mpi() {
  return dlerror();  // NOLINT(concurrency-mt-unsafe): no thread runs yet.
}

}  // namespace

std::shared_ptr<Team> join_team() {
  if (!has_fellow_ranks()) return std::make_shared<Team>();
  if (auto* make = from_mpi_module<Team*()>("starling_mpi_team"))
    return std::shared_ptr<Team>(make());
  throw InputError(
      text("this build has no MPI ({}), so every rank would run the whole sweep; build it with "
           "MPI, or use --shard I/N",
           why_no_mpi()));
}

std::string mpi_description() {
  auto* read = from_mpi_module<const char*()>("starling_mpi_version");
  if (read == nullptr) return text("none ({})", why_no_mpi());
  const std::string version = read();
  return version.substr(0, version.find_first_of(",\n"));
}

}  // namespace starling

#include "tools/cli/cluster/mpi_team.h"

#include <dlfcn.h>
#include <cstdlib>
#include "sim/base/errors.h"
#include "sim/io/strings.h"
#include "tools/cli/cluster/launch.h"

namespace starling {
namespace {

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
  const Launch launch = Launch::of_this_process();
  if (launch.size == 1) return std::make_shared<Team>();
  std::string obstacle;
  const char* cure = "build it with the launcher's MPI";
  if (launch.offers_mpi) {
    // UCX, which MPI loads, spends 0.4 s on hooks that serve only transfers between machines.
    if (launch.local_size == launch.size)
      setenv("UCX_MEM_MMAP_HOOK_MODE", "none", 0);  // NOLINT(concurrency-mt-unsafe)
    auto* make = from_mpi_module<Team*()>("starling_mpi_team");
    const std::shared_ptr<Team> team(make != nullptr ? make() : nullptr);
    if (team && team->size() == launch.size) return team;
    if (make == nullptr) {
      obstacle = text("this build has no MPI ({})", why_no_mpi());
    } else if (team) {
      // Each process of another MPI's launcher believes that it is alone.
      obstacle = text("this build's MPI ({}) is not the launcher's", mpi_description());
    } else {
      obstacle = text("this MPI ({}) does not grant MPI_THREAD_SERIALIZED", mpi_description());
      cure = "use an MPI that was built for threads";
    }
  }
  if (launch.launcher == Launch::Launcher::kSrun) return make_folder_team(launch);
  throw InputError(
      text("{}, so every rank would run the whole sweep; {}, or use --shard I/N", obstacle, cure));
}

std::string mpi_description() {
  auto* read = from_mpi_module<const char*()>("starling_mpi_version");
  if (read == nullptr) return text("none ({})", why_no_mpi());
  const std::string version = read();
  return version.substr(0, version.find_first_of(",\n"));
}

}  // namespace starling

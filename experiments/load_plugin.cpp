#include "experiments/load_plugin.h"

#include <dlfcn.h>
#include <filesystem>
#include "experiments/version.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {

void load_plugin(const std::string& path, Catalog& catalog) {
  // Lazily, so that a mismatch shows as one and not as a missing symbol. It is never unloaded.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    const char* const cause = dlerror();  // NOLINT(concurrency-mt-unsafe): no thread runs yet.
    throw InputError({path},
                     text("cannot load this plugin: {}. It must be built against this Starling, {}",
                          cause, starling_build()));
  }
  const auto build = reinterpret_cast<const char* (*)()>(dlsym(library, "starling_plugin_build"));
  const auto extend =
      reinterpret_cast<void (*)(Catalog&)>(dlsym(library, "starling_plugin_extend"));
  if (build == nullptr || extend == nullptr)
    throw InputError({path}, "this library has no STARLING_PLUGIN(...)");
  if (std::string_view(build()) != starling_build())
    throw InputError(
        {path}, text("this plugin was built against Starling {}, but this is {}; build it again",
                     build(), starling_build()));
  try {
    extend(catalog);
  } catch (const std::invalid_argument& error) {
    throw InputError({path}, error.what());
  }
  catalog.plugins += sha256(read_bytes(path, std::size_t{4} << 30U));
}

}  // namespace starling

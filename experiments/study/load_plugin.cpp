#include "experiments/study/load_plugin.h"

#include <dlfcn.h>
#include <filesystem>
#include "experiments/version.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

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
  std::vector<std::ptrdiff_t> counts_before;
  for (const auto& [kind, names] : catalog.kinds())
    counts_before.push_back(std::ssize(names->added_names()));
  const std::size_t stages_before = catalog.stages.size();
  try {
    extend(catalog);
  } catch (const std::invalid_argument& error) {
    throw InputError({path}, error.what());
  }
  LoadedPlugin& plugin =
      catalog.loaded_plugins.emplace_back(path, sha256(read_bytes(path, std::size_t{4} << 30U)));
  // A stage may act under any name, so every run then depends on the plug-in.
  if (catalog.stages.size() > stages_before) return;
  for (std::size_t kind = 0; kind < counts_before.size(); ++kind) {
    const std::vector<std::string>& added = catalog.kinds()[kind].second->added_names();
    plugin.names.insert(plugin.names.end(), added.begin() + counts_before[kind], added.end());
  }
}

}  // namespace starling

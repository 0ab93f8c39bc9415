#include "tools/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "experiments/config/schemas.h"
#include "experiments/output/manifest.h"
#include "sim/log.h"
#include "sim/text/strings.h"
#include "tools/cli/commands.h"

namespace starling {
namespace {

void add_config_options(CLI::App& command, StudyOptions& options) {
  command.add_option("config", options.config_path, "A YAML config")->required()->type_name("FILE");
  command.add_option("--set", options.assignments, "Replace the value at a dotted key; repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command.add_option("--threads", options.threads, "Threads that compute (default: all cores)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  command.add_option("--device", options.device, "Where to compute")
      ->type_name("auto|cpu|cuda[:N]")
      ->check([](const std::string& device) {
        return is_device_name(device) ? "" : "must be auto, cpu, cuda or cuda:N";
      });
  command.add_flag("--dry-run", options.dry_run, "Work out traffic and steps without training");
}

int dispatch(int argc, const char* const* argv, const Catalog& catalog, const Compute& compute) {
  CLI::App app("Starling simulates federated, gossip and opportunistic learning.", "starling");
  app.set_version_flag("--version",
                       text("starling {} ({})", starling_version(), compute.description));
  app.require_subcommand(0, 1);

  StudyOptions options;
  bool quiet = false;
  CLI::App* run = app.add_subcommand("run", "Run an experiment or a sweep");
  add_config_options(*run, options);
  run->add_option("--out", options.out, "Where results go (default: results/<name>)")
      ->type_name("DIR");
  run->add_flag("--force", options.force, "Replace the results that are there");
  run->add_flag("--quiet", quiet, "Log only warnings and errors, and show no progress");

  CLI::App* check = app.add_subcommand("check", "Validate a config and its input files");
  add_config_options(*check, options);

  std::string name;
  CLI::App* list = app.add_subcommand("list", "List the names that a config can use");
  list->add_option("kind", name,
                   "strategies, models, optimizers, codecs, datasets, partitions or contacts")
      ->required();
  CLI::App* describe = app.add_subcommand("describe", "Explain a name, or a section of the config");
  describe->add_option("name", name, "Such as DROppCL, levy-walk, network or config")->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitDone : kExitBadInput;
  }
  if (run->parsed()) return run_command(options, catalog, compute, quiet);
  if (check->parsed()) return check_command(options, catalog, compute);
  if (list->parsed()) return list_command(name, catalog);
  if (describe->parsed()) return describe_command(name, catalog);
  std::cerr << app.help();
  return kExitBadInput;
}

}  // namespace

int run_command_line(int argc, const char* const* argv, const Catalog& catalog,
                     const Compute& compute) {
  try {
    return dispatch(argc, argv, catalog, compute);
  } catch (const InputError& error) {
    log_error(error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    log_error(error.what());
    return kExitRunFailed;
  }
}

}  // namespace starling

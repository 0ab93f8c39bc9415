#include "tools/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "experiments/config/reference.h"
#include "experiments/config/schemas.h"
#include "experiments/study/load_plugin.h"
#include "experiments/version.h"
#include "sim/base/log.h"
#include "sim/base/memory_limit.h"
#include "sim/base/notes.h"
#include "sim/io/strings.h"
#include "sim/io/units.h"
#include "tools/cli/commands.h"

namespace starling {
namespace {

/// Everything that any command can be told.
struct Arguments {
  StudyOptions study;
  std::vector<std::string> plugins;
  std::vector<std::string> folders;
  std::optional<double> target;
  std::string name;
  bool quiet = false;
  bool profile = false;
  double bandwidth = TimeProfile().bits_per_second;
  bool json = false;
  bool all = false;
};

void add_plugin_option(CLI::App& command, Arguments& given) {
  command
      .add_option("--plugin", given.plugins,
                  "Load a library or a .py file that adds strategies; repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_config_options(CLI::App& command, Arguments& given) {
  command.add_option("config", given.study.config_path, "A YAML config")
      ->required()
      ->type_name("FILE");
  command
      .add_option("--set", given.study.assignments, "Replace the value at a dotted key; repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add_plugin_option(command, given);
}

void add_compute_options(CLI::App& command, StudyOptions& options) {
  command.add_option("--threads", options.threads, "Threads that compute (default: all cores)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  command
      .add_option("--device", options.device,
                  "Where to compute; cuda:all, or a list such as cuda:0,cuda:2, takes several GPUs")
      ->type_name("auto|cpu|cuda[:N]")
      ->check([](const std::string& device) { return is_device_name(device) ? "" : kDeviceRule; });
  command.add_flag("--dry-run", options.dry_run, "Work out traffic and steps without training");
}

StudyOptions::Shard parse_shard(const std::string& written) {
  const std::vector<std::string> parts = split(written, '/');
  const std::int64_t index = parse_integer(parts.front()).value_or(-1);
  const std::int64_t count = parse_integer(parts.back()).value_or(0);
  if (parts.size() != 2 || count < 1 || index < 0 || index > count)
    throw CLI::ValidationError("--shard", "must be I/N, with I from 0 to N - 1, or from 1 to N");
  return {static_cast<std::size_t>(index), static_cast<std::size_t>(count)};
}

double parse_bandwidth(const std::string& written) {
  const std::optional<long double> rate = parse_quantity(written, Dimension::kRate);
  if (!rate || *rate < 1)
    throw CLI::ValidationError("--bandwidth",
                               "must be " + describe(Dimension::kRate) + ", above 0");
  return static_cast<double>(*rate);
}

void declare_commands(CLI::App& app, Arguments& given) {
  StudyOptions& options = given.study;
  CLI::App* init = app.add_subcommand("init", "Write a commented config to start a study from");
  init->add_option("kind", given.name, "The kind of study")
      ->required()
      ->check(CLI::IsMember(kinds_of_study()));
  init->add_option("--out", options.out, "Where it goes (default: <kind>.yaml)")->type_name("FILE");
  init->add_flag("--force", options.force, "Replace that file");

  CLI::App* run = app.add_subcommand("run", "Run an experiment or a sweep");
  add_config_options(*run, given);
  add_compute_options(*run, options);
  run->add_option("--out", options.out, "Where results go (default: results/<name>)")
      ->type_name("DIR");
  CLI::Option* force =
      run->add_flag("--force", options.force, "Replace the results that are there");
  run->add_flag("--resume", options.resume, "Keep finished runs, and go on from checkpoints")
      ->excludes(force);
  run->add_option_function<std::string>(
         "--shard", [&](const std::string& shard) { options.shard = parse_shard(shard); },
         "Take every Nth run; 'report' merges the shards")
      ->type_name("I/N");
  run->add_flag_callback(
      "--no-report", [&] { options.report = false; }, "Write no report.html or figures");
  run->add_flag("--quiet", given.quiet, "Log only warnings and errors, and show no progress");
  run->add_flag("--split", options.split,
                "Spread each run over all the MPI ranks, or over the GPUs of --device");
  CLI::Option* profile = run->add_flag(
      "--profile", given.profile,
      "Say where the wall time went, predict it for more cores and ranks, and write profile.json");
  run->add_option_function<std::string>(
         "--bandwidth", [&](const std::string& rate) { given.bandwidth = parse_bandwidth(rate); },
         "Between ranks, for the predictions of --profile (default: 10Gbps)")
      ->type_name("RATE")
      ->needs(profile);

  CLI::App* check = app.add_subcommand("check", "Validate a config and its input files");
  add_config_options(*check, given);
  add_compute_options(*check, options);

  CLI::App* contacts = app.add_subcommand("contacts", "Give statistics of a config's contacts");
  add_config_options(*contacts, given);
  contacts->add_flag("--json", given.json, "As JSON");
  contacts->add_option("--out", options.out, "Also write the contacts as CSV")->type_name("FILE");
  contacts->add_flag("--force", options.force, "Replace that file");

  CLI::App* report = app.add_subcommand(
      "report", "Rebuild the tables and the report from finished runs, merging shards");
  report->add_option("folders", given.folders, "Output folders")->required()->type_name("DIR");
  report->add_option("--out", options.out, "Where they go (default: the first folder)")
      ->type_name("DIR");
  report->add_flag("--force", options.force, "Replace other tables that are there; runs stay");
  report
      ->add_option("--target", given.target,
                   "The accuracy, or other main score, to give time and bytes for")
      ->type_name("SCORE");
  report
      ->add_option("--only", options.only,
                   "Show only the settings with this value of a swept key; repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  report->add_option("--facet", options.facet, "Give figures a panel for each value of a swept key")
      ->type_name("KEY");

  app.add_subcommand("import", "Print the YAML equivalent of a UT-MPC swarm config")
      ->add_option("file", given.name, "Its JSON file")
      ->required();
  CLI::App* list = app.add_subcommand("list", "List the names that a config can use");
  list->add_option("kind", given.name,
                   "strategies, models, optimizers, schedules, codecs, aggregators, datasets, "
                   "partitions, contacts, availability or radios")
      ->required();
  CLI::App* describe = app.add_subcommand("describe", "Explain a name, or a section of the config");
  describe->add_option("name", given.name, "Such as DROppCL, levy-walk, network or config");
  describe->add_flag("--all", given.all, "Everything, as Markdown");
  for (CLI::App* command :
       {list, describe,
        app.add_subcommand("schema", "Print a JSON Schema of the config, for editors")})
    add_plugin_option(*command, given);
  app.add_subcommand("info", "Say which build this is, and what hardware it finds");
  app.add_subcommand("completion", "Print a completion script for a shell to source")
      ->add_option("shell", given.name)
      ->check(CLI::IsMember({"bash", "zsh"}));
}

std::map<std::string, std::vector<std::string>> flags_by_command(const CLI::App& app) {
  std::map<std::string, std::vector<std::string>> flags;
  for (const CLI::App* command : app.get_subcommands({})) {
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames())
        flags[command->get_name()].push_back("--" + name);
    }
  }
  return flags;
}

int print(const std::string& output) {
  std::cout << output;
  return kExitDone;
}

void load_any_plugin(const std::string& path, Catalog& catalog, const PythonLoader& load_python) {
  if (!path.ends_with(".py")) return load_plugin(path, catalog);
  if (load_python) return load_python(path, catalog);
  throw InputError({path},
                   "this program has no Python. Use the starling command that pip installs, or "
                   "tools/starling; see docs/python.md");
}

int dispatch(int argc, const char* const* argv, Catalog& catalog, const Compute& compute,
             const PythonLoader& load_python) {
  CLI::App app("Starling simulates federated, gossip and opportunistic learning.", "starling");
  app.set_version_flag("--version",
                       text("starling {} ({})", starling_version(), compute.description));
  app.require_subcommand(0, 1);
  Arguments given;
  declare_commands(app, given);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitDone : kExitBadInput;
  }
  {
    Notes notes;
    const Notes::Scope scope(&notes);
    for (const std::string& plugin : given.plugins) load_any_plugin(plugin, catalog, load_python);
    given.study.warnings = notes.warnings();
  }

  const std::string command =
      app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name();
  if (command == "init") return init_command(given.name, given.study);
  if (command == "run")
    return run_command(given.study, catalog, compute, given.quiet,
                       given.profile ? std::optional(given.bandwidth) : std::nullopt);
  if (command == "check") return print(check_summary(given.study, catalog, compute));
  if (command == "contacts") return contacts_command(given.study, catalog, given.json);
  if (command == "report") return report_command(given.folders, given.study, given.target);
  if (command == "import") return import_command(given.name, catalog);
  if (command == "list") return list_command(given.name, catalog);
  if (command == "describe")
    return given.all ? print(markdown_reference(catalog))
                     : describe_command(given.name.empty() ? "config" : given.name, catalog);
  if (command == "schema") return print(json_schema(catalog));
  if (command == "info") return info_command(compute);
  if (command == "completion")
    return print(completion_script(given.name, flags_by_command(app), catalog));
  std::cerr << app.help();
  return kExitBadInput;
}

}  // namespace

int run_command_line(int argc, const char* const* argv, Catalog catalog, const Compute& compute,
                     const PythonLoader& load_python) {
  try {
    return dispatch(argc, argv, catalog, compute, load_python);
  } catch (const InputError& error) {
    log_error(error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    log_error(cause_of(error));
    return kExitRunFailed;
  }
}

}  // namespace starling

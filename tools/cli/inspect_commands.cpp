#include <filesystem>
#include <iostream>
#include "experiments/cluster/machine.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/import/swarm_config.h"
#include "experiments/study/contact_survey.h"
#include "experiments/version.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"
#include "tools/cli/cluster/mpi_team.h"
#include "tools/cli/commands.h"

namespace starling {
namespace {

std::string examples_in_words(const Dataset& data) {
  if (data.task == TaskKind::kNextToken)
    return text("{} tokens from a vocabulary of {}", data.targets_each, data.vocabulary);
  const std::string shape =
      text("{}x{}x{}", data.shape.channels, data.shape.height, data.shape.width);
  if (has_class_labels(data)) return text("{} in {} classes", shape, data.classes);
  return text("{} with {} {}{}", shape, data.targets_each,
              data.task == TaskKind::kMultiLabel ? "label" : "target",
              data.targets_each == 1 ? "" : "s");
}

/// Throws an InputError if a path in `section`, or the file of the section itself, is `out`.
void require_other_file(const std::string& out, const Node& section) {
  namespace fs = std::filesystem;
  const fs::path source = section.where.source;
  std::error_code missing;
  for (const fs::path& input :
       {source, fs::path(section.text), source.parent_path() / section.text}) {
    if (fs::equivalent(input, out, missing))
      throw InputError({out}, "this file is an input of the config; choose another --out");
  }
  for (const Node& item : section.items) require_other_file(out, item);
}

}  // namespace

std::string check_summary(const StudyOptions& options, const Catalog& catalog,
                          const Compute& compute) {
  Study study(options, catalog, compute);
  const std::string verdict =
      text("{} is valid: {} {}, needing about {} of memory\n", options.config_path, study.size(),
           study.size() == 1 ? "run" : "runs", bytes_text(study.memory_needed()));
  const Plan first = study.plan(0);
  const Dataset& data = *first.problem.data;
  const Architecture& model = first.problem.architecture;
  return verdict + text(
                       "{}: {} devices; a model of {} parameters; {} examples ({} training, {} "
                       "test) of {}{}\n",
                       study.size() == 1 ? "it has" : "the first has", first.world.devices->count(),
                       model.at(model.largest_size()).trainable,
                       data.train.size() + data.test.size(), data.train.size(), data.test.size(),
                       examples_in_words(data),
                       data.users.empty() ? "" : text(", from {} users", data.users.size()));
}

int contacts_command(const StudyOptions& options, const Catalog& catalog, bool as_json) {
  if (options.out && !options.force && std::filesystem::exists(*options.out))
    throw InputError({*options.out},
                     "this file exists; choose another --out, or replace it with --force");
  const Sweep sweep(read_config(options.config_path, catalog), options.assignments);
  if (options.out) require_other_file(*options.out, sweep.config(0));
  if (sweep.size() > 1)
    log_info(text("these are the contacts of the first of {} runs", sweep.size()));
  const ContactSurvey survey = survey_contacts(sweep.config(0), catalog, options.out);
  const auto timed = [&](const std::string& value) {
    return survey.are_permanent ? "null" : value;
  };
  const std::vector<std::pair<std::string, std::string>> facts{
      {"devices", std::to_string(survey.devices)},
      {"devices_met", std::to_string(survey.devices_met)},
      {"pairs", std::to_string(survey.pairs)},
      {"contacts", std::to_string(survey.contacts)},
      {"empty_contacts", std::to_string(survey.empty_contacts)},
      {"link_seconds", timed(text("{:.15g}", static_cast<double>(survey.link_seconds)))},
      {"span_seconds", timed(seconds_text(survey.span))},
      {"median_seconds", timed(seconds_text(survey.median))},
      {"longest_seconds", timed(seconds_text(survey.longest))}};
  std::vector<std::string> lines;
  for (const auto& [name, value] : facts)
    lines.push_back(
        as_json ? text("\"{}\": {}", name, value)
                : text("{:<16} {}", name, value == "null" ? "- (the links are permanent)" : value));
  std::cout << (as_json ? "{" + joined(lines) + "}" : joined(lines, "\n")) << '\n';
  return kExitDone;
}

int import_command(const std::string& path, const Catalog& catalog) {
  const Imported imported = import_swarm_config(read_yaml_file(path), catalog);
  for (const std::string& note : imported.notes) {
    log_warning(note);
    std::cout << "# " << joined(split(note, '\n'), " ") << '\n';
  }
  std::cout << to_yaml(imported.config);
  return kExitDone;
}

int info_command(const Compute& compute) {
  std::cout << text("build    {}\ncompute  {}\ncpu      {}, {} cores\nmemory   {}\n",
                    starling_build(), compute.description, processor_name(), machine_cores(),
                    bytes_text(machine_memory()));
  for (const std::string& gpu : compute.gpus()) std::cout << "gpu      " << gpu << '\n';
  std::cout << text("auto     {}\nmpi      {}\n", compute.resolve_device("auto", 0),
                    mpi_description());
  return kExitDone;
}

}  // namespace starling

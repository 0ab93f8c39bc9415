#include "experiments/config/plan/plan.h"
#include "experiments/config/plan/sections.h"
#include "models/program/export_archive.h"
#include "models/program/export_fitting.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

Architecture make_architecture(const Chosen<ModelMaker>& model, const Dataset& data,
                               std::uint64_t seed) {
  if (model.maker->for_seed) return model.maker->for_seed(model.settings, data, seed);
  if (model.maker->for_data) return model.maker->for_data(model.settings, data);
  if (data.task == TaskKind::kNextToken)
    throw std::invalid_argument("task: next-token needs char-lstm, or an exported module");
  if (data.task == TaskKind::kCustom)
    throw std::invalid_argument("task: custom needs an exported module that returns its loss");
  return (*model.maker)(model.settings, data.shape, data.outputs());
}

/// Seeds that share their initial weights give intervals that are far too narrow, unless those
/// weights are part of what is studied. `first_seeds` has the seed that first used each set.
void require_own_weights(const Chosen<ModelMaker>& model, const Plan& plan,
                         std::map<std::string, std::uint64_t>& first_seeds) {
  const Settings& settings = model.settings;
  if (!plan.problem.architecture.at(1).start) {
    if (settings.is("init", "saved"))
      settings.fail("init", text("cannot be saved, since {} has no weights of its own; leave it "
                                 "out, or give a safetensors file",
                                 model.name()));
    return;
  }
  if (!settings.is("init", "torch")) return;
  const bool is_a_file = settings.has("path");
  const auto content =
      plan.provenance.inputs.find(is_a_file ? settings.text("path") : model.name());
  const std::string weights =
      content != plan.provenance.inputs.end() ? content->second : to_flow_yaml(settings.resolved());
  const std::uint64_t first = first_seeds.try_emplace(weights, plan.problem.seed).first->second;
  if (first == plan.problem.seed) return;
  std::string cure = "give a function that makes the module, as in \"model\": Net";
  if (model.maker->for_seed) cure = "have the function make a new module, and set no seed itself";
  if (is_a_file)
    cure = "give starling.run a function that makes the module, or save a file for each seed";
  settings.fail(is_a_file ? "path" : "name",
                text("gives seeds {} and {} the same initial weights, so intervals over seeds "
                     "would be too narrow. If that is meant, as for a pretrained model, set "
                     "model.init: saved. Otherwise {}",
                     first, plan.problem.seed, cure));
}

/// A user's module is frozen as it is read. A built-in model must first get its initial weights.
void freeze_layers(const Settings& model, Plan& plan) {
  Problem& problem = plan.problem;
  if (!model.has("freeze") || problem.architecture.at(1).layers.empty()) return;
  std::vector<Layout> sizes;
  for (int size = 1;
       size <= (problem.stored ? problem.stored->size : problem.architecture.largest_size());
       ++size) {
    sizes.push_back(frozen_layout(problem.architecture.at(size), model,
                                  starting_weights(problem, size),
                                  std::max(plan.compute.number_bits(), 32)));
  }
  problem.architecture = Architecture(std::move(sizes));
  problem.stored = nullptr;
}

Chosen<ModelMaker> choose_model(const Catalog& catalog, const Settings& section) {
  const Node& model = section.node("model");
  const Node* name = model.is_scalar() ? &model : model.find("name");
  if (name != nullptr && name->is("torchscript"))
    throw InputError(name->where, text("model cannot be torchscript. {}", kInPlaceOfTorchScript));
  return catalog.models.choose(named_by_default(model, "2nn"), section.path("model"));
}

}  // namespace

void Planner::read_problem(Settings& top, Plan& plan) {
  // A typing slip shows before any download.
  choose_model(*catalog_, top);
  read_data(top, plan);
  read_model(top, plan);
}

int Planner::read_model_of_group(Settings& group, std::map<std::string, int>& sizes, Plan& plan) {
  Plan own{.provenance = plan.provenance,
           .problem = {.data = plan.problem.data, .seed = plan.problem.seed},
           .compute = plan.compute};
  const Chosen<ModelMaker> model = read_model(group, own);
  if (own.world.pretraining)
    model.settings.fail("pretrain",
                        "can be given only in the config's own model, and then holds for all");
  const auto [known, is_new] = sizes.try_emplace(to_flow_yaml(model.settings.resolved()));
  if (!is_new) return known->second;
  Problem& problem = own.problem;
  const int size = problem.stored ? problem.stored->size : problem.architecture.largest_size();
  Layout layout = problem.architecture.at(size);
  if (layout.metric_names != plan.problem.architecture.at(1).metric_names)
    group.fail("model", "must give the same metrics as the config's own model");
  if (!layout.start || problem.stored) {
    // Otherwise models that begin with the same layers would have the same weights there.
    problem.seed = random_key(problem.seed, "model of a group", std::ssize(sizes));
    layout.start = std::make_shared<const std::vector<double>>(starting_weights(problem, size));
  }
  plan.provenance = std::move(own.provenance);
  // Runs share passes only if all that their back ends hold is alike.
  const std::string digest = layout.module_state
                                 ? text("{}{}", problem.architecture.shared_digest(),
                                        model.settings.has("freeze") ? problem.seed : 0)
                                 : "";
  return known->second = plan.problem.architecture.add(std::move(layout), known->first + digest);
}

Chosen<ModelMaker> Planner::read_model(Settings& section, Plan& plan) {
  Chosen<ModelMaker> model = choose_model(*catalog_, section);
  if (model.settings.has("path")) {
    const std::string& path = model.settings.text("path");
    // An exported module may be large. Other files may be gzipped, and count by what they hold.
    plan.provenance.inputs[path] = model.name() == "exported"
                                       ? sha256_of_file(path)
                                       : sha256(read_bytes(path, std::size_t{8} << 30U));
  }
  const Dataset& data = *plan.problem.data;
  // The planner keeps every data set, so an address names one.
  const void* const exact_data = model.maker->for_data || model.maker->for_seed ? &data : nullptr;
  const std::uint64_t seed =
      model.maker->for_seed && !model.settings.is("init", "saved") ? plan.problem.seed : 0;
  const std::string key = text("{} {} {} {} {} {} {} {}", to_flow_yaml(model.settings.resolved()),
                               data.shape.channels, data.shape.height, data.shape.width,
                               data.outputs(), name_of(data.task), exact_data, seed);
  try {
    plan.problem.architecture =
        architectures_.get(key, [&] { return make_architecture(model, data, seed); });
  } catch (const std::invalid_argument& error) {
    section.fail("model", text("does not suit this data: {}", error.what()));
  }
  if (const std::string& digest = plan.problem.architecture.at(1).digest; !digest.empty())
    plan.provenance.inputs[model.name()] = digest;
  require_own_weights(model, plan, first_seeds_);
  read_start(model.settings, *catalog_, plan);
  freeze_layers(model.settings, plan);
  section.resolve("model", model.settings.resolved());
  return model;
}

}  // namespace starling

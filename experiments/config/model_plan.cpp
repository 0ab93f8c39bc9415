#include "experiments/config/plan.h"
#include "experiments/config/sections.h"
#include "models/graph/freezing.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

Architecture make_architecture(const Chosen<ModelMaker>& model, const Dataset& data) {
  if (model.maker->for_data) return model.maker->for_data(model.settings, data);
  if (data.task == TaskKind::kNextToken)
    throw std::invalid_argument("task: next-token needs char-lstm, or an exported module");
  if (data.task == TaskKind::kCustom)
    throw std::invalid_argument("task: custom needs an exported module that returns its loss");
  return (*model.maker)(model.settings, data.shape, data.outputs());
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

}  // namespace

void Planner::read_problem(Settings& top, Plan& plan) {
  auto model = catalog_->models.choose(named_by_default(top.node("model"), "2nn"), "model");
  read_data(top, plan);
  if (model.settings.has("path")) {
    const std::string& path = model.settings.text("path");
    // An exported module may be large. Other files may be gzipped, and count by what they hold.
    plan.provenance.inputs[path] = model.name() == "exported"
                                       ? sha256_of_file(path)
                                       : sha256(read_bytes(path, std::size_t{8} << 30U));
  }
  const Dataset& data = *plan.problem.data;
  // The planner keeps every data set, so an address names one.
  const void* const exact_data = model.maker->for_data ? &data : nullptr;
  const std::string key =
      text("{} {} {} {} {} {} {}", to_flow_yaml(model.settings.resolved()), data.shape.channels,
           data.shape.height, data.shape.width, data.outputs(), name_of(data.task), exact_data);
  try {
    if (!architectures_.contains(key)) architectures_[key] = make_architecture(model, data);
  } catch (const std::invalid_argument& error) {
    top.fail("model", text("does not suit this data: {}", error.what()));
  }
  plan.problem.architecture = architectures_.at(key);
  if (const std::string& digest = plan.problem.architecture.at(1).digest; !digest.empty())
    plan.provenance.inputs[model.name()] = digest;
  read_start(model.settings, *catalog_, plan);
  freeze_layers(model.settings, plan);
  top.resolve("model", model.settings.resolved());
}

}  // namespace starling

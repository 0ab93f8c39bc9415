#include "experiments/config/plan/plan.h"
#include "experiments/config/plan/sections.h"
#include "models/data/tables/table_examples.h"
#include "models/data/task_setting.h"

namespace starling {

void Planner::read_data(Settings& top, Plan& plan) {
  Node given = top.node("data");
  if (const Node* format = given.find("format")) {
    if (given.find("name") != nullptr)
      throw InputError(format->where, "data takes a name or a format, not both");
    given.find("format")->key = "name";
  }
  auto data = catalog_->datasets.choose(named_by_default(given, "fashion-mnist"), "data");
  const auto partition =
      catalog_->partitions.choose(data.settings.node("partition"), "data.partition");
  data.settings.resolve("partition", partition.settings.resolved());
  resolve_label_column(data.settings);
  top.resolve("data", data.settings.resolved());

  const Settings settings = with_task(
      data.settings, catalog_->datasets.parameters_of(*data.description), top.node("task"));
  Node unpartitioned = settings.resolved();
  unpartitioned.erase("partition");
  if (data.settings.has("local_test"))
    plan.evaluation.local_test = data.settings.number("local_test");
  const auto& dataset = datasets_.get(to_flow_yaml(unpartitioned), [&] {
    Dataset loaded = (*data.maker)(settings);
    prepare(loaded, settings);
    return std::make_shared<const Dataset>(std::move(loaded));
  });
  plan.problem.data = dataset;
  plan.provenance.inputs.insert(dataset->inputs.begin(), dataset->inputs.end());
}

}  // namespace starling

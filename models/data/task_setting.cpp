#include "models/data/task_setting.h"

#include <algorithm>
#include "sim/io/strings.h"

namespace starling {

Settings with_task(const Settings& settings, const Schema& schema, const Node& task) {
  if (task.is_null() || task.is(name_of(TaskKind::kClassification))) return settings;
  Node given = settings.resolved();
  given.set(kTaskOfConfig, task);
  return {given, schema + Schema{{.name = "name"}, {.name = kTaskOfConfig}}, "data"};
}

TaskKind task_in(const Settings& settings) {
  if (!settings.has(kTaskOfConfig)) return TaskKind::kClassification;
  return static_cast<TaskKind>(std::ranges::find(kTaskNames, settings.text(kTaskOfConfig)) -
                               kTaskNames.begin());
}

void require_task(const Settings& settings, const std::vector<TaskKind>& served,
                  const std::string& holds) {
  if (std::ranges::count(served, task_in(settings)) > 0) return;
  std::vector<std::string> names;
  for (const TaskKind task : served) names.emplace_back(name_of(task));
  throw InputError(
      settings.node(settings.has(kTaskOfConfig) ? kTaskOfConfig : "name").where,
      text("the task is {}, but the data {} has {}; set task to {}, or choose other data",
           name_of(task_in(settings)), quote(settings.text("name")), holds, joined(names, " or ")));
}

void require_classifying_task(const Settings& settings) {
  require_task(settings, {TaskKind::kClassification, TaskKind::kCustom},
               "one class label for each example");
}

void fit_to_task(Dataset& data, const Settings& settings) {
  using enum TaskKind;
  for (const Split* split : {&data.train, &data.test}) {
    // A plug-in's data set fills these by itself.
    if (!split->windows.have_targets &&
        std::ssize(split->targets) != split->size() * data.targets_each)
      settings.fail("name", text("gives {} targets for {} examples of {} each",
                                 split->targets.size(), split->size(), data.targets_each));
  }
  if (data.task == task_in(settings)) return;
  if (data.task != kClassification) require_task(settings, {data.task}, "targets of another kind");
  require_classifying_task(settings);
  data.task = kCustom;
  data.targets_each = 1;
  for (Split* split : {&data.train, &data.test})
    split->targets.assign(split->labels.begin(), split->labels.end());
}

void require_class_labels(const Settings& settings, const Dataset& data) {
  if (has_class_labels(data)) return;
  settings.fail("kind",
                text("is {}, which deals examples out by their class labels, but in the task {} "
                     "this data has none; use iid, quantity, natural or file",
                     settings.text("kind"), name_of(data.task)));
}

}  // namespace starling

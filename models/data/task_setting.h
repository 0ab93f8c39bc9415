// Public API.
#pragma once

#include <vector>

#include "models/data/dataset.h"

namespace starling {

/// The key under which a DatasetMaker's settings hold the config's `task`, unless that is
/// classification. No config can give it.
inline constexpr const char* kTaskOfConfig = "config_task";

/// A data set's settings, which were checked against `schema`, with the task added.
Settings with_task(const Settings& settings, const Schema& schema, const Node& task);

TaskKind task_in(const Settings& settings);

/// Refuses a task other than those of `served`. `holds` says what the data set has.
void require_task(const Settings& settings, const std::vector<TaskKind>& served,
                  const std::string& holds);

/// The same for a data set that has only class labels.
void require_classifying_task(const Settings& settings);

/// Makes each class label a custom task's one target, and refuses data that is for another task.
void fit_to_task(Dataset& data, const Settings& settings);

/// Whether Split::labels tell examples apart, as partitions and goals by label need.
inline bool has_class_labels(const Dataset& data) {
  return data.task == TaskKind::kClassification || data.classes > 1;
}

/// Refuses the partition that `settings` describe unless the data has them.
void require_class_labels(const Settings& settings, const Dataset& data);

}  // namespace starling

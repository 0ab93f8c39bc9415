#include "models/data/partitions/partition.h"

#include <algorithm>
#include "sim/io/strings.h"

namespace starling {

Labels read_labels(const Node& list, const Dataset& data, const std::string& path) {
  if (!list.is_list() || list.items.empty()) {
    throw InputError(list.where, path + " must be a list of at least one label, such as [0, 1]");
  }
  const Parameter label{.type = Type::kInteger, .range = {.max = data.classes - 1.0}};
  Labels labels;
  for (const Node& item : list.items) {
    labels.push_back(static_cast<Label>(read_number(label, item, "a label in " + path)));
  }
  std::ranges::sort(labels);
  if (const auto twice = std::ranges::adjacent_find(labels); twice != labels.end()) {
    throw InputError(list.where, text("{} lists label {} twice", path, *twice));
  }
  return labels;
}

Partition partition_of_hands(std::vector<ExampleIds> hands) {
  return [all = std::make_shared<const std::vector<ExampleIds>>(std::move(hands))](
             int member, DeviceId /*device*/) { return all->at(member); };
}

PartitionRegistry builtin_partitions() {
  PartitionRegistry registry("partition", "kind");
  add_dealt_partitions(registry);
  add_label_partitions(registry);
  add_label_skew_partitions(registry);
  return registry;
}

}  // namespace starling

#include "models/data/dataset.h"

namespace starling {

void Split::index_labels(int classes) {
  by_label.assign(classes, {});
  for (ExampleId example = 0; example < size(); ++example) {
    by_label.at(labels[example]).push_back(example);
  }
}

ExampleIds Split::usable() const {
  std::vector<bool> listed(labels.size());
  for (const ExampleIds& examples : by_label) {
    for (const ExampleId example : examples) listed[example] = true;
  }
  ExampleIds all;
  for (ExampleId example = 0; example < size(); ++example) {
    if (listed[example]) all.push_back(example);
  }
  return all;
}

std::int64_t Dataset::bytes() const {
  std::size_t total = 0;
  for (const Split* split : {&train, &test}) {
    total += split->pixels.size_bytes() + split->numbers.size_bytes() +
             (split->labels.size() * (sizeof(Label) + sizeof(ExampleId)));
  }
  return static_cast<std::int64_t>(total);
}

DatasetRegistry builtin_datasets() {
  DatasetRegistry registry(
      "data set", "name",
      {{"partition", Type::kStructure, "iid", "Which training examples each device holds."}});
  add_fashion_mnist(registry);
  add_synthetic(registry);
  return registry;
}

}  // namespace starling

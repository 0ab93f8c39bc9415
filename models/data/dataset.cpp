#include "models/data/dataset.h"

#include <algorithm>
#include "models/data/formats/readers.h"
#include "models/data/splits/further_sets.h"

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

std::vector<std::string> Dataset::further_tests() const {
  std::vector<std::string> names;
  for (const auto& [name, examples] : sets) {
    if (name.starts_with(kTestSetPrefix)) names.push_back(name.substr(kTestSetPrefix.size()));
  }
  return names;
}

std::int64_t Dataset::bytes() const {
  std::size_t total = train_rows.size() * sizeof(std::int64_t);
  for (const Split* split : {&train, &test}) {
    total += (split->is_mapped ? 0 : split->pixels.size_bytes() + split->numbers.size_bytes()) +
             (split->targets.size() * sizeof(float)) +
             (split->windows.starts.size() * sizeof(std::int64_t)) +
             (split->labels.size() * (sizeof(Label) + sizeof(ExampleId)));
  }
  return static_cast<std::int64_t>(total);
}

std::int64_t Dataset::row_of(ExampleId example) const {
  return train_rows.empty() ? example : train_rows[example];
}

std::optional<ExampleId> Dataset::example_at(std::int64_t row) const {
  if (train_rows.empty()) return static_cast<ExampleId>(row);
  const auto found = std::ranges::lower_bound(train_rows, row);
  if (found == train_rows.end() || *found != row) return std::nullopt;
  return static_cast<ExampleId>(found - train_rows.begin());
}

DatasetRegistry builtin_datasets() {
  DatasetRegistry registry(
      "data set", "name",
      Schema{{"partition", Type::kStructure, "iid", "Which training examples each device holds."}} +
          further_set_parameters() +
          Schema{{"local_test", Type::kNumber, kUnset,
                  "This share of each device's own examples is held out, and scored in "
                  "personal_accuracy on "
                  "the model that the device would use. No device trains on them.",
                  kBelowOne},
                 {"normalize", Type::kStructure, "false",
                  "true gives each channel, or each column of a table, mean 0 and deviation 1 over "
                  "the "
                  "training data. Or give {mean: [...], std: [...]}."},
                 {"augment", Type::kStructure, "false",
                  "For images: {crop: 4, flip: true} shifts each by up to 4 pixels and mirrors "
                  "half, anew at "
                  "every step. true means that."}});
  add_fashion_mnist(registry);
  add_image_sets(registry);
  add_small_sets(registry);
  add_synthetic(registry);
  add_npz(registry);
  add_leaf(registry);
  add_csv_data(registry);
  add_parquet_data(registry);
  add_image_folders(registry);
  add_text_data(registry);
  return registry;
}

}  // namespace starling

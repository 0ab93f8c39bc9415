#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "models/layout.h"
#include "sim/settings/registry.h"

namespace starling {

using Label = std::int32_t;
using Labels = std::vector<Label>;
using ExampleId = std::int32_t;
using ExampleIds = std::vector<ExampleId>;

/// The training or the test examples. Features are one row an example, in one of two forms.
struct Split {
  std::span<const std::uint8_t> pixels;  ///< To be divided by 255.
  std::span<const float> numbers;
  std::shared_ptr<const void> storage;  ///< Owns what the spans show.
  Labels labels;
  std::vector<ExampleIds> by_label;

  std::int64_t size() const { return std::ssize(labels); }
  /// Fills by_label from labels.
  void index_labels(int classes);
};

struct Dataset {
  Shape shape;
  int classes = 0;
  Split train;
  Split test;
  std::map<std::string, std::string> inputs;  ///< The SHA-256 of each file, by name.

  std::int64_t bytes() const;
};

using DatasetMaker = std::function<Dataset(const Settings&)>;
using DatasetRegistry = Registry<DatasetMaker>;

DatasetRegistry builtin_datasets();

void add_fashion_mnist(DatasetRegistry& registry);
void add_synthetic(DatasetRegistry& registry);

}  // namespace starling

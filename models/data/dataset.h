// Public API.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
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

/// Feature i becomes (x - mean[k]) / deviation[k], where k = i / run, modulo their number.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;
  std::int64_t run = 1;
};

/// Random changes to each training image, drawn anew at every step.
struct Augmentation {
  int crop = 0;  ///< It is shifted by up to this many pixels each way, over zeros.
  bool flip = false;
};

/// The training or the test examples. Features are one row an example, in one of two forms.
struct Split {
  std::span<const std::uint8_t> pixels;  ///< To be divided by 255.
  std::span<const float> numbers;
  std::shared_ptr<const void> storage;  ///< Owns what the spans show.
  Labels labels;
  std::vector<ExampleIds> by_label;  ///< Without any that are held out.
  std::vector<ExampleIds> by_user;   ///< The same; empty if the data has no users.
  Normalization normalization;

  std::int64_t size() const { return std::ssize(labels); }
  /// Fills by_label from labels.
  void index_labels(int classes);
  /// All that by_label holds, in order.
  ExampleIds usable() const;
};

struct Dataset {
  Shape shape;
  int classes = 0;
  Split train;
  Split test;
  std::vector<ExampleIds> validation;  ///< By label: training examples that no device holds.
  Augmentation augmentation;
  std::vector<std::string> users;  ///< Without those that have only test examples.
  bool is_table = false;  ///< Its columns have units of their own, as an image's pixels do not.
  std::map<std::string, std::string> inputs;  ///< The SHA-256 of each file, by name.
  std::string
      digest;  ///< The same hashes in the order of reading, which no move of the files changes.
  /// The row of the user's files, from 0, that each training example is or, for a window, ends
  /// with. They ascend. If there are none, example i is row i.
  std::vector<std::int64_t> train_rows;
  std::int64_t rows_in_files = 0;  ///< Set with `train_rows`.

  std::int64_t bytes() const;
  std::int64_t rows() const { return train_rows.empty() ? train.size() : rows_in_files; }
  std::int64_t row_of(ExampleId example) const;
  /// Nothing if that row is no training example.
  std::optional<ExampleId> example_at(std::int64_t row) const;
};

using DatasetMaker = std::function<Dataset(const Settings&)>;
using DatasetRegistry = Registry<DatasetMaker>;

DatasetRegistry builtin_datasets();

void add_fashion_mnist(DatasetRegistry& registry);
void add_synthetic(DatasetRegistry& registry);
void add_image_sets(DatasetRegistry& registry);
void add_npz(DatasetRegistry& registry);
void add_leaf(DatasetRegistry& registry);
void add_csv_data(DatasetRegistry& registry);

/// Applies `validation`, `normalize` and `augment`, which every data set has.
void prepare(Dataset& data, const Settings& settings);

}  // namespace starling

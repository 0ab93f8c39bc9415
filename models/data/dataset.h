// Public API.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/data/task.h"
#include "sim/settings/registry.h"

namespace starling {

/// The shape of one example, or of what a layer gives for it.
struct Shape {
  int channels = 1;
  int height = 1;
  int width = 1;

  std::int64_t positions() const { return std::int64_t{height} * width; }
  std::int64_t numbers() const { return channels * positions(); }
  bool operator==(const Shape&) const = default;
};

using Label = std::int32_t;
using Labels = std::vector<Label>;
using ExampleId = std::int32_t;
using ExampleIds = std::vector<ExampleId>;

/// Feature i becomes (x - mean[k]) / deviation[k], where k = i / run, modulo their number.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;
  std::int64_t run = 1;
  /// What was taken off the numbers before they became floats, and so off `mean`. It may be empty.
  std::vector<double> origin;
};

/// Windows that overlap are views of their recording, which is stored once.
struct WindowViews {
  std::vector<std::int64_t> starts;  ///< For each example. It is empty unless they are such views.
  std::int64_t length = 0;
  bool have_targets = false;  ///< The targets are a recording too, with the same windows.

  /// Where an example's features begin, if each example has `count`.
  std::int64_t first_number(std::int64_t example, std::int64_t count) const {
    return starts.empty() ? example * count : starts[example];
  }
  std::int64_t first_target(std::int64_t example, std::int64_t count) const {
    return have_targets ? starts[example] : example * count;
  }
};

/// Random changes to each training image, drawn anew at every step.
struct Augmentation {
  int crop = 0;  ///< It is shifted by up to this many pixels each way, over zeros.
  bool flip = false;
};

/// One of several named inputs, which lie one after the other in an example's features.
struct NamedInput {
  std::string name;
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;
  std::int64_t count = 0;
  bool is_whole = false;
  bool operator==(const NamedInput&) const = default;
};

/// Training examples whose features are made anew for every minibatch, as by a random transform.
struct Redraw {
  /// It writes the features of those rows of the user's data. Any thread may call it.
  std::function<void(std::span<const std::int64_t> rows, std::uint64_t key, std::span<float> into)>
      draw;
  std::int64_t rows = 0;  ///< Later rows are those of further sets, and stay as they are.
  std::string why;
};

// These name the entries of Dataset::sets.
inline constexpr const char* kPublicSet = "public";
inline constexpr const char* kServerSet = "server";
inline constexpr const char* kNoExamples = "none";  ///< No data has this one.
inline constexpr std::string_view kTestSetPrefix = "tests.";

/// The training or the test examples. Features are in one of two forms, and are one row an example
/// unless `windows` says where each begins.
struct Split {
  std::span<const std::uint8_t> pixels;  ///< To be divided by 255.
  std::span<const float> numbers;
  std::shared_ptr<const void> storage;  ///< Owns what the spans show.
  Labels labels;
  std::vector<ExampleIds> by_label;  ///< Without any that are held out.
  std::vector<ExampleIds> by_user;   ///< The same; empty if the data has no users.
  Normalization normalization;
  /// Dataset::targets_each numbers for each example, unless the task is classification: the values
  /// to predict, 0 or 1 for each label, the next token at each place, or what a module's own loss
  /// takes. A token that is left out of loss and scores is -100.
  std::vector<float> targets;
  WindowViews windows;
  /// If examples are sequences with a mask: how long each is without the padding at its end.
  std::vector<int> lengths;
  bool is_mapped = false;  ///< Its features lie in a file, and take no memory of their own.
  /// Until prepare(): what rounding took from each of `numbers`, which `normalize` may magnify.
  std::vector<float> remainders;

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
  /// Further training examples that no device holds: data.public, data.server and data.tests.
  std::map<std::string, ExampleIds> sets;
  /// It is empty unless the features are named. If those are all sequences of one length, `shape`
  /// has a row for each.
  std::vector<NamedInput> columns;
  bool has_shifted_labels = false;  ///< The targets came one place later, as Hugging Face has them.
  /// Of one example's targets, if they came from Python, whose code will expect that shape again.
  std::optional<std::vector<std::int64_t>> target_shape;
  Augmentation augmentation;
  std::optional<Redraw> redraw;
  std::vector<std::string> users;  ///< Without those that have only test examples.
  bool is_table = false;  ///< Its columns have units of their own, as an image's pixels do not.
  std::map<std::string, std::string> inputs;  ///< The SHA-256 of each file, by name.
  std::string
      digest;  ///< The same hashes in the order of reading, which no move of the files changes.
  /// The row of the user's files, from 0, that each training example is or, for a window, ends
  /// with. They ascend. If there are none, example i is row i.
  std::vector<std::int64_t> train_rows;
  std::int64_t rows_in_files = 0;  ///< Set with `train_rows`.

  /// In any task but classification, `classes` is 1 and every label is 0, unless the task is
  /// kCustom and its targets are class labels.
  TaskKind task = TaskKind::kClassification;
  int targets_each = 0;
  int vocabulary = 0;  ///< Tokens run from 0 to one less. It is 0 unless the task is kNextToken.
  /// Every feature is a whole number that `numbers` or `pixels` holds exactly, and none is
  /// normalized, so a model may take them as integers.
  bool has_whole_features = false;
  /// What it takes to feed a saved model, which is written as data.json. It may be null.
  std::shared_ptr<const struct DataDescription> description;
  /// If examples are windows of a recording: how many of those on each side share a part of one.
  std::optional<int> overlap;
  /// Which training examples are set aside, and which belong together. prepare() fills it.
  std::shared_ptr<const struct SetAside> set_aside;

  /// For each constant that was measured on the training examples, and that changes the features or
  /// targets of other examples: its key in `data`, and a sentence that says how to give it instead.
  std::vector<std::pair<std::string, std::string>> measured_constants;
  /// The most examples that one row of the user's file, or one token of text, is a part of.
  int examples_per_record = 1;

  /// How many numbers a model gives for one example or, for kNextToken, for one token.
  int outputs() const {
    if (task == TaskKind::kNextToken) return vocabulary;
    return task == TaskKind::kClassification ? classes : targets_each;
  }
  /// For kNextToken, how many tokens an example has.
  std::int64_t window() const { return columns.empty() ? shape.numbers() : shape.width; }
  std::int64_t count_in(const std::string& set) const {
    return sets.contains(set) ? std::ssize(sets.at(set)) : 0;
  }
  /// The names in data.tests.
  std::vector<std::string> further_tests() const;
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

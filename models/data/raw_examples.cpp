#include "models/data/raw_examples.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include "models/data/examples_left_out.h"
#include "models/data/formats/folders/split_words.h"
#include "models/data/formats/readers.h"
#include "models/data/named_features.h"
#include "models/data/splits/further_sets.h"
#include "models/data/splits/set_aside.h"
#include "models/data/tables/columns.h"
#include "models/data/task_setting.h"
#include "models/data/tokens.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr int kMostClasses = 10'000;

/// Whole numbers from 0 or 1 with few gaps are kept, so that labels mean what they do in the file.
std::vector<Label> number_labels(const RawData& raw, const std::string& source) {
  const int distinct = raw.labels.size();
  if (distinct < 2 || distinct > kMostClasses)
    throw InputError({source}, text("it has {} different labels, but must have from 2 to {}",
                                    distinct, kMostClasses));
  std::vector<Label> ids =
      raw.labels.assign_codes(raw.classes.value_or(std::max(2 * distinct, 10)));
  std::vector<std::string> renamed;
  bool is_kept = true;
  for (const auto& [name, id] : raw.labels.by_name(ids)) {
    is_kept = is_kept && name == std::to_string(id);
    if (renamed.size() < 30) renamed.push_back(text("{} is {}", quote(name), id));
  }
  if (!is_kept && raw.classes)
    throw InputError({source}, text("its labels must be from 0 to {}", *raw.classes - 1));
  if (!is_kept)
    log_info(text("{}: labels are numbered in sorted order: {}", source, joined(renamed)));
  return ids;
}

/// A label that the file skips has no name.
void name_labels(RawData& raw, const std::vector<Label>& ids, int count) {
  raw.description.labels.resize(count);
  for (const auto& [name, id] : raw.labels.by_name(ids)) {
    if (raw.description.labels[id].empty()) raw.description.labels[id] = name;
  }
}

/// Sets the data's classes, and gives the label that each index in RawExamples::labels stands for.
std::vector<Label> settle_labels(RawData& raw, Dataset& data, const std::string& source) {
  data.classes = 1;
  const bool has_lists = !raw.train.label_lists.empty();
  if (!raw.has_class_labels() && (!has_lists || take_lists_as_indicators(raw))) return {0};
  std::vector<Label> ids = number_labels(raw, source);
  const int count = raw.classes.value_or(std::ranges::max(ids) + 1);
  name_labels(raw, ids, count);
  if (has_lists) {
    take_lists_as_sets(raw, ids, count, source);
    return {0};
  }
  data.classes = count;
  return ids;
}

/// A module's own loss gets its targets as they are. If each is one whole number, and they recur,
/// they are also classes by which examples can be dealt. Gives the labels, as settle_labels does.
std::optional<std::vector<Label>> classes_among_targets(RawData& raw, Dataset& data) {
  if (data.task != TaskKind::kCustom || raw.targets_each != 1 || raw.train.windows.have_targets)
    return std::nullopt;
  std::map<float, int> indices;
  DeviceNames names;
  for (const RawExamples* split : {&raw.train, &raw.test}) {
    for (const float target : split->targets) {
      if (indices.contains(target)) continue;
      if (target != std::floor(target) || std::abs(target) > 1e7 || names.size() == kMostClasses)
        return std::nullopt;
      indices[target] = names.index_of(std::to_string(static_cast<int>(target)));
    }
  }
  if (names.size() < 2 || names.size() > raw.train.size() / 2) return std::nullopt;
  for (RawExamples* split : {&raw.train, &raw.test}) {
    std::ranges::transform(split->targets, split->labels.begin(),
                           [&](float target) { return indices[target]; });
  }
  std::vector<Label> ids = names.assign_codes(std::max(2 * names.size(), 10));
  data.classes = std::ranges::max(ids) + 1;
  raw.description.has_classes_of_targets = true;
  return ids;
}

void settle_test(RawData& raw, const GivenSets& given, const Settings& settings) {
  if (raw.test.labels.empty()) {
    split_off_test(raw, given, settings.has("test_share") ? settings.number("test_share") : 0);
  } else if (settings.has("test_share") &&
             !settings.is("test_share", test_share_parameter().fallback)) {
    settings.fail("test_share", "has no effect, since the data has test examples; leave it out");
  }
}

/// Numbers tokens and categories, and fills gaps, by the examples that no model is scored on.
void encode_features(RawData& raw, const std::vector<Label>& labels, const GivenSets& given,
                     const Settings& settings, const std::string& source, Dataset& data) {
  Split view = raw.train.view();
  for (Label& label : view.labels) label = labels[label];
  view.index_labels(data.classes);
  data.set_aside = std::make_shared<const SetAside>(set_aside(view, raw.overlap, given, settings));
  const ExampleIds learning = data.set_aside->learning(view.usable());
  if (!raw.description.tokens.empty()) {
    const int vocabulary = number_tokens(raw, learning, settings, source);
    if (data.task == TaskKind::kNextToken) data.vocabulary = vocabulary;
  } else if (!raw.columns.empty()) {
    encode_columns(raw, learning, is_switched_on(settings, "normalize"), source);
  }
  data.measured_constants = std::move(raw.measured_constants);
}

void require_targets_of_one_kind(const RawData& raw, const std::string& source) {
  for (const RawExamples* split : {&raw.train, &raw.test}) {
    if (split->windows.have_targets) continue;
    if (raw.targets_each > 0 ? std::ssize(split->targets) != split->size() * raw.targets_each
                             : std::ssize(split->label_lists) != split->size())
      throw InputError({source}, "some of its labels are names, and others are numbers");
  }
}

void require_both_splits(const RawData& raw, const std::string& source) {
  if (raw.test.labels.empty() || raw.train.labels.empty())
    throw InputError({source},
                     "it has too few examples to give both training and test ones, "
                     "since copies of a row and windows that overlap stay on one side");
  if (raw.test.shape != raw.train.shape || raw.test.pixels.empty() != raw.train.pixels.empty())
    throw InputError({source}, "its training and test examples differ in shape or type");
}

/// LEAF can split by user. Those that have only test examples get no id, and so no device.
std::vector<int> number_users(RawData& raw) {
  std::vector<bool> only_tests(raw.users.size());
  for (const RawExamples* split : raw.other_splits()) {
    for (const int user : split->users) only_tests[user] = true;
  }
  for (const int user : raw.train.users) only_tests[user] = false;
  std::vector<int> training;
  for (int user = 0; user < raw.users.size(); ++user) {
    if (!only_tests[user]) training.push_back(user);
  }
  return raw.users.assign_ids(std::move(training), 0);
}

/// If none of the training users has an example in it, the split has no users.
Split to_split(RawExamples raw, const std::vector<Label>& labels, const std::vector<int>& users,
               int classes) {
  const auto owner = std::make_shared<RawExamples>(std::move(raw));
  Split split{.pixels = owner->pixels, .numbers = owner->numbers, .storage = owner};
  split.is_mapped = MappedAllocations::is_mapped(owner->pixels.data()) ||
                    MappedAllocations::is_mapped(owner->numbers.data());
  split.targets = std::move(owner->targets);
  split.windows = std::move(owner->windows);
  split.remainders = std::move(owner->remainders);
  for (const int label : owner->labels) split.labels.push_back(labels[label]);
  split.index_labels(classes);
  const std::size_t numbered = users.size() - std::ranges::count(users, kNobody);
  for (ExampleId example = 0; example < std::ssize(owner->users); ++example) {
    const int user = users[owner->users[example]];
    if (user == kNobody) continue;
    split.by_user.resize(numbered);
    split.by_user[user].push_back(example);
  }
  return split;
}

Shape reshaped(const Shape& shape, const Settings& settings) {
  if (!settings.has("shape")) return shape;
  const Node& given = settings.node("shape");
  std::vector<int> sides;
  for (const Node& side : given.items)
    sides.push_back(static_cast<int>(read_number(
        {.type = Type::kInteger, .range = {.min = 1, .max = 1e6}}, side, settings.path("shape"))));
  if (sides.size() != 3 || Shape{sides[0], sides[1], sides[2]}.numbers() != shape.numbers()) {
    settings.fail("shape", text("must be [channels, height, width], with {} numbers in all",
                                shape.numbers()));
  }
  return {sides[0], sides[1], sides[2]};
}

/// Copies the stretches of the recordings that the `chosen` windows show, each once.
void select_windows(const RawExamples& all, const ExampleIds& chosen, RawExamples& some) {
  const WindowViews& windows = all.windows;
  some.windows = {std::vector<std::int64_t>(chosen.size()), windows.length, windows.have_targets};
  std::vector<std::size_t> order(chosen.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return windows.starts[chosen[i]]; });
  std::int64_t copied_until = 0;
  for (const std::size_t i : order) {
    const std::int64_t first = std::max(windows.starts[chosen[i]], copied_until);
    copied_until = windows.starts[chosen[i]] + windows.length;
    const auto copy = [&](const auto& from, auto& to) {
      if (!from.empty()) to.insert(to.end(), from.begin() + first, from.begin() + copied_until);
    };
    copy(all.numbers, some.numbers);
    copy(all.remainders, some.remainders);
    if (windows.have_targets) copy(all.targets, some.targets);
    some.windows.starts[i] = std::ssize(some.numbers) - windows.length;
  }
}

}  // namespace

void RawExamples::add_number(double number, bool is_scaled) {
  const float rounded = numbers.emplace_back(static_cast<float>(number));
  const double remainder = is_scaled && !std::isnan(number) ? number - rounded : 0;
  if (remainder == 0 && remainders.empty()) return;
  remainders.resize(numbers.size());
  remainders.back() = static_cast<float>(remainder);
}

Location RawExamples::place_of(std::int64_t example) const {
  const std::int64_t row = row_of(example);
  const auto file = std::prev(std::ranges::upper_bound(files, row, {}, &SourceFile::first_row));
  return {text("{}: example {}", file->path, row - file->first_row)};
}

Split RawExamples::view() const {
  Split split{.pixels = pixels, .numbers = numbers, .labels = labels, .windows = windows};
  if (!users.empty()) split.by_user.resize(std::ranges::max(users) + 1);
  for (ExampleId example = 0; example < std::ssize(users); ++example)
    split.by_user[users[example]].push_back(example);
  return split;
}

RawExamples RawExamples::select(const ExampleIds& chosen) const {
  RawExamples some{.shape = shape, .rows_read = rows_in_files(), .files = files};
  const bool are_views = !windows.starts.empty();
  if (are_views) {
    select_windows(*this, chosen, some);
  } else if (!chosen.empty()) {
    some.pixels.reserve(pixels.size() / size() * chosen.size());
    some.numbers.reserve(numbers.size() / size() * chosen.size());
  }
  for (const ExampleId example : chosen) {
    const auto copy = [&](const auto& from, auto& to) {
      const std::int64_t count = std::ssize(from) / size();
      to.insert(to.end(), from.begin() + (example * count), from.begin() + ((example + 1) * count));
    };
    copy(pixels, some.pixels);
    if (!are_views) {
      copy(numbers, some.numbers);
      copy(remainders, some.remainders);
    }
    copy(labels, some.labels);
    // The further sets that follow the training examples have no users.
    if (example < std::ssize(users)) some.users.push_back(users[example]);
    if (!windows.have_targets) copy(targets, some.targets);
    some.rows.push_back(row_of(example));
  }
  return some;
}

std::vector<RawExamples*> RawData::other_splits() {
  std::vector<RawExamples*> splits{&test, &validation};
  for (auto& [name, examples] : further) splits.push_back(&examples);
  return splits;
}

int RawData::label(double number, const std::string& source) {
  if (number != std::floor(number) || std::abs(number) > 1e15)
    throw InputError(
        {source},
        text("the label {} is not a whole number; to predict numbers, set task to regression",
             number));
  return labels.index_of(std::to_string(static_cast<std::int64_t>(number)));
}

void RawData::expect_targets(std::int64_t count, const Location& where) {
  if (count == 0) throw InputError(where, "it has no target");
  if (targets_each > 0 && count != targets_each)
    throw InputError(where, text("it has {} targets, after examples with {}", count, targets_each));
  targets_each = static_cast<int>(count);
}

Parameter test_share_parameter() {
  return {"test_share", Type::kNumber, "0.2",
          "If there are no test examples, this share is set aside, the same for every seed.",
          kProperShare};
}

Schema own_path_parameters() {
  return {{"path", Type::kPath, kRequired, "Give the file, or a folder or archive of them."},
          {"test_path", Type::kPath, kUnset, "The same for test examples."},
          split_words_parameter(),
          test_share_parameter()};
}

Schema own_file_parameters() {
  return own_path_parameters() + Schema{{"shape", Type::kStructure, kUnset,
                                         "[channels, height, width], to read flat rows as images."},
                                        signed_labels_parameter()};
}

Dataset read_own_files(const Settings& settings, const ExampleReader& read) {
  RawData raw;
  Bundle train(settings.text("path"));
  if (settings.has("test_path")) train.leave_out(settings.text("test_path"));
  read(train, settings, raw, raw.train);
  if (!settings.has("test_path")) return assemble(std::move(raw), settings, {&train}, read);
  if (!raw.test.labels.empty())
    settings.fail("test_path", "is given, but data.path already has test examples");
  if (std::error_code ignored;
      std::filesystem::equivalent(settings.text("path"), settings.text("test_path"), ignored))
    log_warning("data.test_path is data.path, so models are scored on what they were trained on");
  Bundle test(settings.text("test_path"));
  read(test, settings, raw, raw.test);
  if (raw.test.labels.empty()) settings.fail("test_path", "holds no examples");
  return assemble(std::move(raw), settings, {&train, &test}, read);
}

Dataset assemble(RawData raw, const Settings& settings, const std::vector<const Bundle*>& sources,
                 const ExampleReader& read) {
  const std::string& source = sources.front()->source();
  if (raw.train.labels.empty() || raw.train.shape.numbers() == 0)
    throw InputError({source}, "it holds no examples");
  std::vector<std::pair<std::string, std::string>> hashes;
  for (const Bundle* bundle : sources)
    std::ranges::copy(bundle->hashes(), std::back_inserter(hashes));
  for (const auto& [name, path] : paths_of_further_sets(settings)) {
    Bundle bundle(path);
    read_further_set(name, bundle, read ? read : read_npz_arrays, settings, raw);
    std::ranges::copy(bundle.hashes(), std::back_inserter(hashes));
  }
  const bool has_classes = raw.has_class_labels();
  settle_unlabelled(raw, settings, source);
  const GivenSets given = place_given_sets(raw, settings, source);
  if (!has_classes) require_targets_of_one_kind(raw, source);
  Dataset data{.task = has_classes ? TaskKind::kClassification : task_in(settings)};
  if (settings.has("vocabulary") && data.task != TaskKind::kNextToken)
    settings.fail("vocabulary", "is for the task next-token");
  if (settings.has("characters") && raw.description.tokens != "characters")
    settings.fail("characters", "is for text whose tokens are characters");
  std::vector<Label> labels = settle_labels(raw, data, source);
  data.has_shifted_labels = data.task == TaskKind::kNextToken && shift_labels(raw);
  leave_out_padding(raw, settings, source);
  if (data.task == TaskKind::kNextToken || !raw.description.tokens.empty())
    check_windows_of_tokens(raw, settings, source);
  if (raw.is_table && !settings.has("features") && !settings.has("shape"))
    refuse_identifiers(raw, source);
  settle_test(raw, given, settings);
  require_both_splits(raw, source);

  encode_features(raw, labels, given, settings, source, data);
  labels = classes_among_targets(raw, data).value_or(labels);
  data.shape = reshaped(raw.train.shape, settings);
  data.targets_each = raw.targets_each;
  raw.description.train_files = raw.train.files;
  raw.description.test = {raw.test.files, raw.test.rows_in_files(), raw.test.rows};
  data.description = std::make_shared<const DataDescription>(std::move(raw.description));
  data.is_table = raw.is_table && !settings.has("shape");
  data.overlap = raw.overlap;
  data.train_rows = std::move(raw.train.rows);
  data.rows_in_files = raw.train.rows_read;
  const std::vector<int> users = number_users(raw);
  const std::map<std::string, int> named = raw.users.by_name(users);
  data.users.resize(named.size());
  for (const auto& [name, id] : named) data.users[id] = name;
  data.train = to_split(std::move(raw.train), labels, users, data.classes);
  data.test = to_split(std::move(raw.test), labels, users, data.classes);
  data.columns = std::move(raw.named_inputs);
  measure_lengths(data);
  for (const auto& [name, hash] : hashes) {
    data.inputs[name] = hash;
    data.digest += hash;
  }
  return data;
}

}  // namespace starling

#include "models/data/raw_examples.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "models/data/identifiers.h"
#include "sim/log.h"
#include "sim/random.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

constexpr int kMostClasses = 10'000;

/// Whole numbers from 0 or 1 with few gaps are kept, so that labels mean what they do in the file.
std::vector<Label> number_labels(const RawData& raw, const std::string& source) {
  const int distinct = raw.labels.size();
  if (distinct < 2 || distinct > kMostClasses)
    throw InputError({source}, text("it has {} different labels, but must have from 2 to {}",
                                    distinct, kMostClasses));
  std::vector<Label> ids = raw.labels.assign_ids(raw.classes.value_or(std::max(2 * distinct, 10)));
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

RawExamples select_examples(const RawExamples& all, const ExampleIds& chosen) {
  RawExamples some{.shape = all.shape, .rows_read = all.rows_read};
  const std::int64_t width = all.shape.numbers();
  for (const ExampleId example : chosen) {
    const auto copy = [&](const auto& from, auto& to, std::int64_t count) {
      if (!from.empty())
        to.insert(to.end(), from.begin() + (example * count),
                  from.begin() + ((example + 1) * count));
    };
    copy(all.pixels, some.pixels, width);
    copy(all.numbers, some.numbers, width);
    copy(all.labels, some.labels, 1);
    copy(all.users, some.users, 1);
    copy(all.rows, some.rows, 1);
  }
  return some;
}

/// From each user, or else from each label. The draw is the same for every seed.
void split_off_test(RawData& raw, double share) {
  if (raw.train.rows.empty()) {
    raw.train.rows_read = std::ssize(raw.train.labels);
    raw.train.rows.resize(raw.train.rows_read);
    std::iota(raw.train.rows.begin(), raw.train.rows.end(), 0);
  }
  const bool by_user = !raw.train.users.empty();
  std::map<int, ExampleIds> strata;
  for (ExampleId example = 0; example < std::ssize(raw.train.labels); ++example) {
    const int label = raw.overlap ? 0 : raw.train.labels[example];
    strata[by_user ? raw.train.users[example] : label].push_back(example);
  }
  ExampleIds train;
  ExampleIds test;
  for (auto& [stratum, examples] : strata) {
    if (!raw.overlap) Random(random_key(0, "test split", stratum)).shuffle(examples);
    const std::int64_t tested = std::min<std::int64_t>(
        std::llround(share * static_cast<double>(examples.size())), std::ssize(examples) - 1);
    const std::int64_t gap = tested > 0 ? raw.overlap.value_or(0) : 0;
    train.insert(train.end(), examples.begin(),
                 examples.begin() + std::max<std::int64_t>(std::ssize(examples) - tested - gap, 0));
    test.insert(test.end(), examples.end() - tested, examples.end());
  }
  std::ranges::sort(train);
  std::ranges::sort(test);
  raw.test = select_examples(raw.train, test);
  raw.train = select_examples(raw.train, train);
}

/// LEAF can split by user. Those that have only test examples get no id, and so no device.
std::vector<int> number_users(const RawData& raw) {
  std::vector<bool> only_tests(raw.users.size());
  for (const int user : raw.test.users) only_tests[user] = true;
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
  const auto owner = std::make_shared<const RawExamples>(std::move(raw));
  Split split{.pixels = owner->pixels, .numbers = owner->numbers, .storage = owner};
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

}  // namespace

int RawData::label(double number, const std::string& source) {
  if (number != std::floor(number) || std::abs(number) > 1e15)
    throw InputError({source},
                     text("the label {} is not a whole number; Starling only classifies", number));
  return labels.index_of(std::to_string(static_cast<std::int64_t>(number)));
}

Schema own_file_parameters() {
  using enum Type;
  return {{"path", kPath, kRequired, "Give the file, or a folder or archive of them."},
          {"test_path", kPath, kUnset, "The same for test examples."},
          {"test_share",
           kNumber,
           "0.2",
           "If there are no test examples, this share is set aside, the same for every seed.",
           {.max = 1, .open_min = true, .open_max = true}},
          {"shape", kStructure, kUnset, "[channels, height, width], to read flat rows as images."}};
}

Dataset read_own_files(const Settings& settings, const ExampleReader& read) {
  RawData raw;
  Bundle train(settings.text("path"));
  read(train, settings, raw, raw.train);
  if (!settings.has("test_path")) return assemble(std::move(raw), settings, {&train});
  if (!raw.test.labels.empty())
    settings.fail("test_path", "is given, but data.path already has test examples");
  Bundle test(settings.text("test_path"));
  read(test, settings, raw, raw.test);
  if (raw.test.labels.empty()) settings.fail("test_path", "holds no examples");
  return assemble(std::move(raw), settings, {&train, &test});
}

Dataset assemble(RawData raw, const Settings& settings, const std::vector<const Bundle*>& sources) {
  const std::string& source = sources.front()->source();
  if (raw.train.labels.empty() || raw.train.shape.numbers() == 0)
    throw InputError({source}, "it holds no examples");
  const std::vector<Label> labels = number_labels(raw, source);
  if (raw.is_table && !settings.has("features") && !settings.has("shape"))
    warn_of_identifiers(raw, source);
  if (raw.test.labels.empty())
    split_off_test(raw, settings.has("test_share") ? settings.number("test_share") : 0);
  if (raw.test.labels.empty() || raw.train.labels.empty())
    throw InputError({source}, "it has too few examples to give both training and test ones");
  if (raw.test.shape != raw.train.shape || raw.test.pixels.empty() != raw.train.pixels.empty())
    throw InputError({source}, "its training and test examples differ in shape or type");

  Dataset data{.shape = reshaped(raw.train.shape, settings),
               .classes = raw.classes.value_or(std::ranges::max(labels) + 1)};
  data.is_table = raw.is_table && !settings.has("shape");
  data.train_rows = std::move(raw.train.rows);
  data.rows_in_files = raw.train.rows_read;
  const std::vector<int> users = number_users(raw);
  const std::map<std::string, int> named = raw.users.by_name(users);
  data.users.resize(named.size());
  for (const auto& [name, id] : named) data.users[id] = name;
  data.train = to_split(std::move(raw.train), labels, users, data.classes);
  data.test = to_split(std::move(raw.test), labels, users, data.classes);
  for (const Bundle* bundle : sources) {
    for (const auto& [name, hash] : bundle->hashes()) {
      data.inputs[name] = hash;
      data.digest += hash;
    }
  }
  return data;
}

}  // namespace starling

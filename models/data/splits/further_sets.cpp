#include "models/data/splits/further_sets.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <numeric>

#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

const std::vector<const char*> kKeysWithAShare{kValidationSet, kPublicSet, kServerSet};

bool is_a_path(const Node& given) {
  const auto is_letter = [](unsigned char each) { return std::isalpha(each) != 0 || each == '/'; };
  return !parse_number(given.text) && std::ranges::any_of(given.text, is_letter);
}

Node checked_path(const Node& given, const std::string& key, const char* wanted) {
  Node path = checked({.type = Type::kPath}, given, key);
  if (std::error_code ignored; !std::filesystem::exists(path.text, ignored))
    throw InputError(given.where,
                     text("{} must be {}, but there is no file {}", key, wanted, quote(path.text)));
  return path;
}

void append_set(RawExamples& given, const std::string& name, RawExamples& train,
                const std::string& source) {
  if (given.shape != train.shape || given.pixels.empty() != train.pixels.empty())
    throw InputError({source},
                     text("its training examples and those of {} differ in shape or type", name));
  const std::int64_t first_row = train.rows_in_files();
  if (train.rows.empty()) {
    train.rows.resize(train.size());
    std::iota(train.rows.begin(), train.rows.end(), 0);
  }
  for (ExampleId example = 0; example < given.size(); ++example)
    train.rows.push_back(first_row + given.row_of(example));
  train.rows_read = first_row + given.rows_in_files();
  for (const SourceFile& file : given.files)
    train.files.push_back({file.path, first_row + file.first_row});
  const auto append = [&](auto member) {
    (train.*member).reserve((train.*member).size() + (given.*member).size());
    (train.*member).insert((train.*member).end(), (given.*member).begin(), (given.*member).end());
  };
  for (const std::int64_t start : given.windows.starts)
    train.windows.starts.push_back(std::ssize(train.numbers) + start);
  if (!train.remainders.empty() || !given.remainders.empty()) {
    for (RawExamples* split : {&train, &given}) split->remainders.resize(split->numbers.size());
  }
  append(&RawExamples::remainders);
  append(&RawExamples::pixels);
  append(&RawExamples::numbers);
  append(&RawExamples::labels);
  append(&RawExamples::targets);
  append(&RawExamples::label_lists);
}

}  // namespace

Schema further_set_parameters() {
  return {
      {kValidationSet, Type::kStructure, "0",
       "This share of each label's training examples is held out, the same for every seed, and "
       "scored in val_accuracy. Of windows it is the end of each recording. Or give a path."},
      {kPublicSet, Type::kStructure, kUnset,
       "Examples that every device and server may use: such a share, or a path."},
      {kServerSet, Type::kStructure, kUnset, "The server's own examples: such a share, or a path."},
      {"tests", Type::kStructure, kUnset,
       "A map from names to the paths of further test sets, each scored in NAME_accuracy."}};
}

void resolve_further_sets(Settings& settings) {
  for (const char* key : kKeysWithAShare) {
    if (!settings.has(key)) continue;
    const Node& given = settings.node(key);
    settings.resolve(
        key, is_a_path(given)
                 ? checked_path(given, settings.path(key), "a share, such as 0.1, or a path")
                 : checked({.type = Type::kNumber, .range = kBelowOne}, given, settings.path(key)));
  }
  if (!settings.has("tests")) return;
  if (!settings.node("tests").is_map()) settings.fail("tests", "must be a map from names to paths");
  Node tests = Node::map();
  tests.where = settings.node("tests").where;
  for (const Node& given : settings.node("tests").items)
    tests.set(given.key, checked_path(given, settings.path("tests") + "." + given.key, "a path"));
  settings.resolve("tests", std::move(tests));
}

double share_in(const Settings& settings, const char* key) {
  if (!settings.has(key) || is_a_path(settings.node(key))) return 0;
  return read_number({.type = Type::kNumber, .range = kBelowOne}, settings.node(key),
                     settings.path(key));
}

std::map<std::string, std::string> paths_of_further_sets(const Settings& settings) {
  std::map<std::string, std::string> paths;
  for (const char* key : kKeysWithAShare) {
    if (settings.has(key) && is_a_path(settings.node(key))) paths[key] = settings.text(key);
  }
  if (!settings.has("tests")) return paths;
  for (const Node& given : settings.node("tests").items)
    paths[std::string(kTestSetPrefix) + given.key] = given.text;
  return paths;
}

void read_further_set(const std::string& name, Bundle& bundle, const ExampleReader& read,
                      const Settings& settings, RawData& raw) {
  // Readers tell by its address that a split is for tests, and then take all the files for it.
  RawExamples test = std::exchange(raw.test, {});
  const bool is_table = raw.is_table;
  read(bundle, settings, raw, raw.test);
  raw.is_table = is_table;
  raw.further[name] = std::exchange(raw.test, std::move(test));
  if (raw.further[name].size() == 0) throw InputError({bundle.source()}, "it holds no examples");
}

GivenSets place_given_sets(RawData& raw, const Settings& settings, const std::string& source) {
  GivenSets sets;
  const auto place = [&](const std::string& name, RawExamples& given) {
    append_set(given, "data." + name, raw.train, source);
    sets.emplace_back(name, given.size());
    given = {.users = std::move(given.users)};
  };
  if (raw.validation.size() > 0) {
    if (raw.test.size() == 0) {
      raw.test = std::exchange(raw.validation, {});
    } else if (share_in(settings, kValidationSet) > 0 || raw.further.contains(kValidationSet)) {
      log_warning(source +
                  ": its validation examples are left out, since data.validation is given");
    } else {
      place(kValidationSet, raw.validation);
    }
  }
  for (auto& [name, given] : raw.further) place(name, given);
  return sets;
}

}  // namespace starling

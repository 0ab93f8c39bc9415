#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include "models/data/formats/array_features.h"
#include "models/data/formats/folders/file_roles.h"
#include "models/data/formats/npy.h"
#include "models/data/formats/readers.h"
#include "models/data/splits/set_aside.h"
#include "models/data/tables/columns.h"
#include "models/data/task_setting.h"
#include "models/data/tokens.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The member called by one of `words`, with `part` (such as "train") before or after it.
std::optional<std::string> find_array(const Bundle& bundle, const std::vector<std::string>& words,
                                      const std::string& part) {
  const std::size_t folder = bundle.common_folder().size();
  const std::vector<std::string> names = bundle.names();
  for (const std::string& word : words) {
    for (const std::string& name : names) {
      const auto is = [&](const std::string& wanted) {
        return slug(name) == slug(wanted + " npy") ||
               slug(name.substr(folder)) == slug(wanted + " npy");
      };
      if (is(word + " " + part) || is(part + " " + word)) return name;
    }
  }
  return std::nullopt;
}

/// There are none unless `features` lists some.
std::vector<std::string> names_of_features(const Settings& settings) {
  if (!settings.has("features") || settings.is("features", "all")) return {};
  std::vector<std::string> names;
  for (const Node& item : settings.node("features").items)
    names.push_back(checked({.type = Type::kText}, item, settings.path("features")).text);
  if (names.empty() || !settings.node("features").is_list() ||
      std::set(names.begin(), names.end()).size() < names.size())
    settings.fail("features", "must be all, or a list of different names of arrays");
  for (const char* key : {"x", "shape", "channels"}) {
    if (settings.has(key))
      settings.fail(key, "is for one array of features, but data.features names its own");
  }
  return names;
}

std::vector<int> read_names(const NpyArray& array, std::int64_t examples, DeviceNames& names) {
  if (array.shape()[0] != examples || std::ranges::count_if(array.shape(), [](std::int64_t side) {
                                        return side > 1;
                                      }) > (examples > 1 ? 1 : 0)) {
    throw InputError(
        {array.source()},
        text("it must have one value for each of the {} examples; "
             "for one-hot labels, save y.argmax(1); for several labels or numbers, set task",
             examples));
  }
  std::vector<int> indices;
  for (std::int64_t i = 0; i < examples; ++i) {
    if (array.holds_text() ? means_missing(array.string(i)) : std::isnan(array.number(i))) {
      throw InputError({array.source()},
                       text("example {} has {}, which stands for a missing value", i,
                            quote(array.holds_text() ? array.string(i) : "NaN")));
    }
    if (!array.holds_text() &&
        !(std::abs(array.number(i)) < 1e15 && array.number(i) == std::floor(array.number(i))))
      throw InputError({array.source()}, text("example {} has {}, which is not a whole number; to "
                                              "predict numbers, set task to regression",
                                              i, array.number(i)));
    indices.push_back(names.index_of(
        array.holds_text() ? composed_form(array.string(i))
                           : std::to_string(static_cast<std::int64_t>(array.number(i)))));
  }
  return indices;
}

void read_npz_targets(const NpyArray& y, std::int64_t examples, TaskKind task, RawData& data,
                      RawExamples& into) {
  if (y.holds_text())
    throw InputError({y.source()},
                     text("it holds text, but the task {} needs numbers", name_of(task)));
  if (y.shape().size() > 2 || y.shape()[0] != examples)
    throw InputError({y.source()},
                     text("its shape must be ({0},) or ({0}, k), as x has {0} examples", examples));
  const std::int64_t each = y.shape().size() == 2 ? y.shape()[1] : 1;
  data.expect_targets(each, {y.source()});
  const bool is_binary = task == TaskKind::kMultiLabel;
  for (std::int64_t example = 0; example < examples; ++example) {
    for (std::int64_t column = 0; column < each; ++column) {
      const double number =
          y.number((example * y.strides().front()) + (column * y.strides().back()));
      if (is_binary ? number != 0 && number != 1
                    : !(std::abs(number) <= std::numeric_limits<float>::max())) {
        throw InputError({y.source()},
                         text("example {}, column {} holds {}, but must be {}", example, column,
                              number, is_binary ? "0 or 1" : "a finite number"));
      }
      into.targets.push_back(static_cast<float>(number));
    }
  }
  into.labels.resize(into.size() + examples);
}

/// `user` has all the examples, unless an array says whose they are.
bool read_npz_part(Bundle& bundle, const Settings& settings, const std::string& part,
                   const std::optional<std::string>& user, RawData& data, RawExamples& into) {
  const auto find = [&](const char* key, const std::vector<std::string>& usual) {
    return find_array(bundle, settings.has(key) ? std::vector{settings.text(key)} : usual, part);
  };
  const auto load = [&](const std::string& name) {
    return NpyArray(bundle.map(name), bundle.place_of(name));
  };
  const std::vector<std::string> names = names_of_features(settings);
  const auto x =
      find("x", names.empty() ? std::vector<std::string>{"x", "images", "data", "features"}
                              : std::vector{names.front()});
  const auto y = find("y", {"y", "labels", "label", "targets", "target"});
  std::vector<std::string> words_for_users{"users", "user", "devices", "device"};
  for (const std::string& name : names) std::erase(words_for_users, name);
  const auto users = find("users", words_for_users);
  if (!x && !y) return false;
  if (!x || !y || (settings.has("users") && !users))
    throw InputError({bundle.source()}, text("beside {} an array is missing; it has {}",
                                             x ? *x : *y, joined(bundle.names())));
  const NpyArray features = load(*x);
  if (features.shape()[0] == 0) return true;
  std::vector<std::pair<std::string, NpyArray>> named;
  for (const std::string& name : names) {
    const auto member = find_array(bundle, {name}, part);
    if (!member)
      throw InputError({bundle.source()}, text("beside {} it has no array {}; it has {}", *x,
                                               quote(name), joined(bundle.names())));
    named.emplace_back(name, member == x ? features : load(*member));
  }
  names.empty() ? read_features(features, settings, into) : read_named_features(named, data, into);
  data.is_table = names.empty() && features.shape().size() == 2;
  into.begin_file(features.source());
  const NpyArray labels = load(*y);
  const TaskKind task = task_in(settings);
  if (task == TaskKind::kClassification || (task == TaskKind::kCustom && labels.holds_text())) {
    std::ranges::copy(read_names(labels, features.shape()[0], data.labels),
                      std::back_inserter(into.labels));
  } else {
    read_npz_targets(labels, features.shape()[0], task, data, into);
  }
  if (users) {
    std::ranges::copy(read_names(load(*users), features.shape()[0], data.users),
                      std::back_inserter(into.users));
  } else if (user) {
    into.users.insert(into.users.end(), features.shape()[0],
                      data.users.index_of(composed_form(*user)));
  }
  if (!into.users.empty() && std::ssize(into.users) != into.size())
    throw InputError({bundle.source()}, "only some of the files have an array of users");
  return true;
}

/// Reads one set of arrays, which may have several splits. False if it has none for `into`.
bool read_npz_set(Bundle& bundle, const Settings& settings, const std::optional<std::string>& user,
                  RawData& data, RawExamples& into) {
  const auto read = [&](const std::vector<std::string>& parts, RawExamples& split) {
    return std::ranges::any_of(parts, [&](const std::string& part) {
      return read_npz_part(bundle, settings, part, user, data, split);
    });
  };
  const std::vector<std::string> validation{"validation", "valid", "val", "dev"};
  if (&into == &data.test) return read({"test", ""}, into);
  if (&into == &data.validation) return read(validation, into) || read({""}, into);
  if (!read({"train", ""}, into)) return false;
  read({"test"}, data.test);
  read(validation, data.validation);
  return true;
}

[[noreturn]] void refuse_unknown_arrays(const Bundle& bundle) {
  throw InputError({bundle.source()},
                   "found no arrays x and y, or x_train and y_train. Save them with numpy.savez, "
                   "or name them in data.x and data.y. It has: " +
                       joined(bundle.names()));
}

/// Each .npz file is a set, and so are the .npy files of each folder, under a name like a file's.
std::map<std::string, FileReaders> sets_of_arrays(Bundle& bundle) {
  std::map<std::string, FileReaders> sets;
  const std::size_t shared = bundle.common_folder().size();
  for (const std::string& name : bundle.matching({".npz"})) sets[name] = {};
  for (const std::string& name : bundle.matching({".npy"})) {
    const std::size_t slash = name.rfind('/');
    if (slash == std::string::npos || slash < shared) continue;
    sets[name.substr(0, slash) + ".npy"][name.substr(slash + 1)] = {
        .read = [&bundle, name] { return bundle.read(name); },
        .map = [&bundle, name] { return bundle.map(name); }};
  }
  return sets;
}

}  // namespace

void read_npz_arrays(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  if (read_npz_set(bundle, settings, std::nullopt, data, into)) {
    if (settings.has("layout") && &into == &data.train)
      settings.fail("layout", "is for a folder with a file or a folder for each user");
    return;
  }
  const std::map<std::string, FileReaders> sets = sets_of_arrays(bundle);
  if (sets.empty()) refuse_unknown_arrays(bundle);
  std::vector<std::string> names;
  for (const auto& [name, arrays] : sets) names.push_back(name);
  for (const auto& [name, split, user] :
       files_by_split(bundle, names, LoneTrain::kIsAName, settings, data, into)) {
    const FileReaders& arrays = sets.at(name);
    Bundle set = arrays.empty() ? Bundle(bundle.read(name), bundle.place_of(name))
                                : Bundle(arrays, bundle.place_of(name.substr(0, name.rfind('.'))));
    if (!read_npz_set(set, settings, user, data, *split)) refuse_unknown_arrays(set);
  }
  bundle.merge_hashes();
}

void add_npz(DatasetRegistry& registry) {
  using enum Type;
  registry.add({"npz",
                "NumPy arrays x and y, or x_train, y_train, x_test and y_test; and, if there is "
                "one, users. Images of uint8 are divided by 255. Unless the task is "
                "classification, y may have a row of targets for each example. In a folder, each "
                ".npz file, or each folder of .npy files, is a user's.",
                "",
                own_file_parameters() + token_id_parameters() +
                    Schema{{"x", kText, kUnset, "Another name for x."},
                           {"y", kText, kUnset, "Another name for y."},
                           {"users", kText, kUnset, "Another name for users."},
                           {"features", kStructure, kUnset,
                            "A list of arrays that a module takes by name, such as [input_ids, "
                            "attention_mask]. Or all, which keeps even a feature that looks like a "
                            "row number."},
                           layout_parameter(),
                           {"channels", kChoice, kUnset,
                            "Where 4-axis images have theirs, if the shape does not show it.",
                            kNoRange, one_of("first", "last")}}},
               [](const Settings& settings) { return read_own_files(settings, read_npz_arrays); });
}

}  // namespace starling

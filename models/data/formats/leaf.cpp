#include <nlohmann/json.hpp>
#include <set>
#include "models/data/formats/folders/file_roles.h"
#include "models/data/formats/readers.h"
#include "models/data/tables/columns.h"
#include "models/data/task_setting.h"
#include "models/data/tokens.h"
#include "sim/base/log.h"
#include "sim/io/decoding.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using LeafJson = nlohmann::json;

void add_leaf_numbers(const LeafJson& value, int depth, auto& numbers, const std::string& source) {
  if (value.is_array() && depth < 4) {
    for (const LeafJson& item : value) add_leaf_numbers(item, depth + 1, numbers, source);
    return;
  }
  if (!value.is_number() || std::abs(value.get<double>()) > std::numeric_limits<float>::max()) {
    throw InputError(
        {source},
        text("it has {} where a number must be. Text is for the task next-token, and image file "
             "names are not supported",
             quote(value.is_structured()
                       ? value.type_name()
                       : value.dump(-1, ' ', false, LeafJson::error_handler_t::replace))));
  }
  numbers.push_back(value.get<float>());
}

int leaf_label(const LeafJson& label, const std::string& place, RawData& data) {
  if (label.is_number()) return data.label(label.get<double>(), place);
  if (label.is_boolean()) return data.label(label.get<bool>() ? 1 : 0, place);
  if (label.is_structured()) throw InputError({place}, "its label must be one number or name");
  const std::string name = label.is_null() ? "null" : label.get<std::string>();
  if (means_missing(name))
    throw InputError({place}, text("it has no label: {} stands for a missing value", quote(name)));
  return data.labels.index_of(composed_form(name));
}

/// In LEAF's Shakespeare, x is a window of text and y is the one character after it.
void add_leaf_text(const std::string& x, const LeafJson& y, const std::string& place, RawData& data,
                   RawExamples& into) {
  const std::vector<float> window = code_points_of(x);
  const std::vector<float> next = code_points_of(y.is_string() ? y.get<std::string>() : "");
  if (window.empty() || next.size() != 1)
    throw InputError({place}, "x must be text, and y the one character that follows it");
  data.description.tokens = "characters";
  data.expect_targets(std::ssize(window), {place});
  into.numbers.insert(into.numbers.end(), window.begin(), window.end());
  into.targets.insert(into.targets.end(), window.begin() + 1, window.end());
  into.targets.push_back(next.front());
  into.labels.push_back(0);
}

void add_leaf_example(const LeafJson& x, const LeafJson& y, TaskKind task, const std::string& place,
                      RawData& data, RawExamples& into) {
  using enum TaskKind;
  if (x.is_string() && (task == kNextToken || task == kCustom)) {
    add_leaf_text(x.get<std::string>(), y, place, data, into);
    return;
  }
  add_leaf_numbers(x, 0, into.numbers, place);
  if (task == kClassification || (task == kCustom && y.is_string())) {
    into.labels.push_back(leaf_label(y, place, data));
    return;
  }
  std::vector<float> targets;
  add_leaf_numbers(y, 0, targets, place);
  if (task == kMultiLabel &&
      !std::ranges::all_of(targets, [](float on) { return on == 0 || on == 1; }))
    throw InputError({place}, "its y must have 0 or 1 for each label");
  data.expect_targets(std::ssize(targets), {place});
  into.targets.insert(into.targets.end(), targets.begin(), targets.end());
  into.labels.push_back(0);
}

void add_leaf_user(const LeafJson& examples, const std::string& name, const std::string& source,
                   TaskKind task, RawData& data, RawExamples& into) {
  const LeafJson& x = examples.at("x");
  const LeafJson& y = examples.at("y");
  if (!x.is_array() || !y.is_array() || x.size() != y.size())
    throw InputError({source}, text("user {} has {} x, but {} y", quote(name), x.size(), y.size()));
  if (is_lost_name(name))
    throw InputError({source}, text("the user {} stands for a missing value", quote(name)));
  const int user = data.users.index_of(composed_form(name));
  const std::string place = text("{}: user {}, example ", source, quote(name));
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t before = into.numbers.size();
    add_leaf_example(x[i], y[i], task, place + std::to_string(i), data, into);
    const auto features = static_cast<int>(into.numbers.size() - before);
    const bool is_image = features == 28 * 28 && task != TaskKind::kNextToken && !x[i].is_string();
    if (into.size() == 1) into.shape = is_image ? Shape{1, 28, 28} : Shape{features};
    if (features != into.shape.numbers())
      throw InputError({source}, text("user {} has an example of {} numbers, after others of {}",
                                      quote(name), features, into.shape.numbers()));
    into.users.push_back(user);
  }
}

void read_leaf_file(const std::string& content, const std::string& source, TaskKind task,
                    RawData& data, RawExamples& into) {
  into.begin_file(source);
  try {
    const LeafJson file = LeafJson::parse(content);
    const LeafJson& users = file.at("users");
    std::set<std::string> listed;
    for (std::size_t i = 0; i < users.size(); ++i) {
      const auto name =
          users.at(i).is_number_integer() ? users[i].dump() : users[i].get<std::string>();
      if (!listed.insert(name).second)
        throw InputError({source}, text("users lists {} twice", quote(name)));
      const LeafJson& examples = file.at("user_data").at(name);
      add_leaf_user(examples, name, source, task, data, into);
      if (file.contains("num_samples") &&
          file["num_samples"].at(i).get<double>() != static_cast<double>(examples["y"].size())) {
        throw InputError({source},
                         text("num_samples gives user {} {} examples, but it has {}", quote(name),
                              file["num_samples"][i].get<double>(), examples["y"].size()));
      }
    }
    if (const std::size_t all = file.at("user_data").size(); all > listed.size()) {
      log_warning(text("{}: {} of the {} users in user_data are left out, since users lacks them",
                       source, all - listed.size(), all));
    }
  } catch (const LeafJson::exception& error) {
    throw InputError({source}, text("this is not LEAF's JSON, with users and user_data: {}",
                                    std::string_view(error.what()).substr(0, 200)));
  }
}

}  // namespace

void read_leaf_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  const std::vector<std::string> files =
      bundle.names() == std::vector<std::string>{""} ? bundle.names() : bundle.matching({".json"});
  const std::size_t folder = bundle.common_folder().size();
  // Beside train/ and test/, LEAF's scripts leave the same examples in all_data/ and others.
  const std::vector<SplitFile> sorted =
      files_by_split(bundle, files, LoneTrain::kIsASplit, settings, data, into);
  const bool is_all_training =
      std::ranges::count(sorted, &data.train, &SplitFile::split) == std::ssize(files);
  for (const SplitFile& file : sorted) {
    const std::string place = bundle.place_of(file.name);
    if (is_all_training && files.size() > 1 &&
        lower_case(file.name.substr(folder)).find("test") != std::string::npos) {
      throw InputError({place},
                       "this looks like test data among the training files; put them in folders "
                       "train/ and test/");
    }
    read_leaf_file(decode_text(bundle.read(file.name), place, settings), place, task_in(settings),
                   data, *file.split);
  }
  data.is_table = into.shape.positions() == 1;
}

void add_leaf(DatasetRegistry& registry) {
  registry.add(
      {"leaf",
       "LEAF's JSON, with its users: one file, or a folder with train/ and test/. Rows of 784 "
       "numbers are 28x28 images. For next-token, x may be text and y the character after it.",
       "Caldas et al., LEAF: a benchmark for federated settings, 2018",
       own_file_parameters() + token_id_parameters() +
           Schema{characters_parameter(), all_features_parameter(), encoding_parameter()}},
      [](const Settings& settings) { return read_own_files(settings, read_leaf_files); });
}

}  // namespace starling

#include <nlohmann/json.hpp>
#include "models/data/readers.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

using LeafJson = nlohmann::json;

void add_leaf_numbers(const LeafJson& value, int depth, std::vector<float>& numbers,
                      const std::string& source) {
  if (value.is_array() && depth < 4) {
    for (const LeafJson& item : value) add_leaf_numbers(item, depth + 1, numbers, source);
    return;
  }
  if (!value.is_number() || std::abs(value.get<double>()) > std::numeric_limits<float>::max()) {
    throw InputError(
        {source},
        "x must hold numbers. LEAF's sets of text, or of image file names, are not supported");
  }
  numbers.push_back(value.get<float>());
}

void add_leaf_user(const LeafJson& examples, const std::string& name, const std::string& source,
                   RawData& data, RawExamples& into) {
  const LeafJson& x = examples.at("x");
  const LeafJson& y = examples.at("y");
  if (!x.is_array() || !y.is_array() || x.size() != y.size())
    throw InputError({source}, text("user {} has {} x, but {} y", quote(name), x.size(), y.size()));
  const int user = data.users.index_of(name);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t before = into.numbers.size();
    add_leaf_numbers(x[i], 0, into.numbers, source);
    const auto features = static_cast<int>(into.numbers.size() - before);
    if (into.labels.empty()) into.shape = features == 28 * 28 ? Shape{1, 28, 28} : Shape{features};
    if (features != into.shape.numbers())
      throw InputError({source}, text("user {} has an example of {} numbers, after others of {}",
                                      quote(name), features, into.shape.numbers()));
    into.labels.push_back(y[i].is_string() ? data.labels.index_of(y[i].get<std::string>())
                                           : data.label(y[i].get<double>(), source));
    into.users.push_back(user);
  }
}

void read_leaf_file(const std::string& content, const std::string& source, RawData& data,
                    RawExamples& into) {
  try {
    const LeafJson file = LeafJson::parse(content);
    const LeafJson& users = file.at("users");
    for (std::size_t i = 0; i < users.size(); ++i) {
      const auto name =
          users.at(i).is_number_integer() ? users[i].dump() : users[i].get<std::string>();
      const LeafJson& examples = file.at("user_data").at(name);
      add_leaf_user(examples, name, source, data, into);
      if (file.contains("num_samples") &&
          file["num_samples"].at(i).get<double>() != static_cast<double>(examples["y"].size())) {
        throw InputError({source},
                         text("num_samples gives user {} {} examples, but it has {}", quote(name),
                              file["num_samples"][i].get<double>(), examples["y"].size()));
      }
    }
  } catch (const LeafJson::exception& error) {
    throw InputError({source}, text("this is not LEAF's JSON, with users and user_data: {}",
                                    std::string_view(error.what()).substr(0, 200)));
  }
}

}  // namespace

void read_leaf_files(Bundle& bundle, const Settings& /*settings*/, RawData& data,
                     RawExamples& into) {
  std::vector<std::string> files =
      bundle.names() == std::vector<std::string>{""} ? bundle.names() : bundle.matching({".json"});
  const auto is_in = [](const std::string& name, const std::string& folder) {
    return ("/" + name).find("/" + folder + "/") != std::string::npos;
  };
  // Beside train/ and test/, LEAF's scripts leave the same examples in all_data/ and others.
  const bool is_split =
      std::ranges::any_of(files, [&](const std::string& name) { return is_in(name, "train"); });
  for (const std::string& name : files) {
    if (is_split && !is_in(name, "train") && !is_in(name, "test")) continue;
    if (!is_split && files.size() > 1 && &into == &data.train &&
        name.find("test") != std::string::npos) {
      throw InputError({bundle.place_of(name)},
                       "this looks like test data among the training files; put them in folders "
                       "train/ and test/");
    }
    read_leaf_file(decode_text(bundle.read(name), bundle.place_of(name)), bundle.place_of(name),
                   data, is_split && is_in(name, "test") ? data.test : into);
  }
  data.is_table = into.shape.positions() == 1;
}

void add_leaf(DatasetRegistry& registry) {
  registry.add(
      {"leaf",
       "LEAF's JSON, with its users: one file, or a folder with train/ and test/. Rows of 784 "
       "numbers are 28x28 images.",
       "Caldas et al., LEAF: a benchmark for federated settings, 2018", own_file_parameters()},
      [](const Settings& settings) { return read_own_files(settings, read_leaf_files); });
}

}  // namespace starling

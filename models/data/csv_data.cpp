#include <algorithm>
#include <cmath>
#include "models/data/data_table.h"
#include "models/data/identifiers.h"
#include "models/data/readers.h"
#include "sim/log.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// One file of a table data set.
class TableExamples {
 public:
  TableExamples(std::string_view content, const std::string& source, const Settings& settings,
                RawData& data)
      : settings_(&settings),
        data_(&data),
        table_(content, source, settings.text("label")),
        label_(column(settings.node("label"))),
        user_(settings.has("device") ? std::optional(column(settings.node("device")))
                                     : std::nullopt) {
    choose_features(source);
  }

  /// `own_user` stands in if there is no device column.
  void read(const std::optional<std::string>& own_user, RawExamples& into) {
    const int window = settings_->has("window") ? settings_->count("window") : 1;
    const int stride = settings_->has("stride") ? settings_->count("stride") : window;
    const auto width = static_cast<int>(features_.size());
    into.shape = settings_->has("window") ? Shape{1, window, width} : Shape{width};
    if (settings_->has("window")) data_->overlap = (window - 1) / stride;
    std::map<int, std::vector<float>> streams;
    while (table_.next()) {
      const std::int64_t row = into.rows_read++;
      int user = -1;
      if (user_ || own_user)
        user = data_->users.index_of(composed_form(user_ ? required(*user_, "device") : *own_user));
      std::vector<float>& stream = streams[user];
      for (const std::size_t feature : features_)
        stream.push_back(
            value(feature, std::ssize(stream) < width ? 0 : stream[stream.size() - width]));
      const std::int64_t spare = (std::ssize(stream) / width) - window;
      if (spare < 0 || spare % stride != 0) continue;
      if (static_cast<double>(into.numbers.size()) > 4e9)
        throw InputError(table_.where(), "the examples are past the limit of 4 billion numbers");
      into.numbers.insert(into.numbers.end(), stream.end() - into.shape.numbers(), stream.end());
      into.labels.push_back(label());
      into.rows.push_back(row);
      if (user >= 0) into.users.push_back(user);
      stream.erase(stream.begin(), stream.end() - into.shape.numbers());
    }
  }

 private:
  /// By name, or by number from 1.
  std::size_t column(const Node& given) const {
    const std::int64_t number = parse_integer(given.text).value_or(0);
    if (number >= 1 && number <= std::ssize(table_.header())) return number - 1;
    if (const auto found = table_.find(given.text)) return *found;
    throw InputError(given.where, text("{} has no column {}; {}", table_.where().source,
                                       quote(given.text), suggest(given.text, table_.header())));
  }

  std::vector<std::size_t> columns(const char* key) const {
    const Node& given = settings_->node(key);
    std::vector<std::size_t> found;
    for (const Node& item : given.is_scalar() ? std::vector{given} : given.items) {
      const std::vector<std::string> ends = split(item.text, '-');
      const bool is_range = ends.size() == 2 && parse_integer(ends[0]) && parse_integer(ends[1]) &&
                            !table_.find(item.text);
      const std::size_t last = column(is_range ? Node::scalar(ends[1], item.where) : item);
      for (std::size_t at = is_range ? column(Node::scalar(ends[0], item.where)) : last; at <= last;
           ++at)
        found.push_back(at);
    }
    return found;
  }

  void choose_features(const std::string& source) {
    const std::vector<std::string>& header = table_.header();
    const bool has_header = std::ranges::count(header, "") < std::ssize(header);
    features_ = columns("features");
    for (std::size_t at = 0; !settings_->has("features") && at < header.size(); ++at) {
      if (!has_header || !names_row_numbers(header[at])) features_.push_back(at);
    }
    const std::vector<std::size_t> ignored = columns("ignore");
    std::erase_if(features_, [&](std::size_t at) {
      return at == label_ || at == user_ || std::ranges::count(ignored, at) > 0;
    });
    if (features_.empty()) throw InputError({source}, "it has no column left for features");

    // Later files may have the same columns in another order.
    if (data_->columns.empty()) {
      for (const std::size_t at : features_) data_->columns.push_back(header[at]);
    } else if (features_.size() != data_->columns.size()) {
      throw InputError({source}, text("it has {} feature columns, but the first file has {}",
                                      features_.size(), data_->columns.size()));
    } else if (has_header && !data_->columns.front().empty()) {
      for (std::size_t i = 0; i < features_.size(); ++i) {
        const std::optional<std::size_t> found = table_.find(data_->columns[i]);
        if (!found)
          throw InputError({source},
                           "it lacks the first file's column " + quote(data_->columns[i]));
        features_[i] = *found;
      }
    }
  }

  const std::string& required(std::size_t at, const char* what) const {
    if (means_missing(table_.cell(at))) {
      throw InputError(table_.where(), text("this row has no {}: {} stands for a missing value",
                                            what, quote(table_.cell(at))));
    }
    return table_.cell(at);
  }

  int label() {
    const std::string cell = composed_form(required(label_, "label"));
    const std::optional<long double> number = table_.number(label_);
    if (number)
      return data_->label(static_cast<double>(*number),
                          text("{}:{}", table_.where().source, table_.where().line));
    const auto [known, is_new] = spellings_.emplace(lower_case(cell), cell);
    if (known->second != cell)
      throw InputError(
          table_.where(),
          text("the labels {} and {} differ only in letter case; spell them alike, or apart",
               quote(known->second), quote(cell)));
    return data_->labels.index_of(cell);
  }

  float value(std::size_t at, float previous) {
    const std::optional<long double> number = table_.number(at);
    if (number && std::abs(*number) <= std::numeric_limits<float>::max())
      return static_cast<float>(*number);
    const bool missing = means_missing(table_.cell(at));
    if (missing && !settings_->is("missing", "refuse"))
      return settings_->is("missing", "zero") ? 0 : previous;
    throw InputError(table_.where(),
                     text("column {} {} holds {}, which is not a number; {}", at + 1,
                          quote(table_.header()[at]), quote(table_.cell(at)),
                          missing ? "set data.missing to zero or previous"
                                  : "if it is no feature, list it in data.ignore"));
  }

  const Settings* settings_;
  RawData* data_;
  DataTable table_;
  std::size_t label_;
  std::optional<std::size_t> user_;
  std::vector<std::size_t> features_;
  std::map<std::string, std::string> spellings_;
};

/// The user that each file stands for: its name up to the first dot, unless another file shares
/// that.
std::map<std::string, std::string> users_of_files(const Bundle& bundle) {
  std::map<std::string, std::string> users;
  std::map<std::string, int> uses;
  const std::size_t folder = bundle.common_folder().size();
  for (const std::string& file : bundle.names()) {
    const std::string name = file.substr(folder);
    users[file] = name.substr(0, name.find('.', name.rfind('/') + 1));
    ++uses[users[file]];
  }
  for (auto& [file, user] : users) {
    if (uses[user] > 1) user = file.substr(folder);
  }
  return users;
}

}  // namespace

void read_csv_tables(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  if (settings.has("stride") && !settings.has("window"))
    settings.fail("stride", "needs data.window");
  if (!bundle.matching({"[content_types]"}).empty())
    throw InputError({bundle.source()}, "this is a workbook; save it as CSV");
  data.is_table = true;
  for (const auto& [name, user] : users_of_files(bundle)) {
    const bool is_named_test = ("/" + lower_case(user) + "/").find("/test/") != std::string::npos;
    if (is_named_test && &into == &data.train) {
      log_warning(bundle.place_of(name) +
                  " is read as training data; give test examples apart, in data.test_path");
    }
    const std::string content = decode_text(bundle.read(name), bundle.place_of(name));
    TableExamples(content, bundle.place_of(name), settings, data)
        .read(name.empty() ? std::nullopt : std::optional(user), into);
  }
}

void add_csv_data(DatasetRegistry& registry) {
  using enum Type;
  registry.add(
      {"csv",
       "A table with a row an example, or a stream of rows to cut into windows. Columns are given "
       "by name, or by number from 1. In a folder, each file is a user's unless there is a device "
       "column.",
       "",
       own_file_parameters() +
           Schema{
               {"label", kText, "label", "Its column. A window takes its last row's."},
               {"device", kText, kUnset, "The column that says whose row it is."},
               {"features", kStructure, kUnset,
                "A list of columns and ranges such as 2-114; by default, all the others."},
               {"ignore", kStructure, kUnset, "A list of columns to leave out."},
               {"missing",
                kChoice,
                "refuse",
                "For an empty or NaN feature; previous is that user's last value, or at first 0.",
                {},
                {"refuse", "zero", "previous"}},
               {"window",
                kInteger,
                kUnset,
                "Each example is this many rows of one user.",
                {.min = 1, .max = 1e5}},
               {"stride", kInteger, kUnset,
                "Rows from one window to the next; by default, the window.", kCount}}},
      [](const Settings& settings) { return read_own_files(settings, read_csv_tables); });
}

}  // namespace starling

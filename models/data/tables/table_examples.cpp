#include "models/data/tables/data_table.h"

#include <algorithm>
#include "models/data/formats/folders/folder_names.h"
#include "models/data/formats/images/image_examples.h"
#include "models/data/splits/set_aside.h"
#include "models/data/tables/columns.h"
#include "models/data/task_setting.h"
#include "models/data/tokens.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The rows of one user in one file.
struct Recording {
  std::vector<double> numbers;
  ExampleIds windows;  ///< If they are views of it.
};

/// One file of a table data set.
class TableExamples {
 public:
  TableExamples(ExampleTable& table, std::optional<std::string> own_user, const Settings& settings,
                RawData& data)
      : table_(&table),
        settings_(&settings),
        data_(&data),
        targets_(table, settings, data),
        own_user_(std::move(own_user)) {
    if (!settings.has("device")) return;
    user_ = table.column(settings.node("device"));
    const std::string& name = table.header()[*user_];
    data.description.device_column = name.empty() ? settings.text("device") : name;
  }

  void read(const std::string& source, RawExamples& into) {
    const std::vector<std::size_t> chosen = feature_columns(source);
    const auto is_image = [&](std::size_t at) {
      return table_->type(at).kind == ColumnType::Kind::kImage;
    };
    const auto images = std::ranges::count_if(chosen, is_image);
    if (images == 0) {
      read_numbers(TableFeatures(*table_, chosen, source, *settings_, *data_), into);
      return;
    }
    if (images > 1 || (settings_->has("features") && chosen.size() > 1))
      throw InputError({source}, "an image must be the only feature; name one in data.features");
    for (const char* key : {"window", "categorical", "categories", "fill"}) {
      if (settings_->has(key)) settings_->fail(key, "is not for images");
    }
    if (!settings_->is("missing", "refuse")) settings_->fail("missing", "is not for images");
    const std::size_t image = *std::ranges::find_if(chosen, is_image);
    if (chosen.size() > 1 && data_->train.size() == 0) {
      log_info(
          text("{}: only the images in {} are features", source, table_->name_of_column(image)));
    }
    read_images(image, into);
  }

 private:
  std::vector<std::size_t> feature_columns(const std::string& source) const {
    const std::vector<std::string>& header = table_->header();
    bool has_header = false;
    for (std::size_t at = 0; at < header.size(); ++at)
      has_header = has_header || (!header[at].empty() && !table_->type(at).is_of_folder);
    std::vector<std::size_t> chosen = table_->columns(settings_->node("features"));
    for (std::size_t at = 0; !settings_->has("features") && at < header.size(); ++at) {
      if (table_->type(at).is_of_folder) continue;
      if (!has_header || !names_row_numbers(header[at])) chosen.push_back(at);
    }
    std::vector<bool> is_left_out(header.size());
    for (const std::size_t at : table_->columns(settings_->node("ignore"))) is_left_out[at] = true;
    for (const std::size_t at : targets_.columns()) is_left_out[at] = true;
    std::erase_if(chosen, [&](std::size_t at) { return is_left_out[at] || at == user_; });
    if (chosen.empty()) throw InputError({source}, "it has no column left for features");
    return chosen;
  }

  /// It is -1 if the data has no users.
  int user_of_row() {
    if (!user_ && !own_user_) return -1;
    return data_->users.index_of(
        composed_form(user_ ? table_->required(*user_, "device") : *own_user_));
  }

  void finish_example(std::int64_t row, int user, RawExamples& into) {
    targets_.read_row(into);
    into.rows.push_back(row);
    if (user >= 0) into.users.push_back(user);
  }

  void read_numbers(TableFeatures features, RawExamples& into) {
    for (const char* key : {"size", "channels"}) {
      if (settings_->has(key)) settings_->fail(key, "is for images, and no feature is one");
    }
    const bool has_windows = settings_->has("window");
    const int window = has_windows ? settings_->count("window") : 1;
    const int stride = settings_->has("stride") ? settings_->count("stride") : window;
    if (has_windows) data_->overlap = (window - 1) / stride;
    data_->is_table = true;
    const bool are_views = stride < window && !settings_->has("shape");
    const bool is_scaled = is_switched_on(*settings_, "normalize");
    const auto store = [&](std::span<const double> numbers) {
      for (const double number : numbers) into.add_number(number, is_scaled);
    };
    std::map<int, Recording> recordings;
    while (table_->next()) {
      const std::int64_t row = into.rows_read++;
      const int user = user_of_row();
      auto& [stream, windows] = recordings[user];
      const int width = features.append_row(stream);
      into.shape = has_windows ? Shape{1, window, width} : Shape{width};
      const std::int64_t spare = (std::ssize(stream) / width) - window;
      if (spare < 0 || spare % stride != 0) continue;
      if (static_cast<double>(into.size() * into.shape.numbers()) > kMostExampleNumbers)
        throw InputError(table_->where(), "the examples are past the limit of 4 billion numbers");
      if (are_views) {
        windows.push_back(static_cast<ExampleId>(into.size()));
        into.windows.starts.push_back(spare * width);
        into.windows.length = into.shape.numbers();
      } else {
        stream.erase(stream.begin(), stream.end() - into.shape.numbers());
        store(stream);
      }
      finish_example(row, user, into);
    }
    for (const auto& [user, recording] : recordings) {
      if (recording.windows.empty()) continue;
      std::vector<std::int64_t>& starts = into.windows.starts;
      const std::int64_t shown = starts[recording.windows.back()] + into.windows.length;
      for (const ExampleId example : recording.windows) starts[example] += std::ssize(into.numbers);
      store(std::span(recording.numbers).first(shown));
    }
  }

  void read_images(std::size_t column, RawExamples& into) {
    if (!data_->columns.empty())
      throw InputError(table_->where(), "it has images, but the first file has none");
    ImageExamples images(*settings_, *data_);
    while (table_->next()) {
      const std::string place = table_->where().say(table_->name_of_column(column));
      if (table_->cell(column).empty()) {
        throw InputError({place}, "it is missing");
      }
      images.add(table_->cell(column), place, into);
      finish_example(into.rows_read++, user_of_row(), into);
    }
  }

  ExampleTable* table_;
  const Settings* settings_;
  RawData* data_;
  TableTargets targets_;
  std::optional<std::string> own_user_;
  std::optional<std::size_t> user_;
};

}  // namespace

Schema table_parameters() {
  using enum Type;
  return Schema{
             {"label", kStructure, "label",
              "Its column or, unless the task is classification, a list of columns and ranges. A "
              "window takes its last row's."},
             {"label_separator", kText, kUnset,
              "What divides the names in one multi-label column; by default, whichever of | ; and "
              ", it "
              "has."},
             {"device", kText, kUnset, "The column that says whose row it is."},
             {"features", kStructure, kUnset,
              "A list of columns and ranges such as 2-114; by default, all the others."},
             {"ignore", kStructure, kUnset, "A list of columns to leave out."},
             {"categorical", kStructure, kUnset,
              "Columns of text are categories, and one-hot. Give a list of more such columns, or "
              "codes "
              "for one integer a column, or {columns: [...], encoding: codes}."},
             {"categories", kStructure, kUnset,
              "The categories of some columns in order, as {ward: [day, icu, null]}, where null is "
              "the "
              "missing value; by default, those of the training examples."},
             {"fill", kStructure, kUnset,
              "What a missing number becomes: one number, or one for each of some columns, as "
              "{age: 40}."},
             {"missing", kChoice, "refuse",
              "For an empty or NaN number; previous is that user's last value, or at first 0, and "
              "mean "
              "and median are those of the training examples.",
              kNoRange, one_of("refuse", "zero", "previous", "mean", "median")},
             {"window", kInteger, kUnset, "Each example is this many rows of one user.",
              from_to(1, 1e5)},
             {"stride", kInteger, kUnset,
              "Rows from one window to the next; by default, the window.", kCount},
             layout_parameter()} +
         token_id_parameters();
}

void resolve_label_column(Settings& settings) {
  if (!settings.is("name", "csv") && !settings.is("name", "parquet")) return;
  if (!settings.has("label") || settings.node("label").is_list()) return;
  settings.resolve("label", checked({}, settings.node("label"), settings.path("label")));
}

std::string first_label_column(const Settings& settings) {
  const Node& given = settings.node("label");
  if (given.is_list() && given.items.empty()) settings.fail("label", "must name a column");
  const std::string& first = (given.is_list() ? given.items.front() : given).text;
  const std::vector<std::string> ends = split(first, '-');
  const bool is_range = task_in(settings) != TaskKind::kClassification && ends.size() == 2 &&
                        parse_integer(ends[0]) && parse_integer(ends[1]);
  return is_range ? ends[0] : first;
}

void read_table(ExampleTable& table, const std::string& source,
                const std::optional<std::string>& own_user, const Settings& settings, RawData& data,
                RawExamples& into) {
  if (settings.has("stride") && !settings.has("window"))
    settings.fail("stride", "needs data.window");
  into.begin_file(source);
  std::optional<WithFolderColumns> wider;
  if (const std::vector<FolderKey> keys = keys_in_path(source); !keys.empty())
    wider.emplace(table, keys);
  TableExamples(wider ? *wider : table, own_user, settings, data).read(source, into);
}

}  // namespace starling

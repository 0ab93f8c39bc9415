#include "models/data/tables/columns.h"

#include <algorithm>
#include <set>
#include "models/data/task_setting.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string text_of_item(const ListItem& item) {
  return item.number ? text("{}", static_cast<double>(*item.number)) : item.text;
}

}  // namespace

TableTargets::TableTargets(ExampleTable& table, const Settings& settings, RawData& data)
    : table_(&table), data_(&data), task_(task_in(settings)) {
  using enum TaskKind;
  const Node& given = settings.node("label");
  columns_ = task_ == kClassification && given.is_scalar() ? std::vector{table.column(given)}
                                                           : table.columns(given);
  if (columns_.empty()) settings.fail("label", "must name a column");
  if (std::set(columns_.begin(), columns_.end()).size() < columns_.size())
    settings.fail("label", "names a column twice");
  if (task_ == kClassification && columns_.size() > 1)
    settings.fail("label", "names several columns; set task to multi-label or regression");
  if (settings.has("label_separator")) {
    given_separator_ = settings.text("label_separator");
    if (task_ != kMultiLabel || columns_.size() > 1 || given_separator_->size() != 1)
      settings.fail("label_separator",
                    "must be one character, for a multi-label task's one column");
  }

  const ColumnType& type = table.type(columns_.front());
  if (task_ == kClassification && type.kind == ColumnType::Kind::kList) {
    throw InputError(table.where(), text("{} holds lists; set task to multi-label or regression",
                                         table.name_of_column(columns_.front())));
  }
  const bool has_classes = task_ == kClassification || task_ == kMultiLabel ||
                           (task_ == kCustom && type.kind != ColumnType::Kind::kList);
  std::vector<std::string>& labels = data.description.labels;
  if (columns_.size() == 1 && has_classes && !type.class_names.empty()) {
    if (data.train.size() > 0 && labels != type.class_names)
      throw InputError(table.where(), "its label's class names are not those of the first file");
    labels = type.class_names;
    data.classes = labels.size();
  }
  std::vector<std::string> names;
  for (const std::size_t at : columns_)
    names.push_back(table.header()[at].empty() ? std::to_string(at + 1) : table.header()[at]);
  std::vector<std::string>& first = data.description.targets;
  if (first.empty()) first = names;
  if (task_ != kClassification && !std::ranges::equal(names, first, {}, slug, slug)) {
    throw InputError(table.where(), text("its label columns are {}, but the first file's are {}",
                                         quote(joined(names)), quote(joined(first))));
  }
  if (task_ == kMultiLabel && columns_.size() > 1) labels = first;
}

void TableTargets::read_row(RawExamples& into) {
  if (is_class_label()) {
    into.labels.push_back(class_label());
    return;
  }
  if (task_ == TaskKind::kMultiLabel && columns_.size() == 1) {
    into.label_lists.push_back(label_list());
  } else {
    const std::vector<float> targets = numbers();
    data_->expect_targets(std::ssize(targets), table_->where());
    into.targets.insert(into.targets.end(), targets.begin(), targets.end());
  }
  into.labels.push_back(0);
}

/// A custom task's one column holds class labels if its first cell is text.
bool TableTargets::is_class_label() {
  if (task_ == TaskKind::kClassification) return true;
  const std::size_t at = columns_.front();
  if (task_ != TaskKind::kCustom || columns_.size() > 1 || data_->targets_each > 0 ||
      table_->type(at).kind == ColumnType::Kind::kList)
    return false;
  if (data_->classes || !table_->value_at(at)) return true;
  if (data_->labels.size() == 0) return false;
  throw InputError(
      table_->where(),
      text("{} holds the number {}, but its first row holds the text {}",
           table_->name_of_column(at), table_->cell(at), quote(data_->labels.name(0))));
}

int TableTargets::class_label() {
  const std::size_t at = columns_.front();
  const std::string& cell = table_->required(at, "label");
  const std::optional<long double> number = table_->number(at);
  if (!number) return label_called(cell);
  const Location where = table_->where();
  if (data_->classes && *number != kIgnoredTarget && (*number < 0 || *number >= *data_->classes)) {
    throw InputError(where, text("{} holds {}, which is none of its {} classes; a test split whose "
                                 "labels are kept secret cannot be scored",
                                 table_->name_of_column(at), cell, *data_->classes));
  }
  return data_->label(static_cast<double>(*number), place_as_text(where));
}

int TableTargets::label_called(const std::string& name) {
  const std::string composed = composed_form(name);
  const auto [known, is_new] = spellings_.emplace(lower_case(composed), composed);
  if (known->second != composed)
    throw InputError(
        table_->where(),
        text("the labels {} and {} differ only in letter case; spell them alike, or apart",
             quote(known->second), quote(composed)));
  return data_->labels.index_of(composed);
}

std::vector<std::string> TableTargets::listed_names() {
  const std::size_t at = columns_.front();
  if (table_->type(at).kind == ColumnType::Kind::kList) {
    const auto items = table_->items(at);
    if (!items) return {""};
    std::vector<std::string> names;
    std::ranges::transform(*items, std::back_inserter(names), text_of_item);
    return names;
  }
  if (table_->type(at).kind == ColumnType::Kind::kPlain && table_->cell(at).empty()) return {};
  const std::string& cell = table_->required(at, "label");
  if (given_separator_) return split_label_list(cell, *given_separator_);
  const std::string word = lower_case(cell);
  if (word == "true" || word == "false") return {word == "true" ? "1" : "0"};
  constexpr std::string_view kUsualSeparators = "|;,";
  std::vector<std::string> names = split_label_list(cell, kUsualSeparators);
  for (const char separator : kUsualSeparators) {
    // Python's lists have their names in quotes, where any of these may stand.
    if (cell.starts_with('[') || cell.find(separator) == std::string::npos) continue;
    if (separator_seen_ == 0) separator_seen_ = separator;
    if (separator_seen_ == separator) continue;
    throw InputError(table_->where(),
                     text("{} has both {} and {}; give the one that divides its names in "
                          "data.label_separator",
                          table_->name_of_column(at), separator_seen_, separator));
  }
  return names;
}

std::vector<int> TableTargets::label_list() {
  const auto complaint = [&](const std::string& about) {
    return table_->where().say(text("{} {}", table_->name_of_column(columns_.front()), about));
  };
  std::vector<int> list;
  for (const std::string& name : listed_names()) {
    if (means_missing(name))
      throw InputError(complaint(text("has {}, which stands for a missing value", quote(name))));
    // NumPy prints a float as "1.", which is no other label than 1.
    const std::optional<long double> number = parse_number(name);
    const int label = number && name.ends_with('.') ? label_called(name + "0") : label_called(name);
    if (data_->refused_repeat.empty() && std::ranges::count(list, label) > 0) {
      data_->refused_repeat = complaint(
          text("lists the label {} twice. Lists with a 0 or 1 for each label must all be equally "
               "long, and hold nothing else",
               quote(name)));
    }
    list.push_back(label);
  }
  return list;
}

std::vector<float> TableTargets::numbers() {
  std::vector<float> targets;
  const auto is_target = [&](const std::optional<float>& number) {
    return number && (task_ != TaskKind::kMultiLabel || *number == 0 || *number == 1);
  };
  for (const std::size_t at : columns_) {
    if (table_->type(at).kind != ColumnType::Kind::kList) {
      const std::string& cell = table_->required(at, "target");
      const std::optional<float> number = as_float(table_->value_at(at));
      if (!is_target(number)) refuse_target(at, cell);
      targets.push_back(*number);
      continue;
    }
    const auto items = table_->items(at);
    if (!items) refuse_target(at, "null");
    for (const ListItem& item : *items) {
      if (!is_target(as_float(item.number))) refuse_target(at, text_of_item(item));
      targets.push_back(*as_float(item.number));
    }
  }
  return targets;
}

void TableTargets::refuse_target(std::size_t column, const std::string& value) const {
  throw InputError(
      table_->where(),
      text("{} holds {}, but the task {} needs {} there", table_->name_of_column(column),
           quote(value), name_of(task_), task_ == TaskKind::kMultiLabel ? "0 or 1" : "a number"));
}

}  // namespace starling

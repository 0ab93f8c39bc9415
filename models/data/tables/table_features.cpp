#include "models/data/tables/columns.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include "sim/io/strings.h"

namespace starling {
namespace {

using Holds = RawColumn::Holds;

/// Such as 1,5 or $1,200 or 12% or 2024-01-31, which would make poor categories.
bool looks_like_a_quantity(std::string cell) {
  const auto digits_at = [&](std::size_t first, std::size_t count) {
    return cell.size() >= first + count &&
           cell.substr(first, count).find_first_not_of("0123456789") == std::string::npos;
  };
  if (digits_at(0, 4) && digits_at(5, 2) && digits_at(8, 2) && cell[4] == cell[7]) return true;
  std::erase_if(cell, [](unsigned char letter) {
    return letter >= 0x80 ||
           std::string_view("$%,.' ").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  return parse_number(cell).has_value();
}

}  // namespace

TableFeatures::TableFeatures(ExampleTable& table, std::vector<std::size_t> chosen,
                             const std::string& source, const Settings& settings, RawData& data)
    : table_(&table),
      chosen_(std::move(chosen)),
      columns_(&data.columns),
      refuses_gaps_(settings.is("missing", "refuse")),
      repeats_previous_(settings.is("missing", "previous")) {
  if (!data.train.pixels.empty())
    throw InputError({source}, "it has no images, but the first file has");
  if (columns_->empty()) {
    for (const std::size_t at : chosen_) {
      places_.emplace(at, columns_->size());
      columns_->push_back({{table.header()[at], at + 1}});
    }
    data.description.missing = settings.text("missing");
    if (settings.has("categorical")) declare_categories(settings, data);
    if (settings.has("categories")) give_categories(settings);
    if (settings.has("fill")) give_fills(settings);
  } else {
    match_first_file(source);
  }
  for (const std::size_t at : chosen_) {
    if (table.type(at).kind != ColumnType::Kind::kUnreadable) continue;
    throw InputError({source}, text("{} is of the type {}, which cannot be a feature; list it in "
                                    "data.ignore",
                                    table.name_of_column(at), table.type(at).name));
  }
}

void TableFeatures::declare_categories(const Settings& settings, RawData& data) {
  Node given = settings.node("categorical");
  if (!given.is_map()) {
    Node map = Node::map(given.where);
    map.set(given.is("one-hot") || given.is("codes") ? "encoding" : "columns", given);
    given = map;
  }
  const Settings categorical(given,
                             {{"columns", Type::kStructure, kUnset},
                              {"encoding", Type::kChoice, "one-hot", "", {}, {"one-hot", "codes"}}},
                             settings.path("categorical"));
  data.description.has_category_codes = categorical.is("encoding", "codes");
  for (const std::size_t at : table_->columns(categorical.node("columns"))) {
    RawColumn& column = named_column(at, settings, "categorical");
    column.is_declared_categorical = true;
    column.holds = Holds::kCategories;
  }
}

void TableFeatures::give_categories(const Settings& settings) {
  const Node& given = settings.node("categories");
  const auto is_a_list = [](const Node& names) {
    return names.is_list() && !names.items.empty() &&
           std::ranges::all_of(names.items, [](const Node& name) { return name.items.empty(); });
  };
  if (!given.is_map() || !std::ranges::all_of(given.items, is_a_list))
    settings.fail("categories", "must give a list for each column, as {ward: [day, icu]}");
  for (const Node& names : given.items) {
    RawColumn& column =
        named_column(table_->column(Node::string(names.key, names.where)), settings, "categories");
    column.is_declared_categorical = true;
    column.holds = Holds::kCategories;
    std::set<std::string> listed;
    for (const Node& item : names.items) {
      const std::string name = item.is_null() ? "" : DeviceNames::canonical(item.text);
      if (!listed.insert(name).second)
        settings.fail("categories", text("lists {} twice", quote(name)));
      column.given_categories.push_back(name);
    }
  }
}

void TableFeatures::give_fills(const Settings& settings) {
  const Node& given = settings.node("fill");
  const auto read = [&](const Node& number) {
    return read_number({.type = Type::kNumber, .range = {.min = -1e38, .max = 1e38}}, number,
                       settings.path("fill"));
  };
  if (!given.is_map()) {
    if (!refuses_gaps_ && !repeats_previous_)
      settings.fail("missing", "has no effect, since data.fill is for every column; leave it out");
    for (RawColumn& column : *columns_) column.given_fill = read(given);
    return;
  }
  for (const Node& number : given.items) {
    RawColumn& column =
        named_column(table_->column(Node::string(number.key, number.where)), settings, "fill");
    if (column.holds == Holds::kCategories)
      settings.fail("fill", text("names {}, which holds categories", quote(number.key)));
    column.given_fill = read(number);
    column.holds = Holds::kNumbers;
    column.first_value = "the number that data.fill gives it";
  }
}

RawColumn& TableFeatures::named_column(std::size_t at, const Settings& settings, const char* key) {
  const auto found = places_.find(at);
  if (found == places_.end() || table_->type(at).kind == ColumnType::Kind::kList) {
    settings.fail(key, text("names {}, which is not a feature with one value a row",
                            table_->name_of_column(at)));
  }
  return (*columns_)[found->second];
}

void TableFeatures::match_first_file(const std::string& source) {
  if (chosen_.size() != columns_->size()) {
    throw InputError({source}, text("it has {} feature columns, but the first file has {}",
                                    chosen_.size(), columns_->size()));
  }
  const std::vector<std::string>& header = table_->header();
  if (std::ranges::count(header, "") == std::ssize(header) ||
      columns_->front().description.name.empty())
    return;
  for (std::size_t i = 0; i < chosen_.size(); ++i) {
    const std::string& name = (*columns_)[i].description.name;
    const std::optional<std::size_t> found = table_->find(name);
    if (!found) throw InputError({source}, "it lacks the first file's column " + quote(name));
    chosen_[i] = *found;
  }
}

int TableFeatures::append_row(std::vector<double>& stream) {
  row_.clear();
  for (std::size_t i = 0; i < chosen_.size(); ++i) {
    RawColumn& column = (*columns_)[i];
    if (table_->type(chosen_[i]).kind == ColumnType::Kind::kList ||
        column.description.list_length > 0) {
      append_list(chosen_[i], column);
    } else {
      row_.push_back(value(chosen_[i], column));
    }
  }
  for (std::size_t at = 0; repeats_previous_ && !stream.empty() && at < row_.size(); ++at) {
    if (std::isnan(row_[at])) row_[at] = stream[stream.size() - row_.size() + at];
  }
  stream.insert(stream.end(), row_.begin(), row_.end());
  return static_cast<int>(row_.size());
}

double TableFeatures::value(std::size_t at, RawColumn& column) {
  const ColumnType& type = table_->type(at);
  const bool is_category =
      column.is_declared_categorical || type.kind == ColumnType::Kind::kCategory;
  if (const std::optional<double> number = is_category ? std::nullopt : table_->value_at(at)) {
    settle(column, Holds::kNumbers, at);
    return *number;
  }
  std::string cell = table_->cell(at);
  if (means_missing(cell)) return gap(at, column, cell);
  if (!is_category && column.holds == Holds::kOnlyGapsSoFar && looks_like_a_quantity(cell)) {
    throw InputError(
        table_->where(),
        text("{} holds {}, which is not a number; write it as a plain one, or list the "
             "column in data.categorical or data.ignore",
             table_->name_of_column(at), quote(cell)));
  }
  settle(column, Holds::kCategories, at);
  if (!type.class_names.empty()) {
    const std::int64_t index = parse_integer(cell).value_or(-1);
    if (index < 0 || index >= std::ssize(type.class_names)) return gap(at, column, cell);
    cell = type.class_names[index];
  }
  if (column.categories.size() >= 1 << 24)
    throw InputError(table_->where(),
                     table_->name_of_column(at) + " is past the limit of 16 million categories");
  return column.categories.index_of(std::move(cell));
}

void TableFeatures::append_list(std::size_t at, RawColumn& column) {
  const auto items = table_->items(at);
  int& length = column.description.list_length;
  if (length == 0 && items && column.holds == Holds::kOnlyGapsSoFar && !column.has_gaps)
    length = static_cast<int>(items->size());
  if (length == 0 || (items && std::ssize(*items) != length) ||
      table_->type(at).kind != ColumnType::Kind::kList) {
    throw InputError(
        table_->where(),
        text("{} holds a list of {}, but every row needs the same number of features{}",
             table_->name_of_column(at), items ? items->size() : 0,
             length > 0 ? text(", and the first has {}", length) : ""));
  }
  column.holds = Holds::kNumbers;
  if (!items) {
    row_.insert(row_.end(), length, gap(at, column, ""));
    return;
  }
  for (const ListItem& item : *items) {
    const std::optional<float> number = as_float(item.number);
    if (!number && (item.number || !means_missing(item.text))) {
      throw InputError(table_->where(),
                       text("the list in {} must hold only finite numbers; if it is no feature, "
                            "list it in data.ignore",
                            table_->name_of_column(at)));
    }
    row_.push_back(number ? static_cast<double>(item.number.value_or(0))
                          : gap(at, column, item.text));
  }
}

void TableFeatures::settle(RawColumn& column, Holds holds, std::size_t at) {
  if (column.holds == holds) return;
  const Location where = table_->where();
  if (column.holds != Holds::kOnlyGapsSoFar) {
    throw InputError(
        where, text("{} holds {}, which is {}, after {}; mend the wrong one, or list the column in "
                    "data.categorical or data.ignore",
                    table_->name_of_column(at), quote(table_->cell(at)),
                    holds == Holds::kNumbers ? "a number" : "not a number", column.first_value));
  }
  if (holds == Holds::kNumbers && !column.refused_gap.empty()) throw InputError(column.refused_gap);
  column.holds = holds;
  column.first_value = text("{} at {}", quote(table_->cell(at)), place_as_text(where));
}

double TableFeatures::gap(std::size_t at, RawColumn& column, const std::string& cell) {
  column.has_gaps = true;
  if (refuses_gaps_ && !column.given_fill && column.holds != Holds::kCategories &&
      column.refused_gap.empty()) {
    column.refused_gap = table_->where().say(
        text("{} holds {}, which stands for a missing value; set data.missing to mean, median, "
             "zero or previous",
             table_->name_of_column(at), quote(cell)));
    if (column.holds == Holds::kNumbers) throw InputError(column.refused_gap);
  }
  return std::numeric_limits<double>::quiet_NaN();
}

}  // namespace starling

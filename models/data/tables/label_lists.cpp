#include "models/data/tables/columns.h"

#include <algorithm>
#include "sim/io/strings.h"

namespace starling {
namespace {

/// A quote opens only at the start of a name, so that an apostrophe within one is kept.
std::vector<std::string> split_outside_quotes(std::string_view list, std::string_view separators,
                                              bool has_quotes) {
  std::vector<std::string> names;
  for (list = trimmed(list); !list.empty(); list = trimmed(list)) {
    const bool opens = list.front() == '\'' || list.front() == '"';
    const std::size_t closes = opens ? list.find(list.front(), 1) : std::string_view::npos;
    if (has_quotes && closes != std::string_view::npos) {
      names.emplace_back(list.substr(1, closes - 1));
      list.remove_prefix(closes + 1);
      continue;
    }
    const std::size_t end = std::min(list.find_first_of(separators), list.size());
    if (end > 0) names.emplace_back(trimmed(list.substr(0, end)));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return names;
}

}  // namespace

std::vector<std::string> split_label_list(std::string_view cell, std::string_view separators) {
  if (cell == "set()") return {};
  const std::string ends = cell.size() < 2 ? "" : std::string{cell.front(), cell.back()};
  if (ends != "[]" && ends != "()" && ends != "{}")
    return split_outside_quotes(cell, separators, false);
  cell = cell.substr(1, cell.size() - 2);
  const bool has_separator = cell.find_first_of(separators) != std::string_view::npos;
  return split_outside_quotes(cell, has_separator ? separators : " \n", true);
}

bool take_lists_as_indicators(RawData& raw) {
  // Lists of a ClassLabel count through its names, even if only the first two occur.
  if (raw.classes && raw.refused_repeat.empty()) return false;
  std::vector<float> values;
  for (int index = 0; index < raw.labels.size(); ++index) {
    const std::int64_t number = raw.labels.number(index).value_or(-1);
    if (number != 0 && number != 1) return false;
    values.push_back(static_cast<float>(number));
  }
  const std::size_t length = raw.train.label_lists.front().size();
  const auto differs = [&](const std::vector<int>& list) { return list.size() != length; };
  if (length == 0 || std::ranges::any_of(raw.train.label_lists, differs) ||
      std::ranges::any_of(raw.test.label_lists, differs))
    return false;
  raw.targets_each = static_cast<int>(length);
  raw.description.labels.clear();
  for (RawExamples* split : {&raw.train, &raw.test}) {
    for (const std::vector<int>& list : split->label_lists) {
      for (const int index : list) split->targets.push_back(values[index]);
    }
    split->label_lists = {};
  }
  return true;
}

void take_lists_as_sets(RawData& raw, const std::vector<Label>& ids, int count,
                        const std::string& source) {
  if (!raw.refused_repeat.empty()) throw InputError(raw.refused_repeat);
  const auto has_several = [](const std::vector<int>& list) { return list.size() > 1; };
  if (!raw.classes && std::ranges::none_of(raw.train.label_lists, has_several) &&
      std::ranges::none_of(raw.test.label_lists, has_several)) {
    throw InputError({source},
                     "no example has more than one label; give what divides the names in "
                     "data.label_separator, or set task to classification");
  }
  raw.targets_each = count;
  for (RawExamples* split : {&raw.train, &raw.test}) {
    if (static_cast<double>(split->size() * count) > kMostExampleNumbers)
      throw InputError({source}, "its examples times its labels are past the limit of 4 billion");
    split->targets.resize(split->size() * count);
    for (std::int64_t example = 0; example < split->size(); ++example) {
      for (const int index : split->label_lists[example])
        split->targets[(example * count) + ids[index]] = 1;
    }
    split->label_lists = {};
  }
}

}  // namespace starling

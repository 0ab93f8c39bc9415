#include "models/data/identifiers.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// One column of a table. For windows, it has each window's last row.
struct FeatureColumn {
  const RawExamples* examples;
  std::int64_t place;

  std::int64_t size() const { return std::ssize(examples->labels); }
  float at(std::int64_t row) const {
    return examples->numbers[(row * examples->shape.numbers()) + place];
  }

  /// A count may start again with each user or file.
  bool counts_up() const {
    std::int64_t falls_left = size() / 10;
    for (std::int64_t row = 1; row < size(); ++row) {
      if (at(row) != std::floor(at(row))) return false;
      if (at(row) <= at(row - 1) && --falls_left < 0) return false;
    }
    return true;
  }

  /// Row numbers are so after the rows were shuffled.
  bool is_dense_and_distinct() const {
    std::unordered_set<float> seen;
    for (std::int64_t row = 0; row < size(); ++row) {
      if (at(row) != std::floor(at(row)) || !seen.insert(at(row)).second) return false;
    }
    const auto [least, most] = std::ranges::minmax(seen);
    return most - least < 10 * static_cast<float>(size());
  }
};

bool names_an_owner(const std::string& column) {
  static const std::set<std::string> words{"user",    "device",      "client", "writer",
                                           "subject", "participant", "patient"};
  std::string word = slug(column);
  for (const std::string_view ending : {"-id", "id"}) {
    if (word.ends_with(ending)) word.resize(word.size() - ending.size());
  }
  return words.contains(word);
}

bool names_an_id(const std::string& column) {
  const std::vector<std::string> words = split(slug(column), '-');
  return words.front() == "id" || words.back() == "id" || column.ends_with("Id") ||
         slug(column) == "index";
}

}  // namespace

bool names_row_numbers(const std::string& column) {
  static const std::set<std::string> names{"",          "...1",    "rownames", "row.names",
                                           "row_names", "rowname", "rowid",    "__index_level_0__"};
  return names.contains(lower_case(column)) || column == "Unnamed: 0" ||
         column.starts_with("Unnamed: 0.");
}

void warn_of_identifiers(const RawData& raw, const std::string& source) {
  constexpr std::int64_t kFewestTellingRows = 20;
  const bool is_csv = !raw.columns.empty();
  const std::int64_t numbers = raw.train.shape.numbers();
  std::vector<const RawColumn*> sources(is_csv ? 0 : numbers);
  for (const RawColumn& column : raw.columns)
    sources.insert(sources.end(), column.width(), &column);
  const std::int64_t width = std::ssize(sources);
  for (std::int64_t at = 0; at < width; ++at) {
    if (is_csv && sources[at]->is_declared_categorical) continue;
    const std::string name = is_csv ? sources[at]->description.name : "";
    const bool has_categories = is_csv && sources[at]->holds == RawColumn::Holds::kCategories;
    const FeatureColumn column{&raw.train, numbers - width + at};
    const bool is_owner = names_an_owner(name);
    if (!is_owner && !names_an_id(name) &&
        (has_categories || column.size() < kFewestTellingRows ||
         !(column.counts_up() || column.is_dense_and_distinct())))
      continue;
    log_warning(
        text("{}: {} looks like {}, but the model learns from it, which can inflate accuracy; {}",
             source, name.empty() ? text("feature {}", at + 1) : "the column " + quote(name),
             is_owner ? "the rows' owner" : "a row number or an id",
             is_csv ? text("{}list it in data.ignore, or keep it by giving data.features",
                           is_owner ? "name it in data.device, " : "")
                    : "if it is one, remove it from x"));
  }
}

}  // namespace starling

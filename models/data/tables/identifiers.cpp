#include "models/data/tables/columns.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_set>
#include "sim/io/strings.h"

namespace starling {
namespace {

/// One column of a table. For windows, it has each window's last row.
struct FeatureColumn {
  const RawExamples* examples;
  std::int64_t place;

  std::int64_t size() const { return std::ssize(examples->labels); }
  float at(std::int64_t row) const {
    return examples
        ->numbers[examples->windows.first_number(row, examples->shape.numbers()) + place];
  }

  /// A count may start again with each user or file.
  bool counts_up() const {
    std::int64_t falls_left = size() / 10;
    if (std::isnan(at(0))) return false;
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
    // Among so many values, other whole numbers would all differ less than once in 20,000 times.
    const auto rows = static_cast<float>(size());
    return most - least < std::min(10 * rows, rows * rows / 20);
  }

  bool looks_like_row_numbers() const {
    constexpr std::int64_t kFewestTellingRows = 20;
    return size() >= kFewestTellingRows && (counts_up() || is_dense_and_distinct());
  }

  /// Whether neighbours in its order have like targets, by three standard errors.
  bool orders_the_targets() const {
    std::vector<std::int64_t> order(size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t row) { return at(row); });
    const std::int64_t each = std::ssize(examples->targets) / size();
    std::vector<double> targets;
    for (const std::int64_t row : order)
      targets.push_back(each > 0 ? double{examples->targets[row * each]} : examples->labels[row]);
    const auto rows = static_cast<double>(size());
    const double mean = std::accumulate(targets.begin(), targets.end(), 0.0) / rows;
    for (double& target : targets) target -= mean;
    const auto products = [&](std::int64_t lag) {
      return std::inner_product(targets.begin() + lag, targets.end(), targets.begin(), 0.0);
    };
    return products(1) * std::sqrt(rows) > 3 * products(0);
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

void refuse_identifiers_in_array(const RawExamples& train, const std::string& source) {
  for (std::int64_t place = 0; place < train.shape.numbers(); ++place) {
    const FeatureColumn column{&train, place};
    if (!column.looks_like_row_numbers() || !column.orders_the_targets()) continue;
    throw InputError({source}, text("feature {} looks like a row number or an id, from which a "
                                    "model would learn the order of the examples; remove it from "
                                    "x, or keep it by setting data.features to all",
                                    place + 1));
  }
}

}  // namespace

bool names_row_numbers(const std::string& column) {
  static const std::set<std::string> names{"",          "...1",    "rownames", "row.names",
                                           "row_names", "rowname", "rowid",    "__index_level_0__"};
  return names.contains(lower_case(column)) || column == "Unnamed: 0" ||
         column.starts_with("Unnamed: 0.");
}

Parameter all_features_parameter() {
  return {"features", Type::kChoice, kUnset, "Keeps even a feature that looks like a row number.",
          {},         {"all"}};
}

void refuse_identifiers(const RawData& raw, const std::string& source) {
  if (raw.columns.empty()) {
    refuse_identifiers_in_array(raw.train, source);
    return;
  }
  std::int64_t place = raw.train.shape.numbers();
  for (const RawColumn& column : raw.columns) place -= column.width();
  std::vector<std::string> found;
  bool has_owner = false;
  for (const RawColumn& column : raw.columns) {
    const FeatureColumn cells{&raw.train, place};
    place += column.width();
    if (column.is_declared_categorical || column.description.list_length > 0) continue;
    const std::string& name = column.description.name;
    has_owner = has_owner || names_an_owner(name);
    if (names_an_owner(name) || names_an_id(name) ||
        (column.holds == RawColumn::Holds::kNumbers && cells.looks_like_row_numbers()))
      found.push_back(name.empty() ? std::to_string(column.description.number) : quote(name));
  }
  if (found.empty()) return;
  throw InputError(
      {source},
      text("the column {} looks like a row number or an id, from which a model can score well on "
           "noise; {}list it in data.ignore, or keep it by listing it in data.features",
           joined(found, " and the column "),
           has_owner ? "name the rows' owner in data.device, " : ""));
}

}  // namespace starling

#include "models/data/tables/columns.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

double median_of_cells(std::vector<double>& cells) {
  const auto middle = cells.begin() + (std::ssize(cells) / 2);
  std::ranges::nth_element(cells, middle);
  if (cells.size() % 2 == 1) return *middle;
  return (*std::max_element(cells.begin(), middle) + *middle) / 2;
}

class ColumnEncoder {
 public:
  ColumnEncoder(RawData& raw, const ExampleIds& learning, bool is_scaled, const std::string& source)
      : raw_(&raw), is_scaled_(is_scaled), source_(&source) {
    for (const RawColumn& column : raw.columns) width_ += column.width();
    const std::int64_t numbers = raw.train.shape.numbers();
    is_learned_from_.resize(raw.train.numbers.size() / width_);
    for (const ExampleId example : learning) {
      std::fill_n(
          is_learned_from_.begin() + (raw.train.windows.first_number(example, numbers) / width_),
          numbers / width_, true);
    }
  }

  void encode() {
    std::int64_t place = 0;
    for (RawColumn& column : raw_->columns) {
      if (column.holds == RawColumn::Holds::kCategories) {
        number_categories(column, place++);
      } else {
        for (int item = 0; item < column.width(); ++item) fill_gaps(column, place++);
      }
      name_features(column.description);
      raw_->description.columns.push_back(column.description);
    }
    note_measured_constants();
    const DataDescription& description = raw_->description;
    if (gaps_filled_ > 0 && (description.missing == "mean" || description.missing == "median")) {
      log_info(text("{}: {} missing numbers became their column's {} in the training examples",
                    *source_, gaps_filled_, description.missing));
    }
    if (encoded_.empty()) return;
    log_info(text("{}: these columns are categories, {}: {}", *source_,
                  description.has_category_codes ? "as codes" : "one-hot", joined(encoded_)));
    if (description.has_category_codes) return;
    for (RawExamples* split : {&raw_->train, &raw_->test}) spread_one_hot(*split);
  }

 private:
  static std::string shown(const ColumnDescription& column) {
    return text("column {} {}", column.number, quote(column.name));
  }

  void note_measured_constants() const {
    const std::string& rule = raw_->description.missing;
    bool measures_fills = rule == "previous";
    std::vector<std::string> found_in_data;
    for (const RawColumn& column : raw_->columns) {
      if (column.holds != RawColumn::Holds::kCategories) {
        if (!column.given_fill && (rule == "mean" || rule == "median")) measures_fills = true;
      } else if (column.given_categories.empty()) {
        found_in_data.push_back(name_or_number(column.description) + ": [...]");
      }
    }
    if (measures_fills) {
      raw_->measured_constants.emplace_back(
          "missing", "In place of data.missing, give numbers that are public, as in data.fill: 0");
    }
    if (found_in_data.empty()) return;
    raw_->measured_constants.emplace_back(
        "categories", text("List each column's categories, as in data.categories: {{{}}}",
                           joined(found_in_data)));
  }

  std::vector<double> learning_cells(std::int64_t place) const {
    std::vector<double> cells;
    for (std::int64_t row = 0; row < std::ssize(is_learned_from_); ++row) {
      if (is_learned_from_[row]) cells.push_back(raw_->train.exact_number((row * width_) + place));
    }
    return cells;
  }

  template <class Change>
  void change_cells(std::int64_t place, const Change& change) {
    for (RawExamples* split : {&raw_->train, &raw_->test}) {
      for (std::int64_t at = place; at < std::ssize(split->numbers); at += width_)
        change(split->numbers[at]);
    }
  }

  void fill_gaps(RawColumn& column, std::int64_t place) {
    if (!column.refused_gap.empty()) throw InputError(column.refused_gap);
    const std::string& rule = raw_->description.missing;
    if (rule == "refuse" && !column.given_fill) return;
    double fill = column.given_fill.value_or(0);
    if (!column.given_fill && (rule == "mean" || rule == "median")) {
      std::vector<double> cells = learning_cells(place);
      std::erase_if(cells, [](double cell) { return std::isnan(cell); });
      if (cells.empty()) {
        throw InputError({*source_}, text("{} has no number in any training example, and so no {}; "
                                          "list it in data.ignore",
                                          shown(column.description), rule));
      }
      const double sum = std::accumulate(cells.begin(), cells.end(), 0.0);
      fill = rule == "mean" ? sum / static_cast<double>(cells.size()) : median_of_cells(cells);
    }
    column.description.fill.push_back(fill);
    if (!column.has_gaps) return;
    const auto rounded = static_cast<float>(fill);
    for (RawExamples* split : {&raw_->train, &raw_->test}) {
      if (is_scaled_ && fill != rounded) split->remainders.resize(split->numbers.size());
      for (std::int64_t at = place; at < std::ssize(split->numbers); at += width_) {
        if (!std::isnan(split->numbers[at])) continue;
        split->numbers[at] = rounded;
        if (!split->remainders.empty()) split->remainders[at] = static_cast<float>(fill - rounded);
        gaps_filled_ += column.given_fill ? 0 : 1;
      }
    }
  }

  void require_few_categories(const RawColumn& column, std::int64_t count,
                              std::int64_t cells) const {
    constexpr int kMostUndeclared = 100;
    constexpr int kMostOneHot = 10'000;
    const bool is_mostly_distinct = count > 10 && 2 * count > cells;
    if (!column.is_declared_categorical && (count > kMostUndeclared || is_mostly_distinct)) {
      throw InputError({*source_},
                       text("{} has {} different values in {} training rows, as ids or free text "
                            "have; list it in data.ignore or, if they are categories, in "
                            "data.categorical",
                            shown(column.description), count, cells));
    }
    if (count > kMostOneHot && !raw_->description.has_category_codes) {
      throw InputError({*source_}, text("{} has {} categories, but one-hot takes at most {}; set "
                                        "data.categorical.encoding to codes",
                                        shown(column.description), count, kMostOneHot));
    }
  }

  /// In sorted order. The missing value follows, if training has it.
  std::vector<std::string> learn_categories(const RawColumn& column, std::int64_t place) const {
    std::vector<double> cells = learning_cells(place);
    const std::int64_t count = std::ssize(cells);
    const bool has_missing = std::erase_if(cells, [](double cell) { return std::isnan(cell); }) > 0;
    std::vector<bool> is_known(column.categories.size());
    for (const double cell : cells) is_known[static_cast<int>(cell)] = true;
    std::vector<int> known;
    for (int index = 0; index < column.categories.size(); ++index) {
      if (is_known[index]) known.push_back(index);
    }
    require_few_categories(column, std::ssize(known), count);
    const std::vector<int> codes = column.categories.assign_codes(known, 0);
    std::vector<std::string> names(known.size() + (has_missing ? 1 : 0));
    for (const int index : known) names[codes[index]] = column.categories.name(index);
    return names;
  }

  /// The number after the last category's stands for any other.
  void number_categories(RawColumn& column, std::int64_t place) {
    const bool is_given = !column.given_categories.empty();
    std::vector<std::string>& names = column.description.categories;
    names = is_given ? column.given_categories : learn_categories(column, place);
    encoded_.push_back(text("{} ({})", quote(name_or_number(column.description)), names.size()));
    const int missing = column.categories.index_of("");
    const auto other = static_cast<int>(names.size());
    std::vector<int> codes(column.categories.size() + names.size(), other);
    for (int code = 0; code < other; ++code) codes[column.categories.index_of(names[code])] = code;

    std::int64_t unseen = 0;
    std::string example;
    change_cells(place, [&](float& cell) {
      const int index = std::isnan(cell) ? missing : static_cast<int>(cell);
      if (codes[index] == other && unseen++ == 0) example = column.categories.name(index);
      cell = static_cast<float>(codes[index]);
    });
    if (unseen == 0) return;
    log_warning(text("{}: in {} rows, {} has a category that {}, such as {}; it is encoded as {}",
                     *source_, unseen, shown(column.description),
                     is_given ? "data.categories lacks" : "no training example has", quote(example),
                     raw_->description.has_category_codes ? std::to_string(other) : "all zeros"));
  }

  static std::string name_or_number(const ColumnDescription& column) {
    return column.name.empty() ? std::to_string(column.number) : column.name;
  }

  void name_features(const ColumnDescription& column) {
    DataDescription& description = raw_->description;
    const std::string name = name_or_number(column);
    if (column.list_length > 0) {
      for (int item = 0; item < column.list_length; ++item)
        description.features.push_back(text("{}[{}]", name, item));
    } else if (column.categories.empty() || description.has_category_codes) {
      description.features.push_back(name);
    } else {
      for (const std::string& category : column.categories)
        description.features.push_back(text("{}={}", name, category));
    }
    description.is_category.resize(description.features.size(), !column.categories.empty());
  }

  void spread_one_hot(RawExamples& split) const {
    const std::int64_t features = std::ssize(raw_->description.features);
    const std::int64_t rows = std::ssize(split.numbers) / width_;
    if (static_cast<double>(rows * features) > kMostExampleNumbers) {
      throw InputError({*source_},
                       "one-hot, the examples are past the limit of 4 billion numbers; set "
                       "data.categorical.encoding to codes");
    }
    const auto spread = [&]<class Cells>(const Cells& cells, float mark) {
      Cells wide(std::ssize(cells) / width_ * features);
      auto to = wide.begin();
      for (auto from = cells.begin(); from != cells.end();) {
        for (const RawColumn& column : raw_->columns) {
          const std::int64_t count = std::ssize(column.description.categories);
          if (count == 0) std::copy_n(from, column.width(), to);
          if (count > 0 && *from < static_cast<float>(count))
            to[static_cast<std::int64_t>(*from)] = mark;
          from += column.width();
          to += count > 0 ? count : column.width();
        }
      }
      return wide;
    };
    split.numbers = spread(split.numbers, 1);
    split.remainders = spread(split.remainders, 0);
    for (std::int64_t& start : split.windows.starts) start = start / width_ * features;
    split.windows.length = split.windows.length / width_ * features;
    (raw_->overlap ? split.shape.width : split.shape.channels) = static_cast<int>(features);
  }

  RawData* raw_;
  bool is_scaled_;
  std::vector<bool> is_learned_from_;  ///< For each stored row of the training examples.
  const std::string* source_;
  std::int64_t width_ = 0;  ///< The numbers of one row, before any are one-hot.
  std::int64_t gaps_filled_ = 0;
  std::vector<std::string> encoded_;
};

}  // namespace

void encode_columns(RawData& raw, const ExampleIds& learning, bool is_scaled,
                    const std::string& source) {
  ColumnEncoder(raw, learning, is_scaled, source).encode();
}

}  // namespace starling

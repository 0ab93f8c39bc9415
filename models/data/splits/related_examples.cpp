#include "models/data/splits/set_aside.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

namespace starling {
namespace {

/// Features as bytes, so that two missing values are equal.
class FeatureBytes {
 public:
  explicit FeatureBytes(const Split& examples)
      : count_(examples.size()), windows_(&examples.windows) {
    const bool has_pixels = !examples.pixels.empty();
    const auto bytes =
        has_pixels ? std::as_bytes(examples.pixels) : std::as_bytes(examples.numbers);
    all_ = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    cell_ = has_pixels ? 1 : sizeof(float);
    columns_ = windows_->starts.empty() ? all_.size() / cell_ / std::max<std::int64_t>(count_, 1)
                                        : windows_->length;
  }

  std::int64_t count() const { return count_; }
  std::size_t columns() const { return columns_; }
  std::string_view row(ExampleId example) const {
    const std::int64_t first = windows_->first_number(example, static_cast<std::int64_t>(columns_));
    return all_.substr(first * cell_, columns_ * cell_);
  }
  std::string_view cell(ExampleId example, std::size_t column) const {
    return row(example).substr(column * cell_, cell_);
  }

 private:
  std::int64_t count_;
  const WindowViews* windows_;
  std::string_view all_;
  std::size_t cell_ = 1;
  std::size_t columns_ = 0;
};

/// Those of the `repeated` rows that independent columns with these values would be expected to
/// give at least once.
ExampleIds expected_by_chance(const FeatureBytes& features, ExampleIds repeated) {
  const auto count = static_cast<double>(features.count());
  std::vector<double> expected(features.count(), count);
  for (std::size_t step = 0; step < features.columns() && !repeated.empty(); ++step) {
    // The middle of an image settles it sooner than the border does.
    const std::size_t column = (step + (features.columns() / 2)) % features.columns();
    std::unordered_map<std::string_view, double> uses;
    for (ExampleId example = 0; example < features.count(); ++example)
      ++uses[features.cell(example, column)];
    for (const ExampleId example : repeated)
      expected[example] *= uses[features.cell(example, column)] / count;
    std::erase_if(repeated, [&](ExampleId example) { return expected[example] < 1; });
  }
  return repeated;
}

void find_copies(const FeatureBytes& features, Kinship& kin) {
  constexpr std::size_t kFewestDistinctRows = 10;
  std::unordered_map<std::string_view, ExampleId> first_with;
  ExampleIds firsts;
  std::vector<bool> is_copied(features.count());
  for (ExampleId example = 0; example < features.count(); ++example) {
    firsts.push_back(first_with.try_emplace(features.row(example), example).first->second);
    if (firsts.back() != example) is_copied[firsts.back()] = true;
  }
  if (first_with.size() < kFewestDistinctRows) return;
  // Equal windows in a row are a sensor at rest, and no copy of a recording.
  for (const ExampleIds& stream : kin.streams) {
    for (std::size_t at = 1; at < stream.size(); ++at) {
      if (firsts[stream[at]] == firsts[stream[at - 1]]) is_copied[firsts[stream[at]]] = false;
    }
  }
  ExampleIds repeated;
  for (ExampleId example = 0; example < features.count(); ++example) {
    if (is_copied[example]) repeated.push_back(example);
  }
  for (const ExampleId example : expected_by_chance(features, std::move(repeated)))
    is_copied[example] = false;
  for (ExampleId example = 0; example < features.count(); ++example) {
    if (is_copied[firsts[example]]) kin.first_copy[example] = firsts[example];
  }
}

}  // namespace

Kinship find_kinship(const Split& examples, std::optional<int> overlap) {
  Kinship kin{.first_copy = ExampleIds(examples.size()), .overlap = overlap.value_or(0)};
  std::iota(kin.first_copy.begin(), kin.first_copy.end(), 0);
  if (overlap)
    kin.streams =
        examples.by_user.empty() ? std::vector<ExampleIds>{kin.first_copy} : examples.by_user;
  // Short windows recur in any language or signal.
  constexpr std::size_t kShortestCopiedWindow = 32;
  const FeatureBytes features(examples);
  if (!overlap || features.columns() >= kShortestCopiedWindow) find_copies(features, kin);
  return kin;
}

}  // namespace starling

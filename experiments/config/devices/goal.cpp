#include "experiments/config/devices/goal.h"

#include <algorithm>
#include <numeric>

#include "models/data/partitions/partition.h"

namespace starling {

Goal::Goal(const Node& given, const Dataset& data, const std::string& path) {
  if (given.is("all")) {
    fixed_.resize(data.classes);
    std::iota(fixed_.begin(), fixed_.end(), 0);
  } else if (given.is_list()) {
    fixed_ = read_labels(given, data, path);
  } else if (given.is_map()) {
    const Parameter extra{"own_plus", Type::kInteger, kRequired,
                          "Give the number of labels to draw besides the device's own.",
                          from_to(0, 1.0 * data.classes)};
    extra_ = Settings(given, {extra}, path).count("own_plus");
  } else if (!given.is("own")) {
    throw InputError(given.where, path + " must be all, own, a list of labels, or {own_plus: 3}");
  }
}

Labels Goal::labels(const std::vector<std::int64_t>& label_counts, RandomKey key) const {
  if (!fixed_.empty()) return fixed_;
  Labels goal;
  Labels others;
  for (Label label = 0; label < std::ssize(label_counts); ++label) {
    (label_counts[label] > 0 ? goal : others).push_back(label);
  }
  Random(key).shuffle(others);
  others.resize(std::min<std::size_t>(others.size(), extra_));
  goal.insert(goal.end(), others.begin(), others.end());
  std::ranges::sort(goal);
  return goal;
}

}  // namespace starling

#include "devices/runtime/contact_end_estimator.h"

#include <algorithm>
#include <cmath>

namespace starling {

void ContactEndEstimator::note(const Encounter& encounter) {
  if (knowledge_.kind != DurationKnowledge::Kind::kFromHistory || encounter.end == kNever ||
      knowledge_.history == 0)
    return;
  learn_from_those_over(encounter.start);
  going_on_.emplace(encounter.end, encounter);
}

void ContactEndEstimator::learn_from_those_over(Time now) {
  while (!going_on_.empty() && going_on_.begin()->first < now) {
    const Encounter over = going_on_.extract(going_on_.begin()).mapped();
    const auto remember = [&](Lengths& lengths) {
      if (std::ssize(lengths) == knowledge_.history) lengths.erase(lengths.begin());
      lengths.push_back(over.end - over.start);
    };
    remember(of_pair_[std::minmax(over.a, over.b)]);
    remember(of_device_[over.a]);
    remember(of_device_[over.b]);
  }
}

std::optional<Time> ContactEndEstimator::usual_length(const Lengths& past, Time longer_than) const {
  boost::container::small_vector<Time, 16> longer;
  std::ranges::copy_if(past, std::back_inserter(longer),
                       [&](Time length) { return length > longer_than; });
  if (longer.empty()) return std::nullopt;
  std::ranges::sort(longer);
  const auto place =
      static_cast<std::size_t>(knowledge_.quantile * static_cast<double>(longer.size()));
  return longer[std::min(place, longer.size() - 1)];
}

Time ContactEndEstimator::guess(const Encounter& encounter, DeviceId device, Time now) {
  const Edge pair = std::minmax(encounter.a, encounter.b);
  if (knowledge_.kind == DurationKnowledge::Kind::kNoisy) {
    // The draw belongs to the contact, so both sides and all strategies are equally wrong.
    Random random(subkey(subkey(subkey(key_, pair.first), pair.second), encounter.start));
    const long double length =
        1.0L * (encounter.end - encounter.start) * std::exp(knowledge_.error * random.normal());
    if (length >= kLongestTime) return kNever;
    return std::max(now, later(encounter.start, nearest_time(length)));
  }
  learn_from_those_over(now);
  const Time so_far = now - encounter.start;
  std::optional<Time> length;
  if (const auto past = of_pair_.find(pair); past != of_pair_.end())
    length = usual_length(past->second, so_far);
  if (const auto past = of_device_.find(device); !length && past != of_device_.end())
    length = usual_length(past->second, so_far);
  return length ? later(encounter.start, *length) : kNever;
}

}  // namespace starling

#include "models/sub_model.h"

#include <algorithm>
#include <numeric>

namespace starling {

std::vector<std::vector<int>> kept_units(const Architecture& architecture, const SubModel& cut) {
  const std::vector<int>& available = architecture.at(cut.whole_size).hidden_units;
  const std::vector<int>& wanted = architecture.at(cut.size).hidden_units;
  Random random(cut.key);
  std::vector<std::vector<int>> units(available.size());
  for (std::size_t layer = 0; layer < units.size(); ++layer) {
    units[layer] = random.sample(available[layer], wanted[layer]);
    for (int i = 0; cut.consecutive && i < wanted[layer]; ++i)
      units[layer][i] = static_cast<int>((cut.key + i) % available[layer]);
    std::ranges::sort(units[layer]);
  }
  return units;
}

std::vector<std::int64_t> places_in(const Layout& whole,
                                    const std::vector<std::vector<int>>& units) {
  std::vector<std::int64_t> places;
  places.reserve(whole.count);
  for_each_run(whole, units, [&](std::int64_t first, std::int64_t length) {
    for (std::int64_t place = first; place < first + length; ++place) places.push_back(place);
  });
  return places;
}

}  // namespace starling

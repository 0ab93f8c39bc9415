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
    std::ranges::sort(units[layer]);
  }
  return units;
}

std::vector<std::int64_t> places_in(const Layout& whole,
                                    const std::vector<std::vector<int>>& units) {
  const auto kept = [&](int layer, int length) {
    if (layer != kWholeAxis) return units[layer];
    std::vector<int> all(length);
    std::iota(all.begin(), all.end(), 0);
    return all;
  };
  std::vector<std::int64_t> places;
  places.reserve(whole.count);
  for (const Block& block : whole.blocks) {
    const std::vector<int> columns = kept(block.column_layer, block.columns);
    for (const std::int64_t row : kept(block.row_layer, block.rows)) {
      for (const int column : columns) {
        const auto added = places.insert(places.end(), block.inner, 0);
        std::iota(added, places.end(),
                  block.offset + (((row * block.columns) + column) * block.inner));
      }
    }
  }
  return places;
}

}  // namespace starling

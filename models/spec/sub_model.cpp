#include "models/spec/sub_model.h"

#include <algorithm>
#include <numeric>

namespace starling {
namespace {

std::vector<int> kept_along(int layer, int length, const std::vector<std::vector<int>>& units) {
  if (layer != kWholeAxis) return units[layer];
  std::vector<int> all(length);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace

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

std::vector<std::int32_t> row_starts(const Block& block,
                                     const std::vector<std::vector<int>>& units) {
  std::vector<std::int32_t> starts;
  for (const int row : kept_along(block.row_layer, block.rows, units))
    starts.push_back(static_cast<std::int32_t>(block.offset + (block.inner * block.columns * row)));
  return starts;
}

std::vector<std::int32_t> offsets_in_a_row(const Block& block,
                                           const std::vector<std::vector<int>>& units) {
  std::vector<std::int32_t> offsets;
  for (const int column : kept_along(block.column_layer, block.columns, units)) {
    for (std::int64_t i = 0; i < block.inner; ++i)
      offsets.push_back(static_cast<std::int32_t>((column * block.inner) + i));
  }
  return offsets;
}

}  // namespace starling

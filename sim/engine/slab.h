#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "sim/base/prefetch.h"
#include "sim/engine/footprint.h"

namespace starling {

/// Names one item of a Slab, and none once that is gone. The default never names any.
struct SlabKey {
  std::uint64_t serial = 0;  ///< Counts up as items are added.
  std::uint32_t cell = 0;
};

/// Short-lived items in cells that are used again, so that nothing is searched for or allocated.
template <class Item>
class Slab {
 public:
  std::size_t size() const { return cells_.size() - free_.size(); }

  SlabKey add(Item&& item) {
    if (free_.empty()) {
      free_.push_back(cells_.size());
      cells_.emplace_back();
    }
    const SlabKey key{++last_serial_, free_.back()};
    free_.pop_back();
    cells_[key.cell].serial = key.serial;
    cells_[key.cell].item.emplace(std::move(item));
    Footprint::note(cells_[key.cell]);
    return key;
  }

  /// Null if it is gone. The pointer holds until the next add().
  Item* find(SlabKey key) {
    if (key.cell >= cells_.size()) return nullptr;
    Cell& cell = cells_[key.cell];
    return cell.serial == key.serial && cell.item ? &*cell.item : nullptr;
  }

  /// For one who knows that the cell is in use.
  Item& in_cell(std::uint32_t cell) { return *cells_[cell].item; }
  SlabKey key_of(std::uint32_t cell) const { return {cells_[cell].serial, cell}; }

  void prefetch(SlabKey key) const { starling::prefetch(cells_[key.cell]); }

  /// It must still be there.
  Item take(SlabKey key) {
    Item item = std::move(*cells_[key.cell].item);
    cells_[key.cell].item.reset();
    Footprint::forget(&cells_[key.cell]);
    free_.push_back(key.cell);
    return item;
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Cell& cell : cells_) {
      if (cell.item) visit(*cell.item);
    }
  }

  /// Those of all the items, oldest first.
  std::vector<SlabKey> keys() const {
    std::vector<SlabKey> keys;
    for (std::uint32_t cell = 0; cell < cells_.size(); ++cell) {
      if (cells_[cell].item) keys.push_back(key_of(cell));
    }
    std::ranges::sort(keys, {}, &SlabKey::serial);
    return keys;
  }

  void clear() {
    free_.clear();
    std::exchange(cells_, {}).clear();  // An item's destructor may look in here.
  }

 private:
  struct Cell {
    std::uint64_t serial = 0;
    std::optional<Item> item;
  };

  std::vector<Cell> cells_;
  std::vector<std::uint32_t> free_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace starling

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "sim/engine/footprint.h"

namespace starling {

/// Names one item of a Slab, and none once that is gone. The default never names any.
struct SlabKey {
  std::uint64_t serial = 0;  ///< Counts up as items are added.
  std::uint64_t cell = 0;

  auto operator<=>(const SlabKey&) const = default;
};

/// Short-lived items in cells that are used again, so that nothing is searched for or allocated.
template <class Item>
class Slab {
 public:
  std::size_t size() const { return size_; }

  template <class... Members>
  SlabKey add(Members&&... members) {
    if (first_free_ == kNone) {
      first_free_ = cells_.size();
      cells_.emplace_back();
    }
    const SlabKey key{++last_serial_, first_free_};
    Cell& cell = cells_[key.cell];
    first_free_ = cell.next_free;
    cell.serial = key.serial;
    cell.item.emplace(std::forward<Members>(members)...);
    ++size_;
    Footprint::note(cell);
    return key;
  }

  /// Null if it is gone. The pointer holds until the next add().
  Item* find(SlabKey key) {
    if (key.cell >= cells_.size()) return nullptr;
    Cell& cell = cells_[key.cell];
    return cell.serial == key.serial && cell.item ? &*cell.item : nullptr;
  }

  // For these it must still be there.
  Item& operator[](SlabKey key) { return *cells_[key.cell].item; }
  const Item& operator[](SlabKey key) const { return *cells_[key.cell].item; }
  void erase(SlabKey key) {
    Cell& cell = cells_[key.cell];
    cell.item.reset();
    cell.next_free = std::exchange(first_free_, key.cell);
    --size_;
    Footprint::forget(&cell);
  }
  Item take(SlabKey key) {
    Item item = std::move((*this)[key]);
    erase(key);
    return item;
  }

  /// Those of the items that meet a condition, oldest first.
  std::vector<SlabKey> keys_where(const auto& condition) const {
    std::vector<SlabKey> keys;
    for (std::uint64_t cell = 0; cell < cells_.size(); ++cell) {
      if (cells_[cell].item && condition(*cells_[cell].item))
        keys.push_back({cells_[cell].serial, cell});
    }
    std::ranges::sort(keys);
    return keys;
  }
  std::vector<SlabKey> keys() const {
    return keys_where([](const Item& /*item*/) { return true; });
  }

  void clear() {
    first_free_ = kNone;
    size_ = 0;
    std::exchange(cells_, {}).clear();  // An item's destructor may look in here.
  }

 private:
  static constexpr std::uint64_t kNone = -1;

  struct Cell {
    std::uint64_t serial = 0;
    std::uint64_t next_free = kNone;
    std::optional<Item> item;
  };

  std::vector<Cell> cells_;
  std::uint64_t first_free_ = kNone;
  std::size_t size_ = 0;
  std::uint64_t last_serial_ = 0;
};

}  // namespace starling

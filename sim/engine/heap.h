#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

namespace starling {

/// A priority queue whose first item is the least by `operator>`. Which of two events is first
/// cannot be predicted, and std::priority_queue would branch on it at every level.
template <class Item>
class Heap {
 public:
  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  const Item& first() const { return items_.front(); }

  [[gnu::always_inline]] void push(const Item item) {
    std::size_t hole = items_.size();
    items_.emplace_back();
    for (; hole > 0 && items_[(hole - 1) / 2] > item; hole = (hole - 1) / 2)
      items_[hole] = items_[(hole - 1) / 2];
    items_[hole] = item;
  }

  Item pop() {
    const Item least = items_.front();
    const Item last = items_.back();
    items_.pop_back();
    const std::size_t size = items_.size();
    std::size_t hole = 0;
    for (std::size_t child = 1; child < size; child = (2 * hole) + 1) {
      child += static_cast<std::size_t>(items_[child] > items_[std::min(child + 1, size - 1)]);
      if (items_[child] > last) break;
      items_[std::exchange(hole, child)] = items_[child];
    }
    if (size > 0) items_[hole] = last;
    return least;
  }

  std::size_t erase_if(const auto& condition) {
    const std::size_t erased = std::erase_if(items_, condition);
    std::ranges::make_heap(items_, std::greater());
    return erased;
  }

 private:
  std::vector<Item> items_;
};

}  // namespace starling

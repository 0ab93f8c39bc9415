#pragma once

#include <algorithm>
#include <functional>
#include <span>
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
  /// The first item and its children and grandchildren, among which are the next two.
  std::span<const Item> top() const {
    return std::span(items_).first(std::min<std::size_t>(size(), 7));
  }

  void push(const Item& item) {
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

  template <class Condition>
  void erase_if(const Condition& condition) {
    std::erase_if(items_, condition);
    std::ranges::make_heap(items_, std::greater());
  }

  void clear() { items_.clear(); }

 private:
  std::vector<Item> items_;
};

}  // namespace starling

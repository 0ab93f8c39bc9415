#pragma once

#include <array>
#include <boost/circular_buffer.hpp>
#include <tuple>

#include "sim/base/time.h"
#include "sim/engine/heap.h"

namespace starling {

/// Items by the time when they are due. Most wait for one of a few delays, such as a step or a
/// message takes. Those of one delay come in order, and so need only a lane. The rest go in a heap.
template <class Item>
class Calendar {
 public:
  Calendar() { first_of_.fill(kNever); }

  std::size_t size() const { return size_; }
  /// It is kNever if there are none.
  Time first_time() const { return first_time_; }
  Item first() const { return (next_ == kHeap ? heap_.first() : lanes_[next_].front()).item; }

  /// `now` must never go back.
  void push(Time now, Time time, Item item) {
    std::size_t lane = kHeap;
    for (std::size_t each = 0; each < kHeap; ++each)
      lane = delay_of_[each] == time - now ? each : lane;
    if (lane == kHeap) lane = std::find(&first_of_[0], &first_of_[kHeap], kNever) - &first_of_[0];
    if (lane == kHeap) {
      heap_.push({time, item});
    } else {
      delay_of_[lane] = time - now;
      if (lanes_[lane].full()) lanes_[lane].set_capacity((2 * lanes_[lane].size()) + 8);
      lanes_[lane].push_back({time, item});
    }
    ++size_;
    first_of_[lane] = std::min(first_of_[lane], time);
    if (time < first_time_) std::tie(first_time_, next_) = std::pair(time, lane);
  }

  [[gnu::always_inline]] Item pop() {
    const Item item = first();
    next_ == kHeap ? void(heap_.pop()) : lanes_[next_].pop_front();
    if (next_ != kHeap && lanes_[next_].size() > kAhead) __builtin_prefetch(&lanes_[next_][kAhead]);
    --size_;
    look_at(next_);
    if (first_of_[next_] != first_time_) find_next();
    return item;
  }

  void erase_if(const auto& condition) {
    const auto goes = [&](const Due& due) { return condition(due.item); };
    size_ -= heap_.erase_if(goes);
    for (Lane& lane : lanes_) {
      const std::size_t erased = lane.end() - std::remove_if(lane.begin(), lane.end(), goes);
      lane.erase_end(erased);
      size_ -= erased;
    }
    for (std::size_t lane = 0; lane <= kHeap; ++lane) look_at(lane);
    find_next();
  }

 private:
  static constexpr std::size_t kHeap = 5;   ///< The lanes are numbered before it.
  static constexpr std::size_t kAhead = 6;  ///< So far down a lane is fetched into the cache.

  struct Due {
    Time time;
    Item item;

    bool operator>(const Due& other) const { return time > other.time; }
  };
  using Lane = boost::circular_buffer<Due>;

  void look_at(std::size_t lane) {
    if (lane == kHeap) {
      first_of_[lane] = heap_.empty() ? kNever : heap_.first().time;
    } else {
      first_of_[lane] = lanes_[lane].empty() ? kNever : lanes_[lane].front().time;
    }
  }
  void find_next() {
    Time least = first_of_[0];
    std::size_t next = 0;
    for (std::size_t lane = 1; lane <= kHeap; ++lane) {
      next = first_of_[lane] < least ? lane : next;
      least = std::min(least, first_of_[lane]);
    }
    first_time_ = least;
    next_ = next;
  }

  Time first_time_ = kNever;
  std::size_t next_ = kHeap;
  std::size_t size_ = 0;
  std::array<Time, kHeap + 1> first_of_{};
  std::array<Time, kHeap> delay_of_{};
  std::array<Lane, kHeap> lanes_;
  Heap<Due> heap_;
};

}  // namespace starling

#pragma once

#include <optional>
#include <utility>

#include "sim/engine/recycling.h"
#include "sim/engine/scheduler.h"

namespace starling {

/// A queue that one coroutine at a time waits on.
template <class Item>
class Channel {
 public:
  /// `what` is a literal that says what the reader waits for.
  Channel(Scheduler& scheduler, const char* what) : scheduler_(&scheduler), what_(what) {}

  void push(Item&& item) {
    items_.push_back(std::move(item));
    scheduler_->wake(reader_);
  }

  /// Await it for the next item. That is empty if the deadline passes first.
  auto pop(Time deadline = kNever) {
    struct [[nodiscard]] Pop : Scheduler::Wait {
      bool await_ready() const { return !channel->items_.empty(); }
      std::optional<Item> await_resume() const { return channel->try_pop(); }

      Channel* channel;
    };
    return Pop{scheduler_->wait(reader_, what_, deadline), this};
  }

 private:
  std::optional<Item> try_pop() {
    if (items_.empty()) return std::nullopt;
    std::optional<Item> first = std::move(items_.front());
    items_.pop_front();
    return first;
  }

  Scheduler* scheduler_;
  const char* what_;
  detail::RecycledList<Item> items_;
  Scheduler::Ticket reader_;
};

}  // namespace starling

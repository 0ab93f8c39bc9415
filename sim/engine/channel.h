#pragma once

#include <list>
#include <optional>
#include <utility>

#include "sim/engine/scheduler.h"

namespace starling {

/// A queue that one coroutine at a time waits on.
template <class Item>
class Channel {
 public:
  /// `what` is a literal that says what the reader waits for.
  Channel(Scheduler& scheduler, const char* what) : scheduler_(&scheduler), what_(what) {}

  void push(Item item) {
    items_.push_back(std::move(item));
    scheduler_->wake(reader_);
  }

  /// Ends the reader's wait, now and later, once the queue is empty.
  void close() {
    closed_ = true;
    scheduler_->wake(reader_);
  }

  std::optional<Item> try_pop() {
    if (items_.empty()) return std::nullopt;
    std::list<Item> first;
    first.splice(first.end(), items_, items_.begin());
    return std::move(first.front());
  }

  /// Empty if the channel closes or the deadline passes first.
  Task<std::optional<Item>> pop(Time deadline = kNever) {
    if (items_.empty() && !closed_) co_await scheduler_->wait(reader_, what_, deadline);
    co_return try_pop();
  }

 private:
  Scheduler* scheduler_;
  const char* what_;
  std::list<Item> items_;
  Scheduler::Ticket reader_;
  bool closed_ = false;
};

}  // namespace starling

#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "sim/base/log.h"

namespace starling {

/// Keeps the warnings about one thing, such as a run, whether or not the log has said them before.
class Notes {
 public:
  /// While it lives, this thread's warnings go to `notes`, which may be null. A thread that works
  /// for another opens one with that thread's current().
  class Scope {
   public:
    explicit Scope(Notes* notes) : outer_(std::exchange(current(), notes)) {}
    ~Scope() { current() = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Notes* outer_;
  };

  static Notes*& current();

  void add(const std::string& warning) {
    const std::scoped_lock lock(mutex_);
    warnings_.insert(warning);
  }
  /// Each once and sorted, so that the order in which threads warned does not show.
  std::vector<std::string> warnings() const {
    const std::scoped_lock lock(mutex_);
    return {warnings_.begin(), warnings_.end()};
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::string> warnings_;
};

/// Makes each value once, and repeats the warnings of its making to everyone who gets it.
template <class Value>
class NotingCache {
 public:
  template <class Make>
  const Value& get(const std::string& key, const Make& make) {
    if (!entries_.contains(key)) {
      Notes notes;
      const Notes::Scope scope(&notes);
      Value value = make();
      entries_.emplace(key, std::pair(std::move(value), notes.warnings()));
    }
    const auto& [value, warnings] = entries_.at(key);
    for (const std::string& warning : warnings) log_warning(warning);
    return value;
  }

 private:
  std::map<std::string, std::pair<Value, std::vector<std::string>>> entries_;
};

}  // namespace starling

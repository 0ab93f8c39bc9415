#include "sim/contacts/contacts.h"

#include <chrono>
#include <future>

#include "sim/base/memory_limit.h"

namespace starling {
namespace {

class RunAhead {
 public:
  explicit RunAhead(ContactSchedule::Next next) : next_(std::move(next)) {}

  std::optional<Encounter> take() {
    while (taken_ == batch_.encounters.size()) {
      if (batch_.error) std::rethrow_exception(batch_.error);
      if (batch_.is_last) return std::nullopt;
      batch_ = coming_.valid() ? coming_.get() : find_batch();
      taken_ = 0;
      if (!batch_.is_last) coming_ = std::async([this] { return find_batch(); });
    }
    // They were written by another core.
    __builtin_prefetch(&batch_.encounters[std::min(taken_ + 8, batch_.encounters.size() - 1)]);
    return batch_.encounters[taken_++];
  }

 private:
  struct Batch {
    std::vector<Encounter> encounters;
    bool is_last = false;
    std::exception_ptr error;
  };

  /// A batch is short in time too, since a run that stops must wait for it.
  Batch find_batch() {
    constexpr std::size_t kMostEncounters = 16'384;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    Batch batch;
    try {
      const Allocations refusable(Allocations::kRefusable);
      while (const std::optional<Encounter> found = next_()) {
        batch.encounters.push_back(*found);
        if (batch.encounters.size() == kMostEncounters ||
            std::chrono::steady_clock::now() > deadline)
          return batch;
      }
    } catch (...) {
      batch.error = std::current_exception();
    }
    batch.is_last = true;
    return batch;
  }

  ContactSchedule::Next next_;
  Batch batch_;
  std::size_t taken_ = 0;
  std::future<Batch> coming_;  ///< Its destructor waits, so it must be destroyed first.
};

}  // namespace

ContactSchedule::Next run_ahead(ContactSchedule::Next next) {
  return [ahead = std::make_shared<RunAhead>(std::move(next))] { return ahead->take(); };
}

}  // namespace starling

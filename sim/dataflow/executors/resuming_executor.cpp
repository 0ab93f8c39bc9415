#include "sim/dataflow/executors/resuming_executor.h"

#include <algorithm>
#include <deque>
#include <unordered_set>
#include <utility>
#include "sim/base/memory_limit.h"
#include "sim/base/random.h"
#include "sim/dataflow/executors/op_run.h"

namespace starling {
namespace {

/// Finds the slots that are still held. Each that is not takes up memory until it is swept out.
class LivingSlots {
 public:
  void add(const std::shared_ptr<Slot>& slot) {
    young_.push_back({slot, slot.get()});
    if (young_.size() < kMostYoung) return;
    // Most die young, and are then still in the cache.
    sweep(young_);
    const auto half = young_.begin() + (std::ssize(young_) / 2);
    std::move(young_.begin(), half, std::back_inserter(old_));
    young_.erase(young_.begin(), half);
    if (old_.size() < most_old_) return;
    sweep(old_);
    most_old_ = old_.size() + (old_.size() / 4);
  }

  std::vector<std::shared_ptr<Slot>> alive() const {
    std::vector<std::shared_ptr<Slot>> slots;
    for (const Entries* entries : {&old_, &young_}) {
      for (const Entry& entry : *entries) {
        if (auto slot = entry.slot.lock()) slots.push_back(std::move(slot));
      }
    }
    return slots;
  }

 private:
  static constexpr std::size_t kMostYoung = 8192;

  struct Entry {
    std::weak_ptr<Slot> slot;
    const void* address;
  };
  using Entries = std::vector<Entry>;

  static void sweep(Entries& entries) {
    constexpr std::size_t kAhead = 16;
    std::size_t kept = 0;
    for (std::size_t next = 0; next < entries.size(); ++next) {
      if (next + kAhead < entries.size()) __builtin_prefetch(entries[next + kAhead].address);
      if (!entries[next].slot.expired()) std::swap(entries[kept++], entries[next]);
    }
    entries.resize(kept);
  }

  Entries young_;
  Entries old_;
  std::size_t most_old_ = 0;
};

/// No allocation in here is refused, since a run that stops for want of memory needs a sound cut.
class ResumingExecutor final : public ResumableExecutor, SnapshotTaker {
 public:
  ResumingExecutor(std::unique_ptr<Executor> inner, const Backend& backend,
                   const RunControl& control, SnapshotStore& store,
                   std::optional<Snapshot> snapshot)
      : backend_(&backend),
        control_(&control),
        store_(&store),
        replaying_(std::move(snapshot)),
        inner_(std::move(inner)) {
    inner_->set_snapshot_taker(this);
    if (replaying_) std::ranges::sort(replaying_->cut.unfinished);
  }

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    const Allocations for_the_cut(Allocations::kWatched);
    for (std::span left(ops); !left.empty(); left = left.subspan(1)) {
      fetch_ahead(left);
      take_note_of(*left.front());
    }
    if (!replaying_) {
      require_inputs(ops);
      inner_->submit(std::move(ops));
      return;
    }
    for (std::unique_ptr<Op>& op : ops) {
      if (std::ranges::binary_search(replaying_->cut.unfinished, op->id)) {
        held_.push_back(std::move(op));
      } else {
        skip(*std::exchange(op, nullptr));
      }
    }
    if (submitted_ >= replaying_->cut.submitted) end_replay();
  }

  bool batches() const override { return inner_->batches(); }
  bool is_ready(const Slot& slot) override { return inner_->is_ready(slot); }

  void wait(Slot& slot) override {
    const Allocations for_the_cut(Allocations::kWatched);
    if (replaying_ && !slot.ready)
      throw StaleSnapshot("the run waits for a value that it had not waited for");
    inner_->wait(slot);
  }

  void note_read(Slot& slot) override {
    const Allocations for_the_cut(Allocations::kWatched);
    if (!slot.data.has_value()) throw StaleSnapshot("the run reads a value that was not saved");
    if (std::exchange(slot.journaled, true)) return;
    // Saving all models at the end reads far more than is worth keeping.
    constexpr std::int64_t kMostBytes = 64 << 20;
    large_reads_ += slot.bytes;
    can_save_ = can_save_ && large_reads_ <= kMostBytes;
    if (!can_save_) return;
    journal_ += backend_->save(slot.data);
    journal_ends_.emplace_back(slot.id, journal_.size());
  }

  void poll() override {
    const Allocations for_the_cut(Allocations::kWatched);
    if (!replaying_) inner_->poll();
    if (replaying_ && control_->interrupt) throw Interrupted();
  }

  void save_to(SnapshotStore& store, std::int64_t most_bytes) override {
    if (replaying_) return;
    const Allocations for_the_cut(Allocations::kWatched);
    asked_ = {&store, most_bytes};
    inner_->poll_now();
    asked_.reset();
  }

  void confirm_replay() const override {
    if (replaying_) throw StaleSnapshot("the run makes fewer ops than it did");
  }

 private:
  struct AskedSnapshot {
    SnapshotStore* store;
    std::int64_t most_bytes;
  };

  void require_inputs(const std::vector<std::unique_ptr<Op>>& ops) const {
    if (unsaved_.empty()) return;
    for (const auto& op : ops) {
      if (std::ranges::any_of(op->inputs,
                              [this](const auto& input) { return unsaved_.contains(input->id); }))
        throw StaleSnapshot("an op needs a value that was not saved");
    }
  }

  void take_note_of(const Op& op) {
    ++submitted_;
    // The words are scrambled apart, each with its place, so that none waits for the one before.
    std::uint64_t sum = 0;
    auto mix = [&sum, place = RandomKey{0}](std::uint64_t word) mutable {
      sum += detail::scramble(word + (place += detail::kGoldenGamma));
    };
    mix(op.id);
    mix(static_cast<std::uint64_t>(op.code));
    for (const std::uint64_t word : op.arguments.words()) mix(word);
    for (const auto& input : op.inputs) mix(input->id);
    digest_ = subkey(digest_, static_cast<std::int64_t>(sum));
    for (const auto& output : op.outputs) outputs_.add(output);
  }

  void skip(const Op& op) {
    for (const auto& output : op.outputs) {
      const auto saved = replaying_->values.find(output->id);
      if (saved != replaying_->values.end())
        output->data = inner_->restore(*backend_, saved->second, replaying_->storage);
      output->ready = true;
    }
  }

  void end_replay() {
    if (submitted_ != replaying_->cut.submitted || digest_ != replaying_->cut.digest)
      throw StaleSnapshot("the run makes other ops than it did");
    for (const auto& slot : outputs_.alive()) {
      if (slot->ready && !slot->data.has_value()) unsaved_.insert(slot->id);
    }
    require_inputs(held_);
    replaying_.reset();
    inner_->submit(std::exchange(held_, {}));
  }

  bool is_due() override { return can_save_ && (asked_ || store_->is_due()); }

  void take_snapshot(std::vector<std::uint64_t> unfinished) override {
    std::vector<std::shared_ptr<Slot>> alive = outputs_.alive();
    // The last snapshot leads to the same failure.
    if (std::ranges::any_of(alive, [](const auto& slot) { return slot->failure != nullptr; }))
      can_save_ = false;
    std::erase_if(alive,
                  [](const auto& slot) { return !slot->data.has_value() || slot->journaled; });
    if (!can_save_ || submitted_ == 0) return;
    auto bytes = std::ssize(journal_);
    for (const auto& slot : alive) bytes += slot->bytes;
    const Cut cut{submitted_, digest_, std::move(unfinished)};
    const auto list_values = [&](const SnapshotStore::Sink& sink) {
      std::size_t start = 0;
      for (const auto& [id, end] : journal_ends_) {
        sink(id, std::string_view(journal_).substr(start, end - start));
        start = end;
      }
      inner_->save_values(*backend_, alive, sink);
    };
    if (asked_ && bytes <= asked_->most_bytes) asked_->store->save(cut, list_values);
    // An interruption that comes with an asked snapshot has no other turn to save its checkpoint.
    if (!asked_ || control_->interrupt) store_->save(cut, list_values);
  }

  const Backend* backend_;
  const RunControl* control_;
  SnapshotStore* store_;
  std::optional<Snapshot> replaying_;
  std::vector<std::unique_ptr<Op>> held_;
  std::unordered_set<std::uint64_t> unsaved_;  ///< Values that the replay skipped, and still holds.
  std::optional<AskedSnapshot> asked_;
  std::uint64_t submitted_ = 0;
  std::uint64_t digest_ = 0;
  LivingSlots outputs_;
  std::string journal_;
  std::deque<std::pair<std::uint64_t, std::size_t>> journal_ends_;
  std::int64_t large_reads_ = 0;
  bool can_save_ = true;
  std::unique_ptr<Executor> inner_;
};

}  // namespace

std::unique_ptr<ResumableExecutor> make_resuming_executor(std::unique_ptr<Executor> inner,
                                                          const Backend& backend,
                                                          const RunControl& control,
                                                          SnapshotStore& store,
                                                          std::optional<Snapshot> snapshot) {
  return std::make_unique<ResumingExecutor>(std::move(inner), backend, control, store,
                                            std::move(snapshot));
}

}  // namespace starling

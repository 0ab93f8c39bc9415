#include "sim/dataflow/distributed/split_executor.h"
#include "sim/base/memory_limit.h"

#include <algorithm>

namespace starling {
namespace {

/// In place of a slot's data while only a rank has it.
struct OnItsRank {};

/// The same for a value that has not been taken out of a checkpoint.
struct StillStored {
  std::string_view bytes;
  std::shared_ptr<const void> storage;
};

class SplitExecutor final : public Executor {
 public:
  SplitExecutor(Transport& transport, Backend& backend, RunControl& control, SplitSettings settings,
                Moves& moves)
      : transport_(&transport),
        backend_(&backend),
        control_(&control),
        batches_(settings.window_bytes.has_value()),
        dispatcher_(transport, std::move(settings), moves) {}

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    counted_unplaced_ += std::ranges::count(ops, false, &Op::is_observation);
    std::ranges::move(ops, std::back_inserter(unplaced_));
    if (counted_unplaced_ < Placer::kStretch) return;
    wait_until([this] { return placed_.size() < kMostPlaced; });
    place_ops();
  }

  bool batches() const override { return batches_; }

  bool is_ready(const Slot& slot) override {
    read_mail();
    return slot.ready;
  }

  void wait(Slot& slot) override {
    if (control_->interrupt) offer_cut();
    if (!slot.ready && RemoteValue::of(slot) == nullptr) place_ops();
    wait_until([&] { return slot.ready; });
    if (const auto* stored = std::any_cast<StillStored>(&slot.data)) {
      slot.data = backend_->load(stored->bytes);
    } else if (slot.data.type() == typeid(OnItsRank)) {
      transport_->send(RemoteValue::of(slot)->rank,
                       rank_protocol::of(rank_protocol::Query{slot.id}));
      slot.data = backend_->load(next_answer().second);
    }
  }

  void poll() override {
    read_mail();
    offer_cut();
  }

  std::any restore(const Backend& /*backend*/, std::string_view bytes,
                   const std::shared_ptr<const void>& storage) const override {
    return StillStored{bytes, storage};
  }

  void save_values(const Backend& /*backend*/, std::span<const std::shared_ptr<Slot>> slots,
                   const ValueSink& sink) override {
    boost::unordered_flat_map<std::uint64_t, int> rank_that_reads;
    for (const auto& [id, placed] : placed_) {
      for (const auto& input : placed.op->inputs) rank_that_reads[input->id] = placed.rank;
    }
    boost::unordered_flat_map<std::uint64_t, std::int64_t> asked;
    std::int64_t asked_bytes = 0;
    const auto save_an_answer = [&] {
      const auto [id, bytes] = next_answer();
      sink(id, bytes);
      asked_bytes -= asked.at(id);
      asked.erase(id);
    };
    for (const std::shared_ptr<Slot>& slot : slots) {
      if (slot->data.type() != typeid(OnItsRank)) {
        sink(slot->id, bytes_of(*slot));
        continue;
      }
      const std::size_t most = memory_is_tight() ? 1 : kMostAsked;
      while (asked_bytes >= kMostBytesAsked || asked.size() >= most) save_an_answer();
      const RemoteValue& known = *RemoteValue::of(*slot);
      transport_->send(known.is_dropped() ? rank_that_reads.at(slot->id) : known.rank,
                       rank_protocol::of(rank_protocol::Query{slot->id}));
      asked_bytes += asked[slot->id] = slot->bytes;
    }
    while (!asked.empty()) save_an_answer();
  }

 private:
  /// submit() blocks above this, or the control plane could queue a whole run.
  static constexpr std::size_t kMostPlaced = 4 * Placer::kStretch;
  /// A checkpoint's values pass through the leader, which holds only so many at a time.
  static constexpr std::int64_t kMostBytesAsked = 32 << 20;
  static constexpr std::size_t kMostAsked = 1024;

  struct Placed {
    std::unique_ptr<Op> op;
    int rank = 0;
  };

  void place_ops() {
    if (unplaced_.empty()) return;
    for (const std::string& definition : backend_->new_definitions())
      tell_all(rank_protocol::Kind::kDefinition, definition);
    const std::vector<int> ranks = dispatcher_.dispatch(unplaced_);
    for (std::size_t place = 0; place < ranks.size(); ++place) {
      const Op& op = *unplaced_[place];
      progress_of_ops_.emplace_back(op.id, op.progress);
      placed_.try_emplace(op.id, Placed{std::move(unplaced_[place]), ranks[place]});
    }
    unplaced_.clear();
    counted_unplaced_ = 0;
  }

  void tell_all(rank_protocol::Kind kind, const std::string& body = {}) {
    for (int rank = 0; rank < transport_->ranks(); ++rank)
      transport_->send(rank, rank_protocol::plain(kind, body));
  }

  template <class Condition>
  void wait_until(Condition condition) {
    for (read_mail(); !condition(); offer_cut()) {
      if (std::optional<RankMessage> message = rank_protocol::next_if_soon(*transport_, kLeader))
        read(*message);
      read_mail();
    }
  }

  RankMessage next_of_kind(rank_protocol::Kind kind) {
    while (true) {
      RankMessage message = rank_protocol::next(*transport_, kLeader);
      if (rank_protocol::kind_of(message) == kind) return message;
      read(message);
    }
  }

  /// A value's id and bytes.
  std::pair<std::uint64_t, std::string> next_answer() {
    RankMessage message = next_of_kind(rank_protocol::Kind::kAnswer);
    const auto answer = rank_protocol::open<rank_protocol::Answer>(message);
    if (answer.fault.has_failed)
      throw Abandoned("a rank could not hand over a value: " + answer.fault.cause);
    return {answer.value, std::move(message.body)};
  }

  void read_mail() {
    while (std::optional<RankMessage> message = transport_->mailbox(kLeader).take()) read(*message);
  }

  void read(RankMessage& message) {
    switch (rank_protocol::kind_of(message)) {
      case rank_protocol::Kind::kDone:
        return retire(rank_protocol::open<rank_protocol::Done>(message), message.body);
      case rank_protocol::Kind::kWant:
        return deliver(rank_protocol::open<rank_protocol::Want>(message).move);
      default:
        // It is how a rank says why it has given up. Whoever ends the run still needs the message.
        std::string cause = message.body;
        transport_->mailbox(kLeader).put(std::move(message));
        throw Abandoned(cause);
    }
  }

  std::string bytes_of(const Slot& slot) const {
    const auto* stored = std::any_cast<StillStored>(&slot.data);
    return stored != nullptr ? std::string(stored->bytes) : backend_->save(slot.data);
  }

  void deliver(std::uint64_t move) {
    const auto [slot, rank] = dispatcher_.take_offer(move);
    transport_->send(rank, rank_protocol::of(rank_protocol::Delivery{move}, bytes_of(*slot)));
  }

  void retire(const rank_protocol::Done& done, std::string_view body) {
    for (const rank_protocol::Result& result : done.results) {
      Slot& slot = **std::ranges::find(placed_.at(result.op).op->outputs, result.value, &Slot::id);
      slot.failure = rank_protocol::failure_of(result.fault);
      if (!slot.failure) slot.data = backend_->load(body.substr(0, result.length));
      body.remove_prefix(result.length);
    }
    for (const std::uint64_t id : done.ops) {
      const Op& op = *placed_.at(id).op;
      for (const auto& output : op.outputs) {
        if (!output->failure && !output->data.has_value()) output->data = OnItsRank();
        output->ready = true;
      }
      Dispatcher::retire(op);
      placed_.erase(id);
    }
    for (; !progress_of_ops_.empty() && !placed_.contains(progress_of_ops_.front().first);
         progress_of_ops_.pop_front())
      control_->progress = progress_of_ops_.front().second;
  }

  void offer_cut() {
    const bool interrupted = control_->interrupt;
    if (wants_cut(interrupted)) {
      tell_all(rank_protocol::Kind::kPause);
      for (int rank = 0; rank < transport_->ranks(); ++rank)
        next_of_kind(rank_protocol::Kind::kPaused);
      std::vector<std::uint64_t> unfinished = ids_of(unplaced_);
      for (const auto& [id, placed] : placed_) unfinished.push_back(id);
      snapshot_taker_->take_snapshot(std::move(unfinished));
      if (!interrupted) tell_all(rank_protocol::Kind::kGoOn);
    }
    if (interrupted) throw Interrupted();
  }

  Transport* transport_;
  Backend* backend_;
  RunControl* control_;
  bool batches_;
  Dispatcher dispatcher_;
  std::vector<std::unique_ptr<Op>> unplaced_;
  std::size_t counted_unplaced_ = 0;  ///< Observations are not, so they never end a stretch.
  boost::unordered_flat_map<std::uint64_t, Placed> placed_;  ///< By id, until they are done.
  std::deque<std::pair<std::uint64_t, double>> progress_of_ops_;
};

}  // namespace

std::unique_ptr<Executor> make_split_executor(Transport& transport, Backend& backend,
                                              RunControl& control, SplitSettings settings,
                                              Moves& moves) {
  return std::make_unique<SplitExecutor>(transport, backend, control, std::move(settings), moves);
}

}  // namespace starling

#include "sim/dataflow/distributed/split_executor.h"

#include <thread>
#include <utility>

#include "sim/base/memory_limit.h"
#include "sim/base/notes.h"
#include "sim/dataflow/distributed/rank_queue.h"
#include "sim/dataflow/executors/op_run.h"

namespace starling {
namespace {

/// Its threads all do the same: read the mail, then move values, and only then compute. One more,
/// the courier, never computes, so that another rank need not wait for a long op to end.
class Worker {
 public:
  Worker(Transport& transport, int rank, const WorkerContext& context)
      : transport_(&transport),
        rank_(rank),
        mailbox_(&transport.mailbox(rank)),
        context_(&context),
        backend_(context.backend),
        queue_(context.look_ahead_bytes) {}

  void run() {
    {
      const auto help = [this, notes = Notes::current()](Role role) {
        const Notes::Scope scope(notes);
        work(role);
      };
      std::vector<std::jthread> others;
      if (backend_->batching() == nullptr) {
        for (int thread = 1; thread < context_->threads; ++thread)
          others.emplace_back(help, Role::kComputer);
        others.emplace_back(help, Role::kCourier);
      }
      work(Role::kComputer);
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Step = RankQueue::Step;
  using Clock = std::chrono::steady_clock;

  enum class Role : std::uint8_t { kComputer, kCourier };

  /// The leader hears of small ops in bunches.
  static constexpr std::chrono::milliseconds kBetweenReports{2};

  void work(Role role) {
    Lock lock(mutex_);
    try {
      while (!has_ended_) {
        const std::uint64_t heard = mailbox_->rings();
        if (communicate(lock)) {
          if (role == Role::kCourier && idle_ > 0) mailbox_->ring();
          continue;
        }
        if (role == Role::kComputer && compute_something(lock)) continue;
        report();
        confirm_pause();
        rank_protocol::require_all_ranks(*transport_);
        const int counted = role == Role::kComputer ? 1 : 0;
        idle_ += counted;
        lock.unlock();
        role == Role::kComputer ? transport_->wait_idly(rank_, heard) : mailbox_->wait(heard);
        lock.lock();
        idle_ -= counted;
      }
    } catch (...) {
      if (!lock) lock.lock();
      failure_ = std::current_exception();
      has_ended_ = true;
    }
    mailbox_->ring();
  }

  bool communicate(Lock& lock) {
    if (std::optional<RankMessage> message = mailbox_->take()) {
      read(*message);
      return true;
    }
    while (const Step* step = is_paused_ ? nullptr : queue_.next_to_want())
      transport_->send(step->move.other_end,
                       rank_protocol::of(rank_protocol::Want{step->move.number}));
    if (answer_a_query(lock)) return true;
    if (Step* step = queue_.next_move()) {
      step->action == RankQueue::Action::kSend ? send(*step, lock) : receive(*step, lock);
      return true;
    }
    return false;
  }

  bool compute_something(Lock& lock) {
    // The leader will soon ask for a checkpoint, which needs what room is left.
    Step* step = is_paused_ || memory_is_full() ? nullptr : queue_.next_computation();
    if (step == nullptr) return false;
    if (idle_ > 0) mailbox_->ring();
    backend_->batching() != nullptr ? compute_window(*step) : compute(*step, lock);
    if (Clock::now() - last_report_ >= kBetweenReports) report();
    return true;
  }

  void confirm_pause() {
    if (!owes_pause_ || computing_ > 0) return;
    owes_pause_ = false;
    transport_->send(kLeader, rank_protocol::plain(rank_protocol::Kind::kPaused));
  }

  void read(RankMessage& message) {
    using enum rank_protocol::Kind;
    switch (rank_protocol::kind_of(message)) {
      case kDefinition:
        return backend_->define(message.body);
      case kOrders:
        return queue_.add(rank_protocol::open<rank_protocol::Orders>(message));
      case kWant:
        return queue_.note_want(rank_protocol::open<rank_protocol::Want>(message).move);
      case kDelivery:
        return queue_.note_delivery(rank_protocol::open<rank_protocol::Delivery>(message),
                                    std::move(message.body));
      case kQuery:
        return look_up(rank_protocol::open<rank_protocol::Query>(message));
      case kPause:
        is_paused_ = owes_pause_ = true;
        return;
      case kGoOn:
        is_paused_ = false;
        in_use_.reset();
        return;
      case kEnd:
        has_ended_ = true;
        return;
      default:
        throw std::logic_error("a rank got a message that was meant for the leader");
    }
  }

  /// Only a checkpoint asks for a value that has been dropped, and then all ranks have paused.
  void look_up(const rank_protocol::Query& query) {
    RankQueue::Trace trace{queue_.held(query.value)};
    if (!trace.slot) {
      if (!in_use_) in_use_ = queue_.values_in_use();
      trace = in_use_->at(query.value);
    }
    if (trace.source) {
      transport_->send(*trace.source, rank_protocol::of(query));
    } else {
      queried_.push_back(std::move(trace.slot));
    }
  }

  /// A value that cannot be packed, as for want of memory, travels as a failure.
  std::pair<rank_protocol::Fault, std::string> pack(const Slot& slot, Lock& lock) {
    std::pair<rank_protocol::Fault, std::string> packed{rank_protocol::fault_of(slot.failure), ""};
    if (slot.failure) return packed;
    lock.unlock();
    try {
      packed.second = backend_->save(slot.data);
    } catch (const std::exception& error) {
      packed.first = {.has_failed = true, .op_id = slot.id, .cause = cause_of(error)};
    }
    lock.lock();
    return packed;
  }

  bool answer_a_query(Lock& lock) {
    const auto ready = std::ranges::find(queried_, true, &Slot::ready);
    if (ready == queried_.end()) return false;
    const std::shared_ptr<Slot> slot = std::move(*ready);
    queried_.erase(ready);
    auto [fault, body] = pack(*slot, lock);
    transport_->send(kLeader,
                     rank_protocol::of(rank_protocol::Answer{slot->id, fault}, std::move(body)));
    return true;
  }

  void send(Step& step, Lock& lock) {
    const std::shared_ptr<Slot>& slot = step.ops.front()->inputs.front();
    auto [fault, body] = pack(*slot, lock);
    transport_->send(
        step.move.other_end,
        rank_protocol::of(rank_protocol::Delivery{step.move.number, fault}, std::move(body)));
    queue_.finish(step, slot.use_count() == 1 ? slot->bytes : 0);
  }

  void receive(Step& step, Lock& lock) {
    Slot& slot = *step.ops.front()->outputs.front();
    std::any data;
    lock.unlock();
    try {
      if (!step.fault.has_failed) data = backend_->load(std::exchange(step.body, {}));
    } catch (const std::exception& error) {
      step.fault = {.has_failed = true, .op_id = slot.id, .cause = cause_of(error)};
    }
    lock.lock();
    slot.data = std::move(data);
    slot.failure = rank_protocol::failure_of(step.fault);
    slot.ready = true;
    queue_.note_ready(slot);
    queue_.finish(step, 0);
  }

  void compute(Step& step, Lock& lock) {
    Op& op = *step.ops.front();
    OpRun run(op);
    ++computing_;
    lock.unlock();
    run.compute(*backend_);
    lock.lock();
    --computing_;
    const std::int64_t freed = run.publish();
    done_.ops.push_back(op.id);
    for (const auto& output : op.outputs) note_made(op.id, *output);
    queue_.finish(step, freed);
  }

  /// There is only one thread, so nothing else touches the slots meanwhile.
  void compute_window(Step& step) {
    std::vector<std::pair<std::uint64_t, std::weak_ptr<Slot>>> outputs;
    for (const std::unique_ptr<Op>& op : step.ops) {
      done_.ops.push_back(op->id);
      for (const auto& output : op->outputs) outputs.emplace_back(op->id, output);
    }
    run_windows(std::array{BatchWindow{backend_->batching(), step.ops}}, context_->timer);
    std::int64_t freed = step.bytes_made;
    for (const auto& [op, handle] : outputs) {
      const std::shared_ptr<Slot> output = handle.lock();
      if (!output) continue;
      freed -= output->bytes;
      note_made(op, *output);
    }
    queue_.finish(step, freed);
  }

  void note_made(std::uint64_t op, Slot& output) {
    queue_.note_ready(output);
    if (!output.failure && output.bytes > 0) return;
    const std::string bytes = output.failure ? "" : backend_->save(output.data);
    done_.results.push_back({op, output.id, bytes.size(), rank_protocol::fault_of(output.failure)});
    done_body_ += bytes;
  }

  void report() {
    if (done_.ops.empty()) return;
    transport_->send(kLeader,
                     rank_protocol::of(std::exchange(done_, {}), std::exchange(done_body_, {})));
    last_report_ = Clock::now();
  }

  Transport* transport_;
  int rank_;
  Mailbox* mailbox_;
  const WorkerContext* context_;
  Backend* backend_;

  std::mutex mutex_;
  RankQueue queue_;
  std::deque<std::shared_ptr<Slot>> queried_;
  std::optional<boost::unordered_flat_map<std::uint64_t, RankQueue::Trace>> in_use_;
  rank_protocol::Done done_;
  std::string done_body_;
  Clock::time_point last_report_;
  int computing_ = 0;
  int idle_ = 0;
  bool is_paused_ = false;
  bool owes_pause_ = false;
  bool has_ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace

void work_for_leader(Transport& transport, int rank, const WorkerContext& context) {
  Worker(transport, rank, context).run();
}

}  // namespace starling

#include "sim/split/worker.h"

#include <thread>
#include <utility>

#include "sim/graph/op_run.h"
#include "sim/memory/memory_limit.h"
#include "sim/notes.h"
#include "sim/split/agenda.h"

namespace starling {
namespace {

/// Its threads all do the same: read the mail, then move values, and only then compute. One more,
/// the courier, never computes, so that another rank need not wait for a long op to end.
class Worker {
 public:
  Worker(Post& post, int rank, const Workshop& workshop)
      : post_(&post),
        rank_(rank),
        mailbox_(&post.mailbox(rank)),
        workshop_(&workshop),
        backend_(workshop.backend),
        agenda_(workshop.look_ahead_bytes) {}

  void run() {
    {
      const auto help = [this, notes = Notes::current()](Role role) {
        const Notes::Scope scope(notes);
        work(role);
      };
      std::vector<std::jthread> others;
      if (backend_->batching() == nullptr) {
        for (int thread = 1; thread < workshop_->threads; ++thread)
          others.emplace_back(help, Role::kComputer);
        others.emplace_back(help, Role::kCourier);
      }
      work(Role::kComputer);
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Step = Agenda::Step;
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
        letters::require_all_ranks(*post_);
        const int counted = role == Role::kComputer ? 1 : 0;
        idle_ += counted;
        lock.unlock();
        role == Role::kComputer ? post_->wait_idly(rank_, heard) : mailbox_->wait(heard);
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
    if (std::optional<Letter> letter = mailbox_->take()) {
      read(*letter);
      return true;
    }
    while (const Step* step = is_paused_ ? nullptr : agenda_.next_to_want())
      post_->send(step->move.other_end, letters::of(letters::Want{step->move.number}));
    if (answer_a_query(lock)) return true;
    if (Step* step = agenda_.next_move()) {
      step->action == Agenda::Action::kSend ? send(*step, lock) : receive(*step, lock);
      return true;
    }
    return false;
  }

  bool compute_something(Lock& lock) {
    // The leader will soon ask for a checkpoint, which needs what room is left.
    Step* step = is_paused_ || memory_is_full() ? nullptr : agenda_.next_computation();
    if (step == nullptr) return false;
    if (idle_ > 0) mailbox_->ring();
    backend_->batching() != nullptr ? compute_window(*step) : compute(*step, lock);
    if (Clock::now() - last_report_ >= kBetweenReports) report();
    return true;
  }

  void confirm_pause() {
    if (!owes_pause_ || computing_ > 0) return;
    owes_pause_ = false;
    post_->send(kLeader, letters::plain(letters::Kind::kPaused));
  }

  void read(Letter& letter) {
    using enum letters::Kind;
    switch (letters::kind_of(letter)) {
      case kDefinition:
        return backend_->define(letter.body);
      case kOrders:
        return agenda_.add(letters::open<letters::Orders>(letter));
      case kWant:
        return agenda_.note_want(letters::open<letters::Want>(letter).move);
      case kDelivery:
        return agenda_.note_delivery(letters::open<letters::Delivery>(letter),
                                     std::move(letter.body));
      case kQuery:
        return look_up(letters::open<letters::Query>(letter));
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
        throw std::logic_error("a rank got a letter that was meant for the leader");
    }
  }

  /// Only a checkpoint asks for a value that has been dropped, and then all ranks have paused.
  void look_up(const letters::Query& query) {
    Agenda::Trace trace{agenda_.held(query.value)};
    if (!trace.slot) {
      if (!in_use_) in_use_ = agenda_.values_in_use();
      trace = in_use_->at(query.value);
    }
    if (trace.source) {
      post_->send(*trace.source, letters::of(query));
    } else {
      queried_.push_back(std::move(trace.slot));
    }
  }

  /// A value that cannot be packed, as for want of memory, travels as a failure.
  std::pair<letters::Fault, std::string> pack(const Slot& slot, Lock& lock) {
    std::pair<letters::Fault, std::string> packed{letters::fault_of(slot.failure), ""};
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
    post_->send(kLeader, letters::of(letters::Answer{slot->id, fault}, std::move(body)));
    return true;
  }

  void send(Step& step, Lock& lock) {
    const std::shared_ptr<Slot>& slot = step.ops.front()->inputs.front();
    auto [fault, body] = pack(*slot, lock);
    post_->send(step.move.other_end,
                letters::of(letters::Delivery{step.move.number, fault}, std::move(body)));
    agenda_.finish(step, slot.use_count() == 1 ? slot->bytes : 0);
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
    slot.failure = letters::failure_of(step.fault);
    slot.ready = true;
    agenda_.note_ready(slot);
    agenda_.finish(step, 0);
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
    agenda_.finish(step, freed);
  }

  /// There is only one thread, so nothing else touches the slots meanwhile.
  void compute_window(Step& step) {
    std::vector<std::pair<std::uint64_t, std::weak_ptr<Slot>>> outputs;
    for (const std::unique_ptr<Op>& op : step.ops) {
      done_.ops.push_back(op->id);
      for (const auto& output : op->outputs) outputs.emplace_back(op->id, output);
    }
    run_windows(std::array{OpWindow{backend_->batching(), step.ops}}, workshop_->timer);
    std::int64_t freed = step.bytes_made;
    for (const auto& [op, handle] : outputs) {
      const std::shared_ptr<Slot> output = handle.lock();
      if (!output) continue;
      freed -= output->bytes;
      note_made(op, *output);
    }
    agenda_.finish(step, freed);
  }

  void note_made(std::uint64_t op, Slot& output) {
    agenda_.note_ready(output);
    if (!output.failure && output.bytes > 0) return;
    const std::string bytes = output.failure ? "" : backend_->save(output.data);
    done_.results.push_back({op, output.id, bytes.size(), letters::fault_of(output.failure)});
    done_body_ += bytes;
  }

  void report() {
    if (done_.ops.empty()) return;
    post_->send(kLeader, letters::of(std::exchange(done_, {}), std::exchange(done_body_, {})));
    last_report_ = Clock::now();
  }

  Post* post_;
  int rank_;
  Mailbox* mailbox_;
  const Workshop* workshop_;
  Backend* backend_;

  std::mutex mutex_;
  Agenda agenda_;
  std::deque<std::shared_ptr<Slot>> queried_;
  std::optional<boost::unordered_flat_map<std::uint64_t, Agenda::Trace>> in_use_;
  letters::Done done_;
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

void work_for_leader(Post& post, int rank, const Workshop& workshop) {
  Worker(post, rank, workshop).run();
}

}  // namespace starling

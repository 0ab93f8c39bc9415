#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/container/flat_map.hpp>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <queue>
#include <utility>

#include "sim/base/memory_limit.h"
#include "sim/base/notes.h"
#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/batch_plan.h"
#include "sim/dataflow/executors/op_run.h"

namespace starling {
namespace {

/// submit() blocks above this, or the control plane could queue a whole run.
constexpr std::size_t kMaxQueuedOps = std::size_t{1} << 16U;
/// It also blocks while each worker has this many to choose from, so that ops are not made long
/// before they run.
constexpr std::size_t kPlentyReady = 256;
constexpr std::chrono::milliseconds kInterruptPoll{50};
/// A worker takes the lock once for about this much work.
constexpr std::chrono::microseconds kGroupTime{500};
constexpr std::size_t kMostInAGroup = 32;

using Clock = std::chrono::steady_clock;

std::int64_t output_bytes(const Op& op) {
  std::int64_t bytes = 0;
  for (const auto& output : op.outputs) bytes += output->bytes;
  return bytes;
}

/// The lock is mostly held for less time than it takes a thread to sleep and wake.
void relock(std::unique_lock<std::mutex>& lock) {
  constexpr int kTries = 200;
  for (int tries = 0; tries < kTries; ++tries) {
    if (lock.try_lock()) return;
  }
  lock.lock();
}

/// Workers take the oldest ready ops, small ones in groups. How they are grouped depends on the
/// wall clock, which cannot change what a pure op gives. The oldest unfinished op may always run;
/// any other is charged for the memory that it adds until all older ops have finished, and waits
/// while memory is tight.
class PoolExecutor final : public Executor {
 public:
  PoolExecutor(const Backend& backend, RunControl& control, int threads,
               std::int64_t look_ahead_bytes)
      : backend_(&backend),
        control_(&control),
        threads_(threads),
        budget_(look_ahead_bytes),
        pool_(threads) {
    const auto help = [this, notes = Notes::current()] {
      const Notes::Scope scope(notes);
      try {
        work();
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        failure_ = std::current_exception();
        op_finished_.notify_one();
      }
    };
    for (int i = 0; i < threads; ++i) boost::asio::post(pool_, help);
  }

  ~PoolExecutor() override {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    work_changed_.notify_all();
    pool_.join();
  }

  PoolExecutor(const PoolExecutor&) = delete;
  PoolExecutor& operator=(const PoolExecutor&) = delete;

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    order_frugally(ops);
    std::unique_lock lock(mutex_);
    wait_until(
        lock,
        [this] { return queue_.size() < kMaxQueuedOps && ready_.size() < kPlentyReady * threads_; },
        ops);
    for (std::unique_ptr<Op>& op : ops) {
      for (const auto& input : op->inputs) {
        if (input->ready) continue;
        input->waiting.push_back(op.get());
        ++op->missing_inputs;
      }
      op->place = first_place_ + queue_.size();
      if (op->missing_inputs == 0) ready_.push(op->place);
      queue_.push_back({std::move(op)});
    }
    work_changed_.notify_all();
  }

  bool is_ready(const Slot& slot) override {
    const std::scoped_lock lock(mutex_);
    return slot.ready;
  }

  void wait(Slot& slot) override {
    std::unique_lock lock(mutex_);
    if (control_->interrupt) offer_cut(lock, {});
    wait_until(lock, [&] { return slot.ready; });
  }

  void poll() override {
    if (!control_->interrupt && !wants_cut(false)) return;
    std::unique_lock lock(mutex_);
    offer_cut(lock, {});
  }

 private:
  struct Queued {
    std::unique_ptr<Op> op;  ///< Null once it has finished.
    std::int64_t charge = 0;
  };

  struct Started {
    Op* op;
    OpRun run;
    Clock::duration cost;
  };
  struct Group {
    std::vector<Started> ops;
    Clock::duration expected_cost{};
  };

  template <class Condition>
  void wait_until(std::unique_lock<std::mutex>& lock, Condition condition,
                  std::span<const std::unique_ptr<Op>> incoming = {}) {
    while (!condition()) {
      // A worker wakes this thread only when it can go on; waking it for every op costs a core.
      can_go_on_ = condition;
      op_finished_.wait_for(lock, kInterruptPoll, condition);
      can_go_on_ = nullptr;
      offer_cut(lock, incoming);
    }
  }

  void offer_cut(std::unique_lock<std::mutex>& lock,
                 std::span<const std::unique_ptr<Op>> incoming) {
    if (failure_) std::rethrow_exception(failure_);
    const bool interrupted = control_->interrupt;
    if (wants_cut(interrupted)) {
      paused_ = true;
      op_finished_.wait(lock, [this] { return running_ == 0 || failure_; });
      if (failure_) std::rethrow_exception(failure_);
      std::vector<std::uint64_t> ids = ids_of(incoming);
      for (const Queued& queued : queue_) {
        if (queued.op) ids.push_back(queued.op->id);
      }
      snapshot_taker_->take_snapshot(std::move(ids));
      paused_ = interrupted;
      work_changed_.notify_all();
    }
    if (interrupted) throw Interrupted();
  }

  void work() {
    std::unique_lock lock(mutex_);
    Group group;
    std::vector<std::unique_ptr<Op>> finished;  // They are freed outside the lock.
    while (!stopping_) {
      fill(group);
      if (group.ops.empty()) {
        work_changed_.wait(lock);
        continue;
      }

      ++running_;
      lock.unlock();
      finished.clear();
      compute(group.ops);
      relock(lock);
      --running_;
      std::vector<Op*> successors;
      for (Started& done : group.ops) {
        usual_cost_[done.op->code] = done.cost;
        charge(*done.op, -done.run.publish());
        finished.push_back(std::move(queue_[done.op->place - first_place_].op));
        if (Op* successor = finish(*done.op)) successors.push_back(successor);
      }
      group.ops.clear();
      group.expected_cost = {};
      for (Op* successor : successors) {
        if (has_room(group, *successor) && may_start(*successor)) {
          start(*successor, group);
        } else {
          ready_.push(successor->place);
        }
      }
      if (!ready_.empty()) work_changed_.notify_all();
      if (paused_ || (can_go_on_ && can_go_on_())) op_finished_.notify_one();
    }
  }

  void compute(std::vector<Started>& group) const {
    // Neighbours with one code are timed together.
    for (std::size_t first = 0, end = 0; first < group.size(); first = end) {
      const Clock::time_point start = Clock::now();
      for (bool goes_on = true; goes_on;) {
        OpRun& run = group[end++].run;
        goes_on = end < group.size() && group[end].op->code == group[first].op->code;
        if (goes_on) run.precede(group[end].run);
        run.compute(*backend_);
      }
      const Clock::duration each = (Clock::now() - start) / (end - first);
      for (std::size_t i = first; i < end; ++i) group[i].cost = each;
    }
  }

  Clock::duration expected_cost(const Op& op) const {
    const auto known = usual_cost_.find(op.code);
    return known != usual_cost_.end() ? known->second : kGroupTime;
  }

  bool has_room(const Group& group, const Op& op) const {
    return group.ops.empty() || (group.ops.size() < kMostInAGroup &&
                                 group.expected_cost + expected_cost(op) <= kGroupTime);
  }

  /// Adds the oldest ready ops, but leaves the other workers their share.
  void fill(Group& group) {
    const std::size_t share = (group.ops.size() + ready_.size() + threads_ - 1) / threads_;
    while (!ready_.empty() && group.ops.size() < share) {
      Op& op = *queue_[ready_.top() - first_place_].op;
      if (!has_room(group, op) || !may_start(op)) return;
      ready_.pop();
      start(op, group);
    }
  }

  void start(Op& op, Group& group) {
    charge(op, output_bytes(op));
    group.ops.push_back({&op, OpRun(op)});
    group.expected_cost += expected_cost(op);
  }

  bool may_start(const Op& op) const {
    if (paused_ || control_->interrupt) return false;
    return op.place == first_place_ ||
           (charged_ + output_bytes(op) <= budget_ && !memory_is_tight());
  }

  void charge(const Op& op, std::int64_t bytes) {
    queue_[op.place - first_place_].charge += bytes;
    charged_ += bytes;
  }

  /// Returns an op that should run next because it frees what `op` made: that is still in this
  /// core's cache, and folding each client's model at once keeps a large round small.
  Op* finish(Op& op) {
    Op* successor = nullptr;
    for (const auto& output : op.outputs) {
      const bool one_reader = output.use_count() == 2;  // The other owner is `op`.
      for (Op* reader : std::exchange(output->waiting, {})) {
        if (--reader->missing_inputs > 0) continue;
        if (one_reader && successor == nullptr && frees_memory(*reader, op)) {
          successor = reader;
        } else {
          ready_.push(reader->place);
        }
      }
    }
    if (op.place == first_place_)
      control_->progress = std::max<double>(control_->progress, op.progress);
    op.outputs.clear();
    for (; !queue_.empty() && !queue_.front().op; queue_.pop_front(), ++first_place_)
      charged_ -= queue_.front().charge;
    return successor;
  }

  static bool frees_memory(const Op& reader, const Op& producer) {
    std::int64_t freed = 0;
    for (const auto& input : reader.inputs) {
      const bool just_made = std::ranges::find(producer.outputs, input) != producer.outputs.end();
      if (input.use_count() == (just_made ? 2 : 1)) freed += input->bytes;
    }
    return freed >= output_bytes(reader);
  }

  const Backend* backend_;
  RunControl* control_;
  std::size_t threads_;
  std::int64_t budget_;

  std::mutex mutex_;
  std::condition_variable work_changed_;
  std::condition_variable op_finished_;
  std::function<bool()> can_go_on_;
  std::deque<Queued> queue_;  ///< From the oldest unfinished op on, as they were submitted.
  std::size_t first_place_ = 0;
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready_;
  boost::container::flat_map<OpCode, Clock::duration>
      usual_cost_;  ///< That of the last op with each code.
  std::int64_t charged_ = 0;
  int running_ = 0;
  bool paused_ = false;
  bool stopping_ = false;
  std::exception_ptr failure_;  ///< Of a worker between ops, as when an allocation fails there.
  boost::asio::thread_pool pool_;
};

}  // namespace

std::unique_ptr<Executor> make_pool_executor(const Backend& backend, RunControl& control,
                                             int threads, std::int64_t look_ahead_bytes) {
  return std::make_unique<PoolExecutor>(backend, control, threads, look_ahead_bytes);
}

}  // namespace starling

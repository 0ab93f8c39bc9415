#pragma once

#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>

#include "sim/dataflow/executors/windows.h"

namespace starling {

/// Lets runs that go side by side, each on a thread of its own, share their batches. In each turn,
/// every run brings its next window of ops, and all the windows run as one. So the batches follow
/// from the runs alone, and never from timing.
///
/// The runs save their checkpoints between the same two turns, and so resume in step.
class Lockstep {
 public:
  /// What a run brings to a turn.
  struct Turn {
    BatchWindow window;
    std::vector<BatchWindow> observations;  ///< These run afterwards, one after another.
    bool is_interrupted = false;
    bool wants_checkpoint = false;
    std::function<void()> save_checkpoint;
  };

  /// One run's place. Every place must be taken, or the other runs would wait for ever.
  class Seat {
   public:
    Seat(Lockstep& all, std::size_t number) : all_(&all), number_(number) {}
    /// A run that ends without finish() interrupts the others.
    ~Seat();
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

    bool is_alone() const { return all_->seats_ == 1; }
    /// Returns once the window has run. Throws Interrupted, or what saving the checkpoint threw.
    void take(const Turn& turn);
    /// Leaves, and waits until no other run could resume from a turn that this one had a part in.
    void finish();

   private:
    Lockstep* all_;
    std::size_t number_;
    bool has_left_ = false;
  };

  explicit Lockstep(std::size_t seats, BatchTimer timer = {})
      : seats_(seats), timer_(std::move(timer)), present_(seats) {}

 private:
  struct Waiter {
    const Turn* turn = nullptr;
    bool is_done = false;
    std::exception_ptr error;
  };

  void play_turn();
  void run_observations();

  const std::size_t seats_;
  const BatchTimer timer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::size_t, Waiter*> waiting_;
  std::size_t present_;
  std::uint64_t checkpoints_ = 0;
  bool is_interrupted_ = false;
};

}  // namespace starling

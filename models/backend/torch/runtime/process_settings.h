#pragma once

#include <functional>

// All that Starling changes in LibTorch for the whole process is here, so that it can be undone.

namespace starling {

/// Call it before any work with tensors on a thread.
void prepare_thread();
/// While it lives, this thread's ops use as many threads as the host of BorrowedLibTorch had set.
class ThreadsOfHost {
 public:
  ThreadsOfHost();
  ~ThreadsOfHost();
  ThreadsOfHost(const ThreadsOfHost&) = delete;
  ThreadsOfHost& operator=(const ThreadsOfHost&) = delete;
};

/// Makes a GPU's arithmetic repeatable.
void prepare_for_gpus(bool allows_tf32);

/// For a process that is not Starling's own. While it lives, LibTorch has the defaults that the
/// program would find, and at its end it has again what it had before. There may be one at a time.
class BorrowedLibTorch {
 public:
  BorrowedLibTorch();
  ~BorrowedLibTorch();
  BorrowedLibTorch(const BorrowedLibTorch&) = delete;
  BorrowedLibTorch& operator=(const BorrowedLibTorch&) = delete;

 private:
  std::function<void()> restore_;
};

/// Makes this thread's CPU tensors reuse the buffers of earlier ones of the same length. A run
/// makes and drops model-sized tensors all the time, and malloc either gives each back to the
/// kernel, to be faulted in again, or lets small long-lived objects split the holes.
void pool_cpu_buffers();
/// Gives LibTorch its own allocator back, and frees the idle buffers. Tensors stay valid.
void stop_pooling_cpu_buffers();

}  // namespace starling

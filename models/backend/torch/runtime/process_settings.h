#pragma once

#include <functional>

// All that Starling changes in LibTorch for the whole process is here, so that it can be undone.

namespace starling {

/// Call it before any work with tensors on a thread.
void prepare_thread();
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

}  // namespace starling

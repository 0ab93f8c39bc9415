#pragma once

#include <semaphore.h>

namespace starling {

/// The cores that the runs of one process share. Locking it takes one, and waits if none is free.
///
/// It is POSIX's semaphore, since GCC's std::counting_semaphore can leave a thread asleep for good
/// while a core is free.
class CoreQuota {
 public:
  explicit CoreQuota(int cores) { sem_init(&free_cores_, 0, cores); }
  ~CoreQuota() { sem_destroy(&free_cores_); }
  CoreQuota(const CoreQuota&) = delete;
  CoreQuota& operator=(const CoreQuota&) = delete;

  void lock() {
    // Only a signal makes the wait fail.
    while (sem_wait(&free_cores_) != 0) {
    }
  }
  void unlock() { sem_post(&free_cores_); }

 private:
  sem_t free_cores_{};
};

}  // namespace starling

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace starling {

/// The address of the control plane. It lives beside rank 0's worker.
inline constexpr int kLeader = -1;

/// A message between the parts of a split run. It takes wall time only, and no virtual time.
struct RankMessage {
  std::uint64_t kind = 0;
  std::vector<std::uint64_t> words;
  std::string body;  ///< The bytes of values, which are too many to copy into words.
};

/// Any thread may put messages in and take them out.
class Mailbox {
 public:
  void put(RankMessage message) {
    {
      const std::scoped_lock lock(mutex_);
      messages_.push_back(std::move(message));
      has_mail_ = true;
    }
    ring();
  }

  std::optional<RankMessage> take() {
    if (!has_mail_) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    if (messages_.empty()) return std::nullopt;
    RankMessage message = std::move(messages_.front());
    messages_.pop_front();
    has_mail_ = !messages_.empty();
    return message;
  }

  /// Wakes all who wait, as a message does.
  void ring() {
    {
      const std::scoped_lock lock(mutex_);
      ++rings_;
    }
    rung_.notify_all();
  }
  std::uint64_t rings() const { return rings_; }
  /// Waits for a ring after those that were `heard`, but briefly, so that the caller can look
  /// around.
  void wait(std::uint64_t heard) {
    std::unique_lock lock(mutex_);
    rung_.wait_for(lock, std::chrono::milliseconds(50), [&] { return rings_ != heard; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  std::deque<RankMessage> messages_;
  std::atomic<bool> has_mail_ = false;
  std::atomic<std::uint64_t> rings_ = 0;
};

/// Carries messages between the leader and the ranks. Those from one sender to one address keep
/// their order. As it stands, every rank is a thread of this process.
class Transport {
 public:
  struct Silence {
    int rank = 0;
    double seconds = 0;
  };

  explicit Transport(int ranks) : mailboxes_(ranks + 1) {}
  virtual ~Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  int ranks() const { return static_cast<int>(mailboxes_.size()) - 1; }
  /// Whether the rank works in this process.
  virtual bool is_here(int /*rank*/) const { return true; }
  /// It never waits, and any thread may call it.
  virtual void send(int to, RankMessage message) { mailbox(to).put(std::move(message)); }
  Mailbox& mailbox(int address) { return mailboxes_.at(address - kLeader); }
  /// Mailbox::wait for a worker that has nothing else to do, and whose core is therefore free.
  virtual void wait_idly(int rank, std::uint64_t heard) { mailbox(rank).wait(heard); }

  /// The rank that has given no sign of life for the longest. The leader listens for all the
  /// others, and they for it.
  virtual Silence longest_silence() const { return {}; }
  /// The rank that has been silent for too long, if there is one. It stays lost.
  virtual std::optional<int> lost_rank() const { return std::nullopt; }

 private:
  std::deque<Mailbox> mailboxes_;
};

}  // namespace starling

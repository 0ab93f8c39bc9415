#include "tools/cli/cluster/mpi_transport.h"

#include <mpi.h>

#include <algorithm>
#include <list>
#include <span>
#include <thread>
#include <utility>

namespace starling {
namespace {

using Clock = std::chrono::steady_clock;

/// A message is a head, and then its body in as many parts as MPI's counts need.
enum TransportTag : std::uint8_t { kHead = 16, kBody, kHeartbeat, kHeartbeatOfInterrupted };
constexpr std::size_t kMostInAPart = std::size_t{1} << 30U;

constexpr std::chrono::milliseconds kBetweenHeartbeats{50};
/// MPI's own waits spin, which would take a core from the training. So the thread sleeps, and the
/// longer, the longer nothing has happened.
constexpr std::chrono::microseconds kShortestSleep{20};
constexpr std::chrono::microseconds kLongestSleep{4000};
/// While a worker is idle or a message is on its way, somebody is waiting.
constexpr std::chrono::microseconds kLongestSleepWhenAwaited{200};

class MpiTransport final : public Transport {
 public:
  MpiTransport(int rank, int ranks, std::atomic<bool>& interrupt, double seconds_until_lost,
               bool& has_closed)
      : Transport(ranks),
        rank_(rank),
        interrupt_(&interrupt),
        seconds_until_lost_(seconds_until_lost),
        has_closed_(&has_closed),
        has_sent_to_(ranks),
        silent_for_(ranks),
        thread_([this](const std::stop_token& closing) { carry(closing); }) {}

  bool is_here(int rank) const override { return rank == rank_; }

  void send(int to, RankMessage message) override {
    const int process = std::max(to, 0);
    if (process == rank_) return Transport::send(to, std::move(message));
    message.words.insert(
        message.words.end(),
        {message.kind, static_cast<std::uint64_t>(to - kLeader), message.body.size()});
    {
      const std::scoped_lock lock(mutex_);
      unsent_.push_back({process, std::move(message)});
    }
    has_news_.notify_one();
  }

  void wait_idly(int rank, std::uint64_t heard) override {
    ++idle_workers_;
    has_news_.notify_one();
    Transport::wait_idly(rank, heard);
    --idle_workers_;
  }

  Silence longest_silence() const override {
    const std::scoped_lock lock(mutex_);
    return longest_silence_;
  }
  std::optional<int> lost_rank() const override {
    const int rank = lost_;
    return rank < 0 ? std::nullopt : std::optional(rank);
  }

 private:
  struct Outgoing {
    int process = 0;
    RankMessage message;
    std::vector<MPI_Request> requests;
  };

  void carry(const std::stop_token& closing) {
    // Others may still be sending, so it goes on receiving until all that was sent has come.
    std::optional<MPI_Request> all_closing;
    for (auto sleep = kShortestSleep; lost_ < 0;) {
      const bool is_closing = closing.stop_requested();
      const bool has_sent = start_sending();
      const bool has_received = receive();
      std::erase_if(sending_, [](Outgoing& outgoing) { return are_done(outgoing.requests); });
      keep_watch();
      if (is_closing && sending_.empty() && !has_taken_leave_) take_leave();
      if (has_taken_leave_ && sending_.empty() && !all_closing)
        MPI_Ibarrier(MPI_COMM_WORLD, &all_closing.emplace());
      if (all_closing && are_done({&*all_closing, 1})) {
        *has_closed_ = true;
        return;
      }
      sleep = has_sent || has_received ? kShortestSleep : std::min(sleep * 3 / 2, kLongestSleep);
      if (has_received) continue;
      std::unique_lock lock(mutex_);
      const bool is_awaited = idle_workers_ > 0 || !sending_.empty();
      if (unsent_.empty())
        has_news_.wait_for(lock, is_awaited ? std::min(sleep, kLongestSleepWhenAwaited) : sleep);
    }
  }

  /// MPI_Finalize needs every message to have been received, but a plain send may end before that.
  /// A synchronous one does not, and a rank receives another's messages in the order of sending. So
  /// a last, synchronous heartbeat vouches for all before it.
  void take_leave() {
    has_taken_leave_ = true;
    for (int other = 0; other < ranks(); ++other) {
      if (!has_sent_to_[other]) continue;
      MPI_Issend(nullptr, 0, MPI_UINT64_T, other, kHeartbeat, MPI_COMM_WORLD,
                 &sending_.emplace_back().requests.emplace_back());
    }
  }

  static bool are_done(std::span<MPI_Request> requests) {
    int done = 0;
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    return done != 0;
  }

  /// Calls `start` for each part of a body, with the request to fill.
  static void in_parts(std::string& body, std::vector<MPI_Request>& requests, const auto& start) {
    for (std::size_t first = 0; first < body.size(); first += kMostInAPart) {
      start(&body[first], static_cast<int>(std::min(kMostInAPart, body.size() - first)),
            &requests.emplace_back());
    }
  }

  bool start_sending() {
    std::list<Outgoing> rank_protocol;
    {
      const std::scoped_lock lock(mutex_);
      rank_protocol.swap(unsent_);
    }
    for (Outgoing& outgoing : rank_protocol) {
      has_sent_to_[outgoing.process] = true;
      const std::vector<std::uint64_t>& head = outgoing.message.words;
      MPI_Isend(head.data(), static_cast<int>(head.size()), MPI_UINT64_T, outgoing.process, kHead,
                MPI_COMM_WORLD, &outgoing.requests.emplace_back());
      in_parts(outgoing.message.body, outgoing.requests,
               [&](char* part, int length, MPI_Request* request) {
                 MPI_Isend(part, length, MPI_BYTE, outgoing.process, kBody, MPI_COMM_WORLD,
                           request);
               });
    }
    const bool has_any = !rank_protocol.empty();
    sending_.splice(sending_.end(), rank_protocol);
    return has_any;
  }

  bool receive() {
    int has_come = 0;
    MPI_Status status{};
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_come, &status);
    if (has_come == 0) return false;
    const int from = status.MPI_SOURCE;
    if (rank_ == 0 || from == 0) silent_for_[from] = 0;
    if (status.MPI_TAG == kHeartbeatOfInterrupted && rank_ == 0) *interrupt_ = true;
    int words = 0;
    MPI_Get_count(&status, MPI_UINT64_T, &words);
    std::vector<std::uint64_t>& head = arriving_.words;
    head.resize(words);
    std::vector<MPI_Request> requests(1);
    MPI_Irecv(head.data(), words, MPI_UINT64_T, from, status.MPI_TAG, MPI_COMM_WORLD,
              requests.data());
    if (!await(requests) || status.MPI_TAG != kHead) return true;
    arriving_.kind = head[words - 3];
    const int to = static_cast<int>(head[words - 2]) + kLeader;
    arriving_.body.resize(head[words - 1]);
    head.resize(words - 3);
    in_parts(arriving_.body, requests, [&](char* part, int length, MPI_Request* request) {
      MPI_Irecv(part, length, MPI_BYTE, from, kBody, MPI_COMM_WORLD, request);
    });
    if (await(requests)) Transport::send(to, std::exchange(arriving_, {}));
    return true;
  }

  /// False if a rank is lost meanwhile.
  bool await(std::span<MPI_Request> requests) {
    constexpr int kTriesBetweenSleeps = 64;
    for (int tries = 1; lost_ < 0 && !are_done(requests); ++tries) {
      if (tries % kTriesBetweenSleeps == 0) std::this_thread::sleep_for(kShortestSleep);
      keep_watch();
    }
    return lost_ < 0;
  }

  /// Silence is counted in heartbeats, so a job that was suspended as a whole has lost nobody.
  void keep_watch() {
    if (Clock::now() - last_heartbeat_ < kBetweenHeartbeats) return;
    last_heartbeat_ = Clock::now();
    Silence longest;
    for (int other = 0; other < ranks(); ++other) {
      if (other == rank_ || (rank_ != 0 && other != 0)) continue;
      if (!has_taken_leave_) {
        has_sent_to_[other] = true;
        MPI_Isend(nullptr, 0, MPI_UINT64_T, other,
                  *interrupt_ ? kHeartbeatOfInterrupted : kHeartbeat, MPI_COMM_WORLD,
                  &sending_.emplace_back().requests.emplace_back());
      }
      std::optional<double>& seconds = silent_for_[other];
      if (!seconds) continue;
      *seconds += std::chrono::duration<double>(kBetweenHeartbeats).count();
      if (*seconds > longest.seconds) longest = {other, *seconds};
    }
    if (longest.seconds > seconds_until_lost_) lost_ = longest.rank;
    const std::scoped_lock lock(mutex_);
    longest_silence_ = longest;
  }

  const int rank_;
  std::atomic<bool>* interrupt_;
  const double seconds_until_lost_;
  bool* has_closed_;
  std::atomic<int> lost_ = -1;
  std::atomic<int> idle_workers_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable has_news_;
  std::list<Outgoing> unsent_;
  Silence longest_silence_;

  // The thread's own.
  std::list<Outgoing> sending_;
  RankMessage arriving_;
  bool has_taken_leave_ = false;
  std::vector<bool> has_sent_to_;
  /// By rank. It is empty until the first sign of life, since ranks load their data at their own
  /// pace.
  std::vector<std::optional<double>> silent_for_;
  Clock::time_point last_heartbeat_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(int rank, int ranks, std::atomic<bool>& interrupt,
                                              double seconds_until_lost, bool& has_closed) {
  return std::make_unique<MpiTransport>(rank, ranks, interrupt, seconds_until_lost, has_closed);
}

}  // namespace starling

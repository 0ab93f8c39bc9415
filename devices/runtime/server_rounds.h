#pragma once

#include <map>
#include <optional>
#include <vector>

#include "devices/runtime/services.h"

namespace starling {

/// Without stop.rounds, a run fails after this many rounds in one instant, since it would not end.
inline constexpr std::int64_t kMaxRoundsInAnInstant = 100'000;

/// Counts the rounds that have ended in the present instant.
class InstantRounds {
 public:
  /// Throws a RunError if they are too many. Under an asynchronous server, each of the nodes may
  /// rightly end one.
  void count(Time now, int nodes) {
    if (std::exchange(instant_, now) != now) rounds_ = 0;
    if (++rounds_ <= kMaxRoundsInAnInstant + nodes) return;
    throw RunError({kNobody, now},
                   "rounds take no virtual time, so stop.time will never come; give stop.rounds");
  }

 private:
  Time instant_ = 0;
  std::int64_t rounds_ = 0;
};

/// Makes a run's rounds from those of its leading servers, which are those that are nobody's
/// client. The run's round n ends when each of them has finished its nth.
class ServerRounds {
 public:
  ServerRounds(Services& services, DeviceId first_server, const std::vector<DeviceId>& leading,
               std::optional<std::int64_t> last_round)
      : services_(&services), first_server_(first_server), last_round_(last_round) {
    for (const DeviceId server : leading) leading_[server];
  }

  bool is_server(DeviceId id) const { return id >= first_server_; }
  /// How many leading servers have rounds left to play.
  int unfinished() const { return static_cast<int>(leading_.size()) - finished_; }

  /// Returns whether the server may start another.
  bool count_round(DeviceId server) {
    const auto found = leading_.find(server);
    if (found == leading_.end()) return true;
    Progress& progress = found->second;
    if (++servers_past_[++progress.rounds] == leading_.size()) {
      servers_past_.erase(progress.rounds);
      services_->finish_round();
    }
    if (!last_round_) progress.this_instant.count(services_->scheduler->now(), first_server_);
    if (progress.rounds != last_round_) return true;
    ++finished_;
    return false;
  }

 private:
  struct Progress {
    std::int64_t rounds = 0;
    InstantRounds this_instant;
  };

  Services* services_;
  DeviceId first_server_;
  std::optional<std::int64_t> last_round_;
  std::map<DeviceId, Progress> leading_;
  std::map<std::int64_t, std::size_t> servers_past_;  ///< For each round that has not ended.
  int finished_ = 0;
};

}  // namespace starling

#include "sim/dataflow/distributed/placement/placer.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "sim/dataflow/distributed/placement/ownership.h"

namespace starling {
namespace {

/// A value that more ops read says nothing about who meets whom.
constexpr int kMostReadersOfATie = 16;

std::vector<int> counting_up_to(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class Placing {
 public:
  Placing(const OpWindow& window, const Roles& roles, std::vector<double>& busy_until)
      : window_(&window),
        ownership_(window, roles),
        holdings_(window, static_cast<int>(busy_until.size())),
        clients_(roles.clients.size()),
        busy_until_(&busy_until),
        rank_of_owner_(ownership_.owners.size()),
        finished_at_(window.ops.size()),
        placement_{std::vector(window.ops.size(), kLeader), counting_up_to(window.ops.size())} {
    std::ranges::stable_sort(placement_.order, {}, [this](int op) { return ownership_.due[op]; });
    for (int owner = 0; owner < std::ssize(ownership_.owners); ++owner) {
      if (ownership_.owners[owner].is_visit)
        undealt_[ownership_.owners[owner].round].push_back(owner);
    }
  }

  void house_devices(DevicePlacer& device_placer) {
    std::vector<DevicePlacement> placements;
    std::vector<int> placement_of;
    for (const Ownership::Owner& owner : ownership_.owners) {
      placement_of.push_back(owner.is_visit ? Ownership::kNone
                                            : static_cast<int>(placements.size()));
      if (!owner.is_visit) placements.push_back({owner.device, owner.seconds, owner.bytes});
    }
    const auto placement_running = [&](int op) {
      const int owner = ownership_.owner_of[op];
      return owner == Ownership::kNone ? owner : placement_of[owner];
    };
    for (int op = 0; op < std::ssize(window_->ops); ++op) {
      const int reader = placement_running(op);
      if (reader == Ownership::kNone) continue;
      for (const int input : window_->ops[op].inputs) {
        if (ownership_.readers[input] > kMostReadersOfATie) continue;
        const OpWindow::Value& value = window_->values[input];
        const auto bytes = static_cast<double>(value.bytes);
        if (value.maker == OpWindow::kEarlier) {
          if (value.rank != kLeader) placements[reader].to_ranks.push_back({value.rank, bytes});
        } else if (const int maker = placement_running(value.maker);
                   maker != Ownership::kNone && maker != reader) {
          placements[reader].to_devices.push_back({maker, bytes});
          placements[maker].to_devices.push_back({reader, bytes});
        }
      }
    }
    const std::vector<int> ranks = device_placer.settle(placements);
    for (std::size_t owner = 0; owner < placement_of.size(); ++owner) {
      if (placement_of[owner] != Ownership::kNone)
        rank_of_owner_[owner] = ranks[placement_of[owner]];
    }
  }

  Placement place_ops(std::int64_t block_bytes) && {
    for (const int op : placement_.order) {
      if (!window_->ops[op].inputs.empty()) place(op, block_bytes);
    }
    for (int& rank : placement_.rank_of) rank = std::max(rank, 0);
    return std::move(placement_);
  }

 private:
  int ranks() const { return static_cast<int>(busy_until_->size()); }

  void place(int place, std::int64_t block_bytes) {
    const OpWindow::Op& op = window_->ops[place];
    double start = 0;
    for (const int input : op.inputs) {
      const int maker = window_->values[input].maker;
      if (maker != OpWindow::kEarlier) start = std::max(start, finished_at_[maker]);
    }
    const int owner = ownership_.owner_of[place];
    const bool is_visit = owner != Ownership::kNone && ownership_.owners[owner].is_visit;
    if (is_visit) deal_round(ownership_.owners[owner].round, op, start, block_bytes);
    const bool only_measures = std::ranges::all_of(
        op.outputs(), [this](int output) { return window_->values[output].bytes == 0; });
    int rank = owner == Ownership::kNone || (only_measures && !is_visit)
                   ? rank_with_inputs_of(op, owner == Ownership::kNone ? 0 : rank_of_owner_[owner])
                   : rank_of_owner_[owner];
    if (owner != Ownership::kNone && !is_visit) rank = holdings_.rank_for(place, rank, placement_);
    placement_.rank_of[place] = rank;
    if (op.is_observation) return;
    holdings_.note_placed(place, placement_);
    for (const int input : op.inputs) {
      const int maker = window_->values[input].maker;
      if (maker != OpWindow::kEarlier && placement_.rank_of[maker] == kLeader)
        placement_.rank_of[maker] = rank;
    }
    double& busy_until = (*busy_until_)[rank];
    finished_at_[place] = busy_until = std::max(busy_until, start) + op.seconds;
  }

  /// Of two ranks with as much, the later input's wins. So a running sum goes to its next term.
  int rank_with_inputs_of(const OpWindow::Op& op, int otherwise) {
    bytes_by_rank_.assign(ranks(), 0);
    int best = otherwise;
    for (const int input : op.inputs) {
      const OpWindow::Value& value = window_->values[input];
      const int rank = placement_.rank_holding(value);
      if (rank == kLeader) continue;
      // What many read is sent around in any case.
      bytes_by_rank_[rank] +=
          static_cast<double>(value.bytes) / std::max(ownership_.readers[input], 1);
      if (bytes_by_rank_[rank] >= bytes_by_rank_[best]) best = rank;
    }
    return best;
  }

  void deal_round(int round, const OpWindow::Op& first_op, double start, std::int64_t block_bytes) {
    auto entry = undealt_.extract(round);
    if (entry.empty()) return;
    std::vector<int>& visits = entry.mapped();
    std::ranges::stable_sort(visits, {},
                             [this](int visit) { return ownership_.owners[visit].due; });
    std::int64_t bytes = 0;
    for (const int visit : visits) bytes += ownership_.owners[visit].bytes;
    const auto laps = std::clamp<std::size_t>(1 + (bytes / (ranks() * block_bytes)), 1,
                                              (visits.size() + ranks() - 1) / ranks());
    std::vector<double> free_at = *busy_until_;
    for (double& time : free_at) time = std::max(time, start);
    // The rank that has the model can start first, so the sum begins there. But where most clients
    // come back in each round, they keep their ranks, or their state would have to move.
    std::vector<int> takers = counting_up_to(ranks());
    if (2 * visits.size() <= clients_)
      std::ranges::rotate(takers, takers.begin() + rank_with_inputs_of(first_op, 0));
    for (std::size_t lap = 0; lap < laps; ++lap) {
      const std::size_t first = lap * visits.size() / laps;
      deal_lap(std::span(visits).subspan(first, ((lap + 1) * visits.size() / laps) - first), takers,
               free_at);
    }
  }

  /// Gives each rank one block, of such a length that all finish together.
  void deal_lap(std::span<const int> visits, std::vector<int> takers,
                std::vector<double>& free_at) {
    if (visits.size() < takers.size())
      std::ranges::stable_sort(takers, {}, [&](int rank) { return free_at[rank]; });
    double left = std::accumulate(free_at.begin(), free_at.end(), 0.0);
    for (const int visit : visits) left += ownership_.owners[visit].seconds;
    std::size_t next = 0;
    for (int turn = 0; turn < ranks(); ++turn) {
      const double end = left / (ranks() - turn);
      double& time = free_at[takers[turn]];
      for (const std::size_t first = next; next < visits.size(); ++next) {
        const double seconds = ownership_.owners[visits[next]].seconds;
        if (next > first && turn + 1 < ranks() && time + (seconds / 2) > end) break;
        rank_of_owner_[visits[next]] = takers[turn];
        time += seconds;
      }
      left -= time;
    }
  }

  const OpWindow* window_;
  Ownership ownership_;
  Holdings holdings_;
  std::size_t clients_;
  std::vector<double>* busy_until_;
  std::vector<int> rank_of_owner_;
  std::vector<double> finished_at_;
  std::map<int, std::vector<int>> undealt_;  ///< Visits, by their round.
  std::vector<double> bytes_by_rank_;
  Placement placement_;
};

}  // namespace

Placement Placer::place(const OpWindow& window) {
  const double least = std::ranges::min(busy_until_);
  for (double& time : busy_until_) time -= least;
  Placing placing(window, roles_, busy_until_);
  placing.house_devices(device_placer_);
  return std::move(placing).place_ops(block_bytes_);
}

}  // namespace starling

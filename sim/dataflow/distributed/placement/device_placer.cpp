#include "sim/dataflow/distributed/placement/device_placer.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace starling {
namespace {

/// A rank may have this much more than an equal share, so that those who meet can stay together.
constexpr double kTolerance = 1.02;
/// Less memory than this is not worth any balance of the work.
constexpr double kSpareBytes = 32 << 20;

/// Each group that is connected comes whole, and that of the busiest device first.
std::vector<int> breadth_first(std::span<const DevicePlacement> placements) {
  std::vector<int> by_work(placements.size());
  std::iota(by_work.begin(), by_work.end(), 0);
  std::ranges::stable_sort(by_work, std::greater(), [&](int i) { return placements[i].seconds; });
  std::vector<int> order;
  std::vector<bool> is_listed(placements.size());
  const auto list = [&](int placement) {
    if (!is_listed[placement]) order.push_back(placement);
    is_listed[placement] = true;
  };
  std::size_t visited = 0;
  for (const int root : by_work) {
    for (list(root); visited < order.size(); ++visited) {
      for (const DevicePlacement::Tie& tie : placements[order[visited]].to_devices) list(tie.to);
    }
  }
  return order;
}

}  // namespace

DevicePlacer::Share DevicePlacer::make_room_for(std::span<const DevicePlacement> placements) {
  // A rank that got too much last time gets less now, but old errors fade.
  const double least = std::ranges::min(seconds_);
  for (double& seconds : seconds_) seconds = (seconds - least) / 2;
  Share all;
  for (const DevicePlacement& placement : placements) {
    if (std::ssize(homes_) <= placement.device) homes_.resize(placement.device + 1);
    Home& home = homes_[placement.device];
    bytes_[home.rank] -= static_cast<double>(home.bytes);
    home.bytes = std::max(home.bytes, placement.bytes);
    all.seconds += placement.seconds;
    all.bytes += static_cast<double>(home.bytes);
  }
  const auto ranks = static_cast<double>(seconds_.size());
  return {kTolerance * std::accumulate(seconds_.begin(), seconds_.end(), all.seconds) / ranks,
          (kTolerance * std::accumulate(bytes_.begin(), bytes_.end(), all.bytes) / ranks) +
              kSpareBytes};
}

int DevicePlacer::best_rank(const DevicePlacement& placement, std::span<const double> ties,
                            Share share) const {
  const auto merit = [&](int rank) {
    const double work = (seconds_[rank] + placement.seconds) / share.seconds;
    const double memory = (bytes_[rank] + static_cast<double>(placement.bytes)) / share.bytes;
    const bool has_room = work <= 1 && memory <= 1;
    return std::tuple(memory <= 1, has_room, has_room ? ties[rank] : 0, -work);
  };
  int best = 0;
  for (int rank = 1; rank < std::ssize(ties); ++rank) {
    if (merit(rank) > merit(best)) best = rank;
  }
  return best;
}

std::vector<int> DevicePlacer::settle(std::span<const DevicePlacement> placements) {
  constexpr int kUnsettled = -1;
  const Share share = make_room_for(placements);
  std::vector<int> rank_of(placements.size(), kUnsettled);
  std::vector<double> ties(seconds_.size());
  for (const int next : breadth_first(placements)) {
    const DevicePlacement& placement = placements[next];
    std::ranges::fill(ties, 0);
    for (const auto& [rank, bytes] : placement.to_ranks) ties[rank] += bytes;
    for (const auto& [other, bytes] : placement.to_devices) {
      if (rank_of[other] != kUnsettled) ties[rank_of[other]] += bytes;
    }
    Home& home = homes_[placement.device];
    home.rank = rank_of[next] = best_rank(placement, ties, share);
    seconds_[home.rank] += placement.seconds;
    bytes_[home.rank] += static_cast<double>(home.bytes);
  }
  return rank_of;
}

}  // namespace starling

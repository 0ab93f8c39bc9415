#include "sim/split/homes.h"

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
std::vector<int> breadth_first(std::span<const Lodger> lodgers) {
  std::vector<int> by_work(lodgers.size());
  std::iota(by_work.begin(), by_work.end(), 0);
  std::ranges::stable_sort(by_work, std::greater(), [&](int i) { return lodgers[i].seconds; });
  std::vector<int> order;
  std::vector<bool> is_listed(lodgers.size());
  const auto list = [&](int lodger) {
    if (!is_listed[lodger]) order.push_back(lodger);
    is_listed[lodger] = true;
  };
  std::size_t visited = 0;
  for (const int root : by_work) {
    for (list(root); visited < order.size(); ++visited) {
      for (const Lodger::Tie& tie : lodgers[order[visited]].to_lodgers) list(tie.to);
    }
  }
  return order;
}

}  // namespace

Homes::Share Homes::make_room_for(std::span<const Lodger> lodgers) {
  // A rank that got too much last time gets less now, but old errors fade.
  const double least = std::ranges::min(seconds_);
  for (double& seconds : seconds_) seconds = (seconds - least) / 2;
  Share all;
  for (const Lodger& lodger : lodgers) {
    if (std::ssize(homes_) <= lodger.device) homes_.resize(lodger.device + 1);
    Home& home = homes_[lodger.device];
    bytes_[home.rank] -= static_cast<double>(home.bytes);
    home.bytes = std::max(home.bytes, lodger.bytes);
    all.seconds += lodger.seconds;
    all.bytes += static_cast<double>(home.bytes);
  }
  const auto ranks = static_cast<double>(seconds_.size());
  return {kTolerance * std::accumulate(seconds_.begin(), seconds_.end(), all.seconds) / ranks,
          (kTolerance * std::accumulate(bytes_.begin(), bytes_.end(), all.bytes) / ranks) +
              kSpareBytes};
}

int Homes::best_rank(const Lodger& lodger, std::span<const double> ties, Share share) const {
  const auto merit = [&](int rank) {
    const double work = (seconds_[rank] + lodger.seconds) / share.seconds;
    const double memory = (bytes_[rank] + static_cast<double>(lodger.bytes)) / share.bytes;
    const bool has_room = work <= 1 && memory <= 1;
    return std::tuple(memory <= 1, has_room, has_room ? ties[rank] : 0, -work);
  };
  int best = 0;
  for (int rank = 1; rank < std::ssize(ties); ++rank) {
    if (merit(rank) > merit(best)) best = rank;
  }
  return best;
}

std::vector<int> Homes::settle(std::span<const Lodger> lodgers) {
  constexpr int kUnsettled = -1;
  const Share share = make_room_for(lodgers);
  std::vector<int> rank_of(lodgers.size(), kUnsettled);
  std::vector<double> ties(seconds_.size());
  for (const int next : breadth_first(lodgers)) {
    const Lodger& lodger = lodgers[next];
    std::ranges::fill(ties, 0);
    for (const auto& [rank, bytes] : lodger.to_ranks) ties[rank] += bytes;
    for (const auto& [other, bytes] : lodger.to_lodgers) {
      if (rank_of[other] != kUnsettled) ties[rank_of[other]] += bytes;
    }
    Home& home = homes_[lodger.device];
    home.rank = rank_of[next] = best_rank(lodger, ties, share);
    seconds_[home.rank] += lodger.seconds;
    bytes_[home.rank] += static_cast<double>(home.bytes);
  }
  return rank_of;
}

}  // namespace starling

#include "sim/network/fair_share.h"

#include <cstddef>
#include <set>
#include <utility>

namespace starling {

std::vector<double> max_min_rates(const std::vector<std::vector<int>>& routes,
                                  std::vector<double> capacities, double ceiling) {
  std::vector<std::vector<std::size_t>> users(capacities.size());
  std::vector<int> unsettled(capacities.size());
  for (std::size_t flow = 0; flow < routes.size(); ++flow) {
    for (const int resource : routes[flow]) {
      users[resource].push_back(flow);
      ++unsettled[resource];
    }
  }
  const auto offer = [&](int resource) {
    return std::pair(capacities[resource] / unsettled[resource], resource);
  };
  std::set<std::pair<double, int>> offers;
  for (int resource = 0; resource < std::ssize(capacities); ++resource) {
    if (unsettled[resource] > 0) offers.insert(offer(resource));
  }

  std::vector<double> rates(routes.size(), ceiling);
  std::vector<bool> settled(routes.size());
  while (!offers.empty() && offers.begin()->first < ceiling) {
    const auto [rate, bottleneck] = offers.extract(offers.begin()).value();
    for (const std::size_t flow : users[bottleneck]) {
      if (settled[flow]) continue;
      settled[flow] = true;
      rates[flow] = rate;
      for (const int other : routes[flow]) {
        if (other == bottleneck) continue;
        offers.erase(offer(other));
        capacities[other] -= rate;
        if (--unsettled[other] > 0) offers.insert(offer(other));
      }
    }
  }
  return rates;
}

}  // namespace starling

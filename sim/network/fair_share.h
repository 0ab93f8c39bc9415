#pragma once

#include <vector>

namespace starling {

/// Max-min fair rates, by progressive filling (Bertsekas and Gallager, Data Networks, 6.5.2).
/// `routes[f]` lists the resources that flow f uses, as indices into `capacities`. No flow gets
/// more than `ceiling`, which may be infinite.
std::vector<double> max_min_rates(const std::vector<std::vector<int>>& routes,
                                  std::vector<double> capacities, double ceiling);

}  // namespace starling

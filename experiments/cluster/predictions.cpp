#include "experiments/cluster/predictions.h"

#include "experiments/cluster/split_attempt.h"

namespace starling {

std::vector<Forecast> predict(const Job& job, const OpHistory& history, double bits_per_second) {
  const SplitSettings settings = split_settings_for(job);
  std::vector<Forecast> forecasts;
  const auto add = [&](int ranks, std::initializer_list<int> cores_of_each) {
    for (const int cores : cores_of_each) {
      forecasts.push_back(
          forecast(history, {ranks, cores, bits_per_second}, settings.roles, settings.block_bytes));
    }
  };
  add(1, {1, 2, 4, 8, 16, 64});
  for (const int ranks : {2, 4, 16}) add(ranks, {1, 8});
  return forecasts;
}

}  // namespace starling

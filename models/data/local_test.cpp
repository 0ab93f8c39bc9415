#include "models/data/local_test.h"

#include <algorithm>
#include <cmath>

#include "sim/random.h"

namespace starling {

LocalSplit split_locally(ExampleIds own, double share, const Dataset& data, std::uint64_t seed) {
  const std::int64_t held = std::min<std::int64_t>(
      std::llround(share * static_cast<double>(own.size())), std::ssize(own) - 1);
  if (held <= 0) return {.train = std::move(own)};
  const RandomKey key = random_key(seed, "local test");
  const auto rank_of = [&](ExampleId example) {
    return data.overlap ? static_cast<std::uint64_t>(example) : subkey(key, example);
  };
  ExampleIds ranked = own;
  std::ranges::nth_element(ranked, ranked.end() - held, {}, rank_of);
  const std::uint64_t least_held = rank_of(*(ranked.end() - held));
  LocalSplit split;
  for (const ExampleId example : own) {
    if (rank_of(example) >= least_held) {
      split.test.push_back(example);
    } else if (std::cmp_greater(least_held - rank_of(example), data.overlap.value_or(0))) {
      split.train.push_back(example);
    }
  }
  return split;
}

}  // namespace starling

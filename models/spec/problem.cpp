#include "models/spec/problem.h"

#include "models/spec/sub_model.h"

namespace starling {

std::vector<double> starting_weights(const Problem& problem, int size) {
  const Layout& layout = problem.architecture.at(size);
  if (!problem.stored || size > problem.architecture.largest_size()) {
    return layout.start
               ? *layout.start
               : initial_weights(layout, problem.init, random_key(problem.seed, "weights", size));
  }
  if (problem.stored->size == size) return problem.stored->numbers;
  const SubModel leading{problem.stored->size, size, 0, true};
  std::vector<double> weights;
  for (const std::int64_t place : places_in(problem.architecture.at(leading.whole_size),
                                            kept_units(problem.architecture, leading)))
    weights.push_back(problem.stored->numbers[place]);
  return weights;
}

}  // namespace starling

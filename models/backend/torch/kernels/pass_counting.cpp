#include "models/backend/torch/kernels/pass_counting.h"

namespace starling {

void count_pass(const KernelContext& context, const Calls& calls,
                const MinibatchPerModel& minibatches, bool scales_loss) {
  if (context.work_of(calls[0]) == nullptr) return;
  const Work each =
      context.train->shortfall(minibatches.size, minibatches.losses.front(), scales_loss);
  for (const auto& models : context.train->passes_for(minibatches.size, minibatches.examples)) {
    std::map<WorkCounter*, Work> parts;
    std::int64_t length = 0;
    for (const std::size_t model : models) {
      Work& part = parts[context.work_of(calls[model])];
      ++part.steps;
      part.examples += std::ssize(minibatches.examples[model]);
      length = std::max(length, std::ssize(minibatches.examples[model]));
    }
    for (auto& [counter, part] : parts) {
      const auto examples = static_cast<double>(part.examples);
      part.passes = 1;
      part.steps_of_other_runs = std::ssize(models) - part.steps;
      part.padding = (part.steps * length) - part.examples;
      part.flops = examples * static_cast<double>(context.layout(minibatches.size).gradient_flops);
      for (const auto& [obstacle, flops] : each.untuned_flops)
        part.untuned_flops[obstacle] = examples * flops;
      part.unbatched = each.unbatched;
      counter->add(part);
    }
  }
}

}  // namespace starling

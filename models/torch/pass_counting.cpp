#include "models/torch/pass_counting.h"

namespace starling {

void count_pass(const KernelContext& context, const Calls& calls,
                const MinibatchPerModel& minibatches, bool scales_loss) {
  if (context.work_of(calls[0]) == nullptr) return;
  const auto length = static_cast<std::int64_t>(longest(minibatches.examples));
  std::map<WorkCounter*, Work> parts;
  for (std::size_t model = 0; model < minibatches.examples.size(); ++model) {
    Work& part = parts[context.work_of(calls[model])];
    ++part.steps;
    part.examples += std::ssize(minibatches.examples[model]);
  }
  const std::optional<Work::Obstacle> obstacle =
      context.train->tuned().obstacle(minibatches.size, minibatches.losses.front(), scales_loss);
  for (auto& [counter, part] : parts) {
    part.passes = 1;
    part.steps_of_other_runs = std::ssize(minibatches.examples) - part.steps;
    part.padding = (part.steps * length) - part.examples;
    part.flops = static_cast<double>(part.examples) *
                 static_cast<double>(context.layout(minibatches.size).gradient_flops);
    if (obstacle) part.untuned_flops[*obstacle] = part.flops;
    counter->add(part);
  }
}

}  // namespace starling

#include "devices/api/delegator.h"
#include "devices/strategies/families.h"

namespace starling {

void add_quantization_strategies(StrategyRegistry& registry) {
  using enum BitsRule;
  const auto add = [&](const char* name, BitsRule model, BitsRule gradient, const char* summary,
                       bool rounds_activations = false) {
    add_delegator(registry, {name, summary, kReductionPaper},
                  {.size = SizeRule::kAny,
                   .model_bits = model,
                   .gradient_bits = gradient,
                   .rounds_activations = rounds_activations});
  };
  add("No Q", kFullIfAllowed, kFullIfAllowed,
      "Asks for a gradient of its whole model, of any peer whose bit budget is full precision.");
  add("Q. grad", kFull, kFixed,
      "Sends its model at full precision, and gets the gradient at a fixed number of bits, "
      "whatever the peer's max_bits.");
  add("mixed Q. grad", kFull, kBudget,
      "Sends its model at full precision, and gets the gradient at the most bits that fit.");
  add("Q. params", kBudget, kFull,
      "Sends its model at the most bits that fit, and gets the gradient at full precision.");
  add("Q. grad & params", kBudget, kBudget,
      "Both model and gradient travel at the most bits that fit.");
  add("Q. Net", kFixed, kFull,
      "Sends its model at a fixed number of bits, to which the peer also rounds the hidden "
      "activations, with straight-through gradients.",
      true);
}

}  // namespace starling

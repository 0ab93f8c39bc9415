#include "devices/api/delegator.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// Lets each exchange's time pass, so that it goes on to the same choices as DROppCL.
class Rehearser final : public Delegator {
 public:
  using Delegator::Delegator;

 private:
  Task<Verdict> delegate(Contact contact, Request request) override {
    co_await pause(time_needed(contact, request));
    co_return kCompleted;
  }
};

}  // namespace

void add_droppcl_strategies(StrategyRegistry& registry) {
  using enum SizeRule;
  constexpr BitsRule kFits = BitsRule::kBudget;
  constexpr BitsRule kFull = BitsRule::kFullIfAllowed;
  const auto add = [&](const char* name, SizeRule size, BitsRule bits, const char* summary,
                       const Schema& more = {}) {
    add_delegator(registry, {name, summary, kReductionPaper, more}, {size, bits, bits});
  };
  add("c_DROppCL", kPower, kFits,
      "Asks for a gradient of a sub-model as large as the peer's power, at the most bits that "
      "fit.");
  add("c_DROppCL Auto", kAuto, kFits,
      "c_DROppCL, but after 30 peers it asks only those above the common size or up to its own.");
  add("c_only dropout", kPower, kFull,
      "Asks for a gradient of a sub-model as large as the peer's power, if full precision fits.");
  add("c_only quant", kOwn, kFits,
      "Asks peers with the power for it for a gradient of its whole model, at the most bits that "
      "fit.");
  add("no dropout nor Q.", kOwn, kFull, "The same as baseline.");

  const Schema sixteen{{"min_bits", Type::kInteger, "16",
                        "No request is made at fewer bits than this.", from_to(1, 64)}};
  add("baseline", kOwn, kFull,
      "Asks a peer for a gradient of its whole model at full precision, if the peer has the power "
      "and the contact is long enough.");
  add("dropout", kCommon, kFull,
      "Asks for a gradient of a sub-model at full precision. Its size is the peer's power at "
      "first, and after 30 peers the size common among them.");
  add("quantize", kOwn, kFits,
      "Asks for a gradient of its whole model, at the most bits that fit in the contact.", sixteen);
  add("DROppCL", kCommon, kFits,
      "Asks for a gradient of a sub-model sized as in dropout, at the most bits that fit.",
      sixteen);
  add_delegator<Rehearser>(
      registry,
      {"DROppCL test",
       "Records the choices of DROppCL in choices.csv, but sends no model and does not train.",
       kReductionPaper, sixteen},
      {kCommon, kFits, kFits});
}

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

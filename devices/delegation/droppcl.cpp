#include "devices/delegation/delegator.h"
#include "devices/families.h"

namespace starling {

void add_droppcl_strategies(StrategyRegistry& registry) {
  using enum SizeRule;
  using enum BitsRule;
  const auto add = [&](const char* name, SizeRule size, BitsRule bits, const char* summary) {
    const DelegationPolicy policy{size, bits, bits, Fill::kMomentum};
    registry.add({name, summary,
                  "Lee, Zheng, Hua, Yu and Julien, Dynamic model reduction for decentralized "
                  "learning in heterogeneous mobile networks, MASS 2023",
                  policy.parameters("16")},
                 delegating(policy));
  };
  add("baseline", kOwn, kFullIfAllowed,
      "Asks a peer for a gradient of its whole model at full precision, if the peer has the power "
      "and the contact is long enough.");
  add("dropout", kCommon, kFullIfAllowed,
      "Asks for a gradient of a sub-model at full precision. Its size is the peer's power at "
      "first, and after 30 peers the size common among them.");
  add("quantize", kOwn, kBudget,
      "Asks for a gradient of its whole model, at the most bits that fit in the contact.");
  add("DROppCL", kCommon, kBudget,
      "Asks for a gradient of a sub-model sized as in dropout, at the most bits that fit.");
}

}  // namespace starling

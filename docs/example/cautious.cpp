// Gossip in which no weight moves far towards a stranger's. It brings an op of its own.
#include "devices/api.h"
#include "experiments/plugin.h"
#include "models/torch/extension.h"

using namespace starling;

namespace {

/// x + clamp((y - x) / 2, -limit, limit)
struct Nudge {
  static constexpr OpName kOp{user_op(1), "nudge"};
  double limit = 0;

  at::Tensor operator()(const at::Tensor& x, const at::Tensor& y) const {
    return x.add(y.sub(x).div(2).clamp(-limit, limit));
  }
};

class Cautious final : public Device {
 public:
  using Device::Device;

  Task<> on_contact(Contact contact) override {
    co_await own_step();
    const std::optional<ModelOffer> theirs = co_await contact.swap(ModelOffer{model_});
    if (!theirs || theirs->model.size != size()) co_return;
    model_ = apply_op(Nudge{settings().number("limit")}, model_, theirs->model);
  }
};

}  // namespace

void add_cautious(Catalog& catalog) {
  register_op<Nudge>();
  catalog.strategies.add(
      {.name = "cautious",
       .summary = "Gossip that limits how far a swap moves each weight.",
       .parameters = {{"limit", Type::kNumber, "0.001", "The most that it moves.", kPositive}}},
      {.make_device = make<Cautious>()});
}

STARLING_PLUGIN(add_cautious)

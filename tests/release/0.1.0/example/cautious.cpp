// A strategy with an op of its own: gossip, but no weight moves far towards a stranger's.
#include "devices/device.h"
#include "experiments/plugin.h"
#include "models/torch/extension.h"

using namespace starling;

namespace {

/// x + clamp((y - x) / 2, -limit, limit)
at::Tensor nudge(const std::vector<at::Tensor>& inputs, const OpArguments& arguments) {
  const auto limit = arguments.as<double>();
  return inputs[0].add(inputs[1].sub(inputs[0]).div(2).clamp(-limit, limit));
}

class Cautious final : public Device {
 public:
  Cautious(const DeviceSetup& setup, OpCode nudge)
      : Device(setup), nudge_(nudge), limit_(setup.settings->number("limit")) {}

  Task<> on_contact(Contact contact) override {
    co_await own_step();
    const Message offer{.parts = {packed(model_)}};
    const std::optional<Message> theirs = co_await contact.swap(offer);
    if (!theirs || theirs->part().size != size()) co_return;
    model_ = weights_op(*model_.space, size(), nudge_, OpArguments::of(limit_),
                        {model_.value, theirs->part().value});
  }

 private:
  OpCode nudge_;
  double limit_;
};

}  // namespace

void add_cautious(Catalog& catalog) {
  catalog.strategies.add(
      {.name = "cautious",
       .summary = "Gossip that limits how far a swap moves each weight.",
       .parameters = {{"limit", Type::kNumber, "0.001", "The most that it moves.", kPositive}}},
      {.make_device = make<Cautious>(register_op(1, "nudge", nudge))});
}

STARLING_PLUGIN(add_cautious)

#include <algorithm>

#include "devices/families.h"
#include "devices/learner.h"

namespace starling {
namespace {

class Gossip final : public Learner {
 public:
  using Learner::Learner;

  Task<> on_contact(Contact contact) override {
    return repeat([this, contact] { return exchange(contact); });
  }

 private:
  Message offer() const { return {.kind = MessageKind::kSwapOffer, .parts = {packed(model_)}}; }

  Task<Verdict> exchange(Contact contact) {
    if (contact.peer().size != size()) co_return declined("size");
    const Time mine = later(time_for(1), contact.time_to_send(offer()));
    const Time theirs = later(contact.peer().step_time, contact.time_to_receive(offer()));
    if (!contact.fits(std::max(mine, theirs))) co_return declined("time");

    co_await own_step();
    const std::optional<Message> reply = co_await contact.swap(offer());
    if (!reply || reply->part().size != size()) co_return kBrokenOff;
    model_ = mean({model_, reply->part()});
    co_return kCompleted;
  }
};

}  // namespace

void add_gossip(StrategyRegistry& registry) {
  registry.add({.name = "gossip",
                .summary = "Takes one step on its own data, swaps models with the peer, and keeps "
                           "the mean of the two.",
                .parameters = Learner::parameters()},
               {.make_device = make<Gossip>(), .needs_equal_sizes = true});
}

}  // namespace starling

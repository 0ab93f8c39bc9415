#include "devices/federation/server.h"

#include <algorithm>

#include "sim/io/strings.h"

namespace starling {

Task<std::vector<DeviceId>> ClientSelector::choose(int count) {
  return server().pool().draw(count);
}

Server::Server(const DeviceSetup& setup)
    : Device(setup), pool_(*this, *setup.link, setup.server->clients), strategy_(setup.strategy) {}

Task<std::vector<DeviceId>> Server::choose_clients(int count) {
  // It is made here, where it can rely on the whole server having been constructed.
  if (!selector_) {
    const auto& make =
        choices().selection.make ? choices().selection.make : strategy_->make_selector;
    selector_ = make ? make(*this) : std::make_unique<ClientSelector>(*this);
  }
  std::vector<DeviceId> chosen = co_await selector_->choose(count);
  if (std::ssize(chosen) > count && !choices().selection.is_poisson) {
    throw std::invalid_argument(
        text("its selector chose {} clients, where {} were wanted", chosen.size(), count));
  }
  for (const DeviceId id : chosen) {
    if (!std::ranges::binary_search(pool_.ids(), id))
      throw std::invalid_argument(text("its selector chose {}, which is not its client", id));
  }
  co_return chosen;
}

Time Server::deadline_from_now() const {
  return settings().has("deadline") ? later(now(), settings().time("deadline")) : kNever;
}

Task<> Server::finish_round() {
  ++round_;
  model_.lineage = model_.lineage.settled();
  return host().finish_round(id());
}

}  // namespace starling

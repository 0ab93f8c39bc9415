#pragma once

#include <functional>
#include <memory>

#include "sim/settings/registry.h"

namespace starling {

class Architecture;
class Device;
class Server;
struct DeviceSetup;

/// The part of a run that one strategy setting covers.
struct StrategyScope {
  int devices = 0;
  const Architecture* architecture = nullptr;
};

/// How to make the devices of one name, and what the rest of the program must know about them.
struct Strategy {
  std::function<std::unique_ptr<Device>(const DeviceSetup&)> make_device;
  /// Set if it is federated: the run then gains a server, with these devices as its clients.
  std::function<std::unique_ptr<Server>(const DeviceSetup&)> make_server;
  /// Refuses parameters that do not suit the run, before anything runs.
  std::function<void(const Settings&, const StrategyScope&)> check;
  bool is_evaluated = true;
  bool uses_epochs = false;
  bool needs_equal_sizes = false;  ///< It has nothing to say to a device of another size.
  bool reads_values = false;       ///< It reacts to computed values, so it cannot run dry.
};

using StrategyRegistry = Registry<Strategy>;

/// A maker for Strategy: `make<Gossip>()`. `extra` goes to the constructor after the setup.
template <class Kind, class... Extra>
auto make(Extra... extra) {
  return [=](const DeviceSetup& setup) { return std::make_unique<Kind>(setup, extra...); };
}

StrategyRegistry builtin_strategies();

}  // namespace starling

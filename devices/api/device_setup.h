// Public API.
#pragma once

#include "devices/api/delivery.h"
#include "devices/api/profile.h"
#include "devices/api/strategy.h"
#include "models/training.h"

namespace starling {

class DeviceHost;
class DeviceLink;

/// The parameters that any strategy may have, once they are read.
struct SharedChoices {
  std::optional<Compression> uplink;
  std::optional<Compression> downlink;
  AggregationRule aggregator;
  std::vector<StageAction> delivery;
};

/// All that a device is born with. What it points to outlives the device.
struct DeviceSetup {
  DeviceId id = kNobody;
  Profile profile;
  TrainSettings train;
  Labels goal;
  const Settings* settings = nullptr;  ///< Its strategy's parameters.
  DeviceHost* host = nullptr;
  DeviceLink* link = nullptr;
  const SharedChoices* choices = nullptr;
  Fault fault;
  int life = 0;  ///< How often it has crashed before.
  const Strategy* strategy = nullptr;
  int partners = 0;  ///< How many devices use the strategy that Strategy::partner names.
  const std::vector<DeviceId>* clients = nullptr;  ///< Of a server, in rising order.
  int server_number = 0;  ///< A server's place in the list from Strategy::arrange_servers.
};

}  // namespace starling

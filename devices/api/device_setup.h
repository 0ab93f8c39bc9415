// Public API.
#pragma once

#include "devices/api/delivery.h"
#include "devices/api/profile.h"
#include "devices/api/selection.h"
#include "devices/api/strategy.h"
#include "models/training/training.h"

namespace starling {

class ClientHalf;
class DeviceHost;
class DeviceLink;
class Downlink;
class RoundSum;
class Safeguard;
class SynchronousServer;

/// The parameters that any strategy may have, once they are read.
struct SharedChoices {
  std::optional<Compression> uplink;
  std::optional<Compression> downlink;
  AggregationRule aggregator;
  DeliveryChain delivery;
  SelectionRule selection;

  // These replace the plain ways of a synchronous round. See devices/federation/round_protocol.h.
  std::function<std::unique_ptr<RoundSum>(SynchronousServer&)> make_round_sum;
  std::function<std::unique_ptr<Downlink>(SynchronousServer&)> make_downlink;
  std::vector<std::function<std::unique_ptr<ClientHalf>()>> make_client_halves;
};

/// A server's place in a run.
struct ServerPlace {
  std::vector<DeviceId> clients;  ///< In rising order. Some may be servers.
  int number = 0;                 ///< Its place in the list from Strategy::arrange_servers.
  /// Its clients that are no servers, and those of the servers below it.
  std::vector<DeviceId> devices_below;
  int devices_of_strategy = 0;  ///< The devices that its strategy dealt to all its servers.
};

/// What a client knows of its server.
struct ServerFacts {
  int size = 0;  ///< Of its model.
  bool is_asynchronous = false;
  const SharedChoices* choices = nullptr;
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
  Pace pace = Pace::kContacts;  ///< Of the run.
  int partners = 0;  ///< How many devices use the strategy that ContactStrategy::partner names.
  const ServerPlace* server = nullptr;  ///< Null unless it is a server.
  ServerFacts its_server;
  Safeguard* safeguard = nullptr;  ///< Null if the run has none.
  bool classifies = true;          ///< Its task is classification.
};

}  // namespace starling

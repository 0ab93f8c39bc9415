// Public API.
#pragma once

#include "devices/api/delivery.h"
#include "devices/api/profile.h"
#include "devices/api/selection.h"
#include "devices/api/strategy.h"
#include "models/privacy/privacy.h"
#include "models/training.h"

namespace starling {

class DeviceHost;
class DeviceLink;

/// A strategy's `secure_aggregation`.
struct SecureAggregationSettings {
  int neighbours = 0;
  std::optional<int> threshold;
  double range = 0;
  bool cuts_off = false;  ///< The user gave the range, so a number beyond it does not fail the run.
};

/// The parameters that any strategy may have, once they are read.
struct SharedChoices {
  std::optional<Compression> uplink;
  std::optional<Compression> downlink;
  AggregationRule aggregator;
  std::vector<StageAction> delivery;
  SelectionRule selection;
  std::optional<SecureAggregationSettings> secure_aggregation;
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
  /// Of a server: its clients that are no servers, and those of the servers below it.
  const std::vector<DeviceId>* devices_below = nullptr;
  int devices_of_strategy =
      0;  ///< Of a server: the devices that its strategy dealt to all its servers.
  const Privacy* privacy = nullptr;  ///< Null if the run has none.
  int server_size = 0;               ///< Of the model of its server, if it has one.
  bool has_asynchronous_server = false;
  bool classifies = true;  ///< Its task is classification.
};

}  // namespace starling

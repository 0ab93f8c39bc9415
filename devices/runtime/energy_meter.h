#pragma once

#include <functional>
#include <unordered_map>
#include "sim/churn/presence.h"
#include "sim/network/network.h"

namespace starling {

struct EnergyRates {
  double computing_watts = 0;
  double joules_a_byte_sent = 0;
  double joules_a_byte_received = 0;
  double battery_joules = kUnlimited;
};

/// Counts devices' energy, and retires those whose battery runs out. A message is paid for when it
/// ends, so the one that empties a battery still arrives.
class EnergyMeter {
 public:
  struct Account {
    double computing = 0;
    double radio = 0;
  };

  EnergyMeter(Presence& presence, Network& network, std::function<EnergyRates(DeviceId)> rates_of);
  EnergyMeter(const EnergyMeter&) = delete;
  EnergyMeter& operator=(const EnergyMeter&) = delete;

  Account account(DeviceId id) const {
    return accounts_.contains(id) ? accounts_.at(id) : Account();
  }
  double left(DeviceId id) const;
  /// How long it can still compute.
  Time endurance(DeviceId id) const;
  void charge_computing(DeviceId id, Time span, bool exhausts);

 private:
  void charge(DeviceId id, double Account::* purpose, double joules);

  Presence* presence_;
  std::function<EnergyRates(DeviceId)> rates_of_;
  std::unordered_map<DeviceId, Account> accounts_;
};

}  // namespace starling

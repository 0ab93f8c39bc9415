#include "devices/runtime/energy_meter.h"

#include <algorithm>

namespace starling {

EnergyMeter::EnergyMeter(Presence& presence, Network& network,
                         std::function<EnergyRates(DeviceId)> rates_of)
    : presence_(&presence), rates_of_(std::move(rates_of)) {
  network.on_transfer([this](const Transfer& transfer) {
    const auto bytes = static_cast<double>(transfer.bytes_on_air);
    charge(transfer.from, &Account::radio, bytes * rates_of_(transfer.from).joules_a_byte_sent);
    for (const DeviceId id : transfer.to == kNobody ? transfer.heard_by : std::vector{transfer.to})
      charge(id, &Account::radio, bytes * rates_of_(id).joules_a_byte_received);
  });
}

double EnergyMeter::left(DeviceId id) const {
  const Account spent = account(id);
  return std::max(0.0, rates_of_(id).battery_joules - spent.computing - spent.radio);
}

Time EnergyMeter::endurance(DeviceId id) const {
  const double watts = rates_of_(id).computing_watts;
  return watts > 0 ? sending_time(left(id), watts) : kNever;
}

void EnergyMeter::charge_computing(DeviceId id, Time span, bool exhausts) {
  charge(id, &Account::computing,
         exhausts ? left(id) : to_seconds(span) * rates_of_(id).computing_watts);
}

void EnergyMeter::charge(DeviceId id, double Account::* purpose, double joules) {
  const double available = left(id);
  accounts_[id].*purpose += std::min(joules, available);
  if (joules >= available) presence_->retire(id);
}

}  // namespace starling

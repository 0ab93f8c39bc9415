// A header of 0.1.0. It keeps the plug-ins that were written for it compiling.
#pragma once

#include <any>

#include "devices/api/gradient_request.h"
#include "devices/api/graph_devices.h"

namespace starling {

using Tweaks = LocalTrainingOptions;

namespace detail {

/// Some released members are const, and the types that they forward to hold a device that is not.
inline Device& device_of(const ReleasedDevice* released) {
  return const_cast<Device&>(static_cast<const Device&>(*released));
}

inline auto& ReleasedDevice::neighbours() const { return Round(device_of(this)).neighbours(); }

inline auto ReleasedDevice::draw_neighbours(int count) {
  return Round(device_of(this)).draw_neighbours(count);
}

inline auto ReleasedDevice::send(DeviceId neighbour, const Message& message) const {
  Round(device_of(this)).send(neighbour, message);
}

inline auto ReleasedDevice::ask_neighbour(DeviceId neighbour, Message request) const {
  return Neighbourhood::ask(Neighbourhood(device_of(this)), neighbour, std::move(request));
}

inline auto ReleasedDevice::finish_iteration() const {
  return Neighbourhood(device_of(this)).finish_iteration();
}

}  // namespace detail
}  // namespace starling

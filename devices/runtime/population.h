#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "devices/device.h"

namespace starling {

/// A run's devices. Each is made when it is first needed, so idle ones cost a pointer.
class Population {
 public:
  using Maker = std::function<std::unique_ptr<Device>(DeviceId)>;

  Population(int count, Maker make) : devices_(count), make_(std::move(make)) {}

  int size() const { return static_cast<int>(devices_.size()); }
  /// Null if it has not been needed yet.
  const Device* find(DeviceId id) const { return devices_.at(id).get(); }

  Device& at(DeviceId id) {
    if (!devices_.at(id)) devices_[id] = make_(id);
    return *devices_[id];
  }

 private:
  std::vector<std::unique_ptr<Device>> devices_;
  Maker make_;
};

}  // namespace starling

#pragma once

#include <functional>
#include <memory>
#include <vector>
#include "devices/api/device.h"

namespace starling {

using SharedDevice = boost::intrusive_ptr<Device>;
/// With the first members of its strategy, for prefetching.
inline constexpr std::size_t kUsualDeviceBytes = sizeof(Device) + (2 * sizeof(void*));

/// A run's devices. Each is made when it is first needed, so idle ones cost a pointer. Tasks share
/// their device, since a crash replaces it while they wait.
class Population {
 public:
  using Maker = std::function<std::unique_ptr<Device>(DeviceId, int life)>;

  Population(int count, Maker make) : devices_(count), make_(std::move(make)) {}

  int size() const { return static_cast<int>(devices_.size()); }
  /// Null if it has not been needed yet.
  const Device* find(DeviceId id) const { return devices_.at(id).get(); }
  void prefetch(DeviceId id) const { __builtin_prefetch(&devices_[id]); }
  Device& at(DeviceId id) { return *share(id); }

  const SharedDevice& share(DeviceId id) {
    if (!devices_.at(id)) devices_[id] = make_(id, 0).release();
    return devices_[id];
  }

  /// It starts again from its initial weights, and keeps only its data.
  void crash(DeviceId id) {
    const SharedDevice old = share(id);
    old->note({"crashed"});
    devices_[id] = make_(id, old->life() + 1).release();
    old->hand_over(*devices_[id]);
  }

 private:
  std::vector<SharedDevice> devices_;
  Maker make_;
};

}  // namespace starling

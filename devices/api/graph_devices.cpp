#include "devices/api/graph_devices.h"

#include <algorithm>

namespace starling {
namespace {

/// At another pace nothing would drive the device, and the run would look as if it learned nothing.
void require_pace(const DeviceSetup& setup, Pace pace) {
  if (setup.pace == pace) return;
  throw std::invalid_argument(
      "its class does not suit its strategy's pace; add it to the catalog with graph_strategy()");
}

}  // namespace

std::vector<DeviceId> Neighbours::draw_neighbours(int count) const {
  const auto all = static_cast<int>(neighbours().size());
  std::vector<DeviceId> drawn =
      Random(device_->draw_key("neighbours")).sample(all, std::min(count, all));
  for (DeviceId& neighbour : drawn) neighbour = neighbours()[neighbour];
  return drawn;
}

RoundDevice::RoundDevice(const DeviceSetup& setup) : Device(setup) { require_pace(setup, kPace); }

FreeDevice::FreeDevice(const DeviceSetup& setup) : Device(setup) { require_pace(setup, kPace); }

Task<std::optional<Message>> Neighbourhood::ask(Neighbourhood own, DeviceId neighbour,
                                                Message request) {
  if (std::ranges::count(own.neighbours(), neighbour) == 0)
    throw std::invalid_argument("it asked a device that is not its neighbour");
  const std::unique_ptr<OpenRequests> requests =
      own.device_->link().open_requests(own.device_->id());
  requests->ask(neighbour, request);
  std::optional<Reply> reply = co_await requests->next_reply(kNever);
  co_return reply ? std::move(reply->message) : std::nullopt;
}

Task<> Neighbourhood::finish_iteration(Neighbourhood own) {
  co_await own.device_->host().finish_round(own.device_->id());
  if (own.device_->has_crashed()) throw Halted();
}

}  // namespace starling

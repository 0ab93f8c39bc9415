#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "devices/runtime/population.h"
#include "devices/runtime/session.h"

namespace starling {

/// The permanent links between a server and its clients. Each exists only while it is in use.
class ServerLinks {
 public:
  ServerLinks(Services& services, Population& population, std::vector<DeviceId> clients)
      : services_(&services), population_(&population), clients_(std::move(clients)) {}

  const std::vector<DeviceId>& clients() const { return clients_; }
  /// How many of the links have carried something.
  std::int64_t used() const { return std::ssize(used_); }

  void request(Device& server, DeviceId client, const Message& message,
               const std::shared_ptr<Inbox>& inbox) {
    std::shared_ptr<Session>& session = sessions_[client];
    if (!session) {
      session = std::make_shared<Session>(*services_, server, population_->at(client), kNever,
                                          [this, client] { sessions_.erase(client); });
    }
    used_.insert(client);
    session->request(0, message, inbox);
  }

  void close_all() {
    for (const auto& [client, session] : std::exchange(sessions_, {})) session->close();
  }

 private:
  Services* services_;
  Population* population_;
  std::vector<DeviceId> clients_;
  std::map<DeviceId, std::shared_ptr<Session>> sessions_;
  std::set<DeviceId> used_;
};

}  // namespace starling

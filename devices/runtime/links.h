#pragma once

#include <algorithm>
#include <map>
#include <set>
#include "devices/runtime/population.h"
#include "devices/runtime/session.h"
#include "sim/contacts/contacts.h"

namespace starling {

/// Permanent links that carry requests: a server's to its clients, or those of devices that run at
/// their own pace. Each exists only while it is in use.
class Links {
 public:
  Links(Services& services, Population& population)
      : services_(&services), population_(&population) {}

  /// How many have carried something.
  std::int64_t used() const { return std::ssize(used_); }
  const Profile& profile_of(DeviceId id) const { return population_->at(id).profile(); }

  /// Exactly one Reply comes to `inbox`.
  void request(DeviceId from, DeviceId to, const Message& message,
               const std::shared_ptr<Inbox>& inbox) {
    if (!services_->presence->is_online(from) || !services_->presence->is_online(to)) {
      inbox->push({to, std::nullopt});
      return;
    }
    const Edge edge = std::minmax(from, to);
    std::shared_ptr<Session>& session = sessions_[edge];
    if (!session) {
      session = std::make_shared<Session>(*services_, population_->share(edge.first),
                                          population_->share(edge.second), kNever,
                                          [this, edge] { sessions_.erase(edge); });
    }
    used_.insert(edge);
    session->request(from == edge.first ? 0 : 1, message, inbox);
  }

  void close_those_of(DeviceId id) {
    std::erase_if(sessions_, [id](const auto& link) {
      const bool is_its = link.first.first == id || link.first.second == id;
      if (is_its) link.second->close();
      return is_its;
    });
  }

 private:
  Services* services_;
  Population* population_;
  std::map<Edge, std::shared_ptr<Session>> sessions_;
  std::set<Edge> used_;
};

}  // namespace starling

// A header of 0.1.0. It keeps the plug-ins that were written for it compiling.
#pragma once

#include "devices/api/server.h"
#include "devices/device.h"

namespace starling::detail {

inline ClientPool& pool_of(const ReleasedServer* released) {
  return const_cast<Server&>(static_cast<const Server&>(*released)).pool();
}

inline auto& ReleasedServer::clients() const { return pool_of(this).ids(); }
inline auto ReleasedServer::client_count() const { return pool_of(this).size(); }
inline auto ReleasedServer::draw_clients(int count) { return pool_of(this).draw(count); }
inline auto& ReleasedServer::profile_of(DeviceId client) const {
  return pool_of(this).profile_of(client);
}
inline auto ReleasedServer::open_requests() const { return pool_of(this).open_requests(); }
inline auto ReleasedServer::ask(DeviceId client, const Message& request) {
  pool_of(this).ask(client, request);
}
inline auto ReleasedServer::next_reply(Time deadline) { return pool_of(this).next_reply(deadline); }
inline auto ReleasedServer::hang_up() { pool_of(this).hang_up(); }

}  // namespace starling::detail

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include "devices/federation/server.h"
#include "sim/io/strings.h"
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/declared_messages.h"
#include "tools/python/binding/parts.h"

// How a hook reaches other devices. Packing may compute, so it is done without Python's lock.

namespace starling::python {
namespace {

Outbox& outbox() { return *HookCall::running().actor().device(); }
Server& server_of(Serial actor) { return dynamic_cast<Server&>(HookCall::device_of(actor)); }

Message packed(nb::handle message) {
  const DeclaredMessage declared = DeclaredMessage::from(message, detail::kKindOf<SharedModel>);
  const nb::gil_scoped_release released;
  return outbox().pack(declared.kind, declared);
}

Message outlined(nb::handle message) {
  const DeclaredMessage declared = DeclaredMessage::from(message, detail::kKindOf<ModelOffer>);
  return outbox().outline_of(declared.kind, declared);
}

/// It packs only once Python has given up its lock to wait.
Task<Outcome> swap_on(const Contact* contact, Outbox* sender, DeclaredMessage offer) {
  Task<std::optional<Message>> exchange = contact->swap(sender->pack(offer.kind, offer));
  offer = {};
  co_return Outcome(co_await exchange);
}

Task<Outcome> next_reply_of(ClientPool* pool, Time deadline) {
  std::optional<Reply> reply = co_await pool->next_reply(deadline);
  std::vector<Reply> replies;
  if (reply) replies.push_back(std::move(*reply));
  co_return Outcome(std::move(replies));
}

std::vector<DeviceId> among(std::vector<DeviceId> ids, const std::vector<DeviceId>& allowed,
                            const char* role) {
  for (const DeviceId id : ids) {
    if (!std::ranges::binary_search(allowed, id) && std::ranges::count(allowed, id) == 0)
      throw std::invalid_argument(text("device {} is not its {}", id, role));
  }
  return ids;
}

void bind_contacts(nb::module_& module) {
  constexpr auto kOf = HookCall::scope_of<Contact>;
  module.def("peer_id", [](Serial call) { return kOf(call).peer_id(); });
  module.def("peer", [](Serial call) { return to_python(kOf(call).peer()); });
  module.def("contact_end", [](Serial call) { return seconds_of(kOf(call).end()); });
  module.def("fits",
             [](Serial call, double seconds) { return kOf(call).fits(time_from(seconds)); });
  module.def("time_to_send", [](Serial call, nb::handle message) {
    return seconds_of(kOf(call).time_to_send(outlined(message)));
  });
  module.def("time_to_receive", [](Serial call, nb::handle message) {
    return seconds_of(kOf(call).time_to_receive(outlined(message)));
  });
  module.def("time_to_swap", [](Serial call, nb::handle message) {
    return seconds_of(kOf(call).time_to_swap(outlined(message)));
  });
  module.def("swap", [](Serial call, nb::handle offer) {
    HookCall::wait_for("swap", swap_on(&kOf(call), &outbox(),
                                       DeclaredMessage::from(offer, detail::kKindOf<ModelOffer>)));
  });
  module.def("ask_peer", [](Serial call, nb::handle request) {
    HookCall::wait_for("ask", outcome_of(kOf(call).ask(packed(request))));
  });
  module.def("broadcast", [](Serial actor, nb::handle message) {
    HookCall::wait_for("broadcast",
                       outcome_of(HookCall::device_of(actor).broadcast(packed(message))));
  });
}

void bind_graphs(nb::module_& module) {
  constexpr auto kRound = HookCall::scope_of<Round>;
  constexpr auto kAround = HookCall::scope_of<Neighbourhood>;
  constexpr auto kEither = [](Serial call, bool is_round) -> const Neighbours& {
    return is_round ? static_cast<const Neighbours&>(kRound(call)) : kAround(call);
  };
  module.def("neighbours",
             [=](Serial call, bool is_round) { return kEither(call, is_round).neighbours(); });
  module.def("draw_neighbours", [=](Serial call, bool is_round, int count) {
    return kEither(call, is_round).draw_neighbours(std::max(count, 0));
  });
  module.def("send", [](Serial call, const std::vector<DeviceId>& neighbours, nb::handle given) {
    const Round& round = kRound(call);
    const Message message = packed(given);
    for (const DeviceId id : among(neighbours, round.neighbours(), "neighbour"))
      round.send(id, message);
  });
  module.def("ask_neighbour", [](Serial call, DeviceId neighbour, nb::handle request) {
    HookCall::wait_for("ask", outcome_of(kAround(call).ask(neighbour, packed(request))));
  });
  module.def("finish_iteration", [](Serial call) {
    HookCall::wait_for("finish_iteration", outcome_of(kAround(call).finish_iteration()));
  });
}

void bind_servers(nb::module_& module) {
  using Ids = const std::vector<DeviceId>&;
  constexpr auto kPool = [](Serial actor) -> ClientPool& { return server_of(actor).pool(); };
  module.def("round_number", [](Serial actor) { return server_of(actor).round(); });
  module.def("clients", [=](Serial actor) { return kPool(actor).ids(); });
  module.def("can_ask", [=](Serial actor, DeviceId id) { return kPool(actor).can_ask(id); });
  module.def("client_profile", [=](Serial actor, DeviceId id) {
    among({id}, kPool(actor).ids(), "client");
    return to_python(kPool(actor).profile_of(id));
  });
  module.def("draw_clients", [=](Serial actor, int count) {
    HookCall::wait_for("draw", outcome_of(kPool(actor).draw(count)));
  });
  module.def("choose_clients", [](Serial actor, int count) {
    HookCall::wait_for("choose_clients", outcome_of(server_of(actor).choose_clients(count)));
  });
  module.def("poll", [=](Serial actor, Ids clients, nb::handle question, double deadline) {
    ClientPool& pool = kPool(actor);
    HookCall::wait_for("poll", outcome_of(pool.gather(among(clients, pool.ids(), "client"),
                                                      packed(question), time_from(deadline))));
  });
  module.def("ask_clients", [=](Serial actor, Ids clients, nb::handle request) {
    ClientPool& pool = kPool(actor);
    const Message message = packed(request);
    for (const DeviceId client : among(clients, pool.ids(), "client")) pool.ask(client, message);
  });
  module.def("next_reply", [=](Serial actor, double deadline) {
    HookCall::wait_for("next_reply", next_reply_of(&kPool(actor), time_from(deadline)));
  });
  module.def("hang_up", [=](Serial actor) { kPool(actor).hang_up(); });
  module.def("finish_round", [](Serial actor) {
    HookCall::wait_for("finish_round", outcome_of(server_of(actor).finish_round()));
  });
}

}  // namespace

void bind_talking(nb::module_& module) {
  module.def("declare_message", declare_python_message);
  bind_contacts(module);
  bind_graphs(module);
  bind_servers(module);
}

}  // namespace starling::python

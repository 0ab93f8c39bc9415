#pragma once

#include <map>
#include <unordered_map>
#include "devices/runtime/parcel.h"
#include "devices/runtime/services.h"
#include "sim/contacts/contacts.h"
#include "sim/engine/channel.h"

namespace starling {

/// Knows who is in range of whom, busy or not, and carries broadcasts to them.
class Broadcasts {
 public:
  explicit Broadcasts(Services& services) : services_(&services) {}

  void note(const Encounter& encounter) {
    for (const auto& [one, other] :
         {Edge(encounter.a, encounter.b), Edge(encounter.b, encounter.a)}) {
      Neighbours& own = in_range_[one];
      // A pass over them at each contact would cost a dense crowd more than its contacts do.
      if (own.until.size() > 2 * own.last_count) {
        std::erase_if(own.until, [&](const auto& peer) { return peer.second < encounter.start; });
        own.last_count = own.until.size();
      }
      own.until[other] = std::max(own.until[other], encounter.end);
    }
  }
  void forget_all() { in_range_.clear(); }

  Task<> broadcast(DeviceId from, Message message) {
    const auto listens_until = [this](DeviceId id, Time end) {
      return end >= services_->scheduler->now() && services_->presence->is_online(id);
    };
    const auto listens = [this, from, listens_until](DeviceId id) {
      const auto& peers = in_range_[from].until;
      const auto peer = peers.find(id);
      return peer != peers.end() && listens_until(id, peer->second);
    };
    const Parcel parcel(std::move(message), services_->population->at(from));
    Network::Broadcast sent{
        .from = from, .until = 0, .packet = parcel.packet(), .still_listens = listens};
    for (const auto& [peer, end] : in_range_[from].until) {
      if (!listens_until(peer, end)) continue;
      sent.audience.push_back(peer);
      sent.until = std::max(sent.until, end);
    }
    if (sent.audience.empty() || !services_->presence->is_online(from)) {
      book({.from = from, .outcome = Outcome::kCut}, services_->ledger->current(from));
      co_return;
    }
    const auto ended =
        std::make_shared<Channel<bool>>(*services_->scheduler, "its broadcast to end");
    Ledger::Entry* entry = services_->ledger->current(from);
    sent.on_end = [this, from, ended, parcel, entry](const Transfer& transfer) {
      book(transfer, entry);
      for (const DeviceId id : transfer.heard_by) {
        Device& listener = services_->population->at(id);
        listener.on_message(from, Parcel(parcel).open(listener));
      }
      ended->push(true);
    };
    services_->network->broadcast(std::move(sent));
    co_await ended->pop();
  }

 private:
  struct Neighbours {
    std::map<DeviceId, Time> until;  ///< Some may have left.
    std::size_t last_count = 0;      ///< When those were last taken out.
  };

  void book(const Transfer& transfer, Ledger::Entry* entry) const {
    services_->ledger->count_bytes(transfer.from, entry, transfer.bytes_on_air);
    if (entry == nullptr) return;
    entry->has_begun = true;
    if (transfer.outcome == Outcome::kLost) entry->fail("lost");
    if (transfer.outcome == Outcome::kCut)
      entry->fail("cut", services_->presence->is_online(transfer.from) ? "ended" : "offline");
  }

  Services* services_;
  std::unordered_map<DeviceId, Neighbours> in_range_;
};

}  // namespace starling

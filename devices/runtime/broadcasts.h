#pragma once

#include <map>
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
      std::erase_if(in_range_[one],
                    [&](const auto& peer) { return peer.second < encounter.start; });
      in_range_[one][other] = std::max(in_range_[one][other], encounter.end);
    }
  }
  void forget_all() { in_range_.clear(); }

  Task<> broadcast(DeviceId from, Message message) {
    const auto listens = [this, from](DeviceId id) {
      const std::map<DeviceId, Time>& peers = in_range_[from];
      return peers.contains(id) && peers.at(id) >= services_->scheduler->now() &&
             services_->presence->is_online(id);
    };
    const Parcel parcel(std::move(message), services_->population->at(from));
    Network::Broadcast sent{
        .from = from, .until = 0, .packet = parcel.packet(), .still_listens = listens};
    for (const auto& [peer, end] : in_range_[from]) {
      if (!listens(peer)) continue;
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
      ended->close();
    };
    services_->network->broadcast(std::move(sent));
    co_await ended->pop();
  }

 private:
  void book(const Transfer& transfer, Ledger::Entry* entry) const {
    services_->ledger->count_bytes(transfer.from, entry, transfer.bytes_on_air);
    if (entry == nullptr) return;
    entry->has_begun = true;
    if (transfer.outcome == Outcome::kLost) entry->fail("lost");
    if (transfer.outcome == Outcome::kCut)
      entry->fail("cut", services_->presence->is_online(transfer.from) ? "ended" : "offline");
  }

  Services* services_;
  std::map<DeviceId, std::map<DeviceId, Time>> in_range_;
};

}  // namespace starling

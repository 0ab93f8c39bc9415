#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "devices/runtime/meeting_rules.h"
#include "devices/runtime/session.h"
#include "sim/contacts/contact_times.h"
#include "sim/contacts/contacts.h"

namespace starling {

/// Plays a contact schedule: opens a session for each encounter whose devices are free.
class Meetings {
 public:
  Meetings(Services& services, ContactSchedule schedule, MeetingRules rules);

  void start();
  void on_presence(DeviceId id, bool online);

  /// Books the contacts that have not opened when the run stops.
  void finish();

  /// Whether rounds on permanent links have stopped for good.
  bool is_hopeless() const { return hopeless_; }
  std::int64_t occurred() const { return occurred_; }
  std::int64_t opened() const { return opened_; }
  const ContactTimes& times() const { return times_; }

 private:
  using Number = SlabKey;  ///< That of an older meeting is lower.

  struct Meeting {
    Encounter encounter;
    boost::intrusive_ptr<Session> session;  ///< Null while it waits.
    EventKey end;
    EventKey delay;  ///< Of discovering the peer, and later of connecting to it.
    bool is_discovered = false;
    Footprint* footprint = nullptr;
  };

  EventQueue& events() const { return services_->scheduler->events(); }
  bool are_online(const Encounter& encounter) const;
  void free_up(DeviceId device);
  void schedule_round();
  bool are_free(const Encounter& encounter) const;

  void for_memory_of(DeviceId id, const auto& visit) const;
  Footprint* begin_footprint(const Encounter& encounter);
  void schedule_next();
  void start_round();
  void stall(const std::vector<Edge>& edges);
  void occur(const Encounter& encounter);
  void discover(Number number);
  void open(Number number);
  void greet(Session& session, int from);
  void leave(Number number, std::string_view cause);
  const char* why_it_waits(const Meeting& meeting) const;
  void stop_waiting(Number number);
  void resume_waiting();
  void decline(const Encounter& encounter, const char* reason);

  Services* services_;
  ContactSchedule schedule_;
  MeetingRules rules_;
  std::int64_t occurred_ = 0;
  std::int64_t opened_ = 0;
  ContactTimes times_;
  std::int64_t round_ = 0;
  bool stalled_ = false;  ///< No link of this round has both ends online.
  std::int64_t stalls_in_a_row_ = 0;
  bool hopeless_ = false;
  Encounter next_;  ///< The one whose start is scheduled.
  std::optional<Encounter> after_next_;
  std::vector<int> sessions_of_;
  std::vector<boost::intrusive_ptr<const Greeting>> greetings_;
  Slab<Meeting> meetings_;
  boost::unordered_flat_map<DeviceId, std::set<Number>> waiting_of_;
  std::set<DeviceId> freed_;
  /// They are used again but never freed, since an event may outlast its contact.
  std::deque<Footprint> footprints_;
  std::vector<Footprint*> spare_footprints_;
};

}  // namespace starling

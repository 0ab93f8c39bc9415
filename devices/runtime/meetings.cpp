#include "devices/runtime/meetings.h"

#include <algorithm>
#include <utility>
#include "devices/runtime/broadcasts.h"

namespace starling {

Meetings::Meetings(Services& services, ContactSchedule schedule, MeetingRules rules)
    : services_(&services),
      schedule_(std::move(schedule)),
      rules_(rules),
      sessions_of_(services.population->size()) {}

void Meetings::start() {
  if (schedule_.next) {
    greetings_.resize(sessions_of_.size());
    after_next_ = schedule_.next();
    schedule_next();
  }
  if (schedule_.links) schedule_round();
}

void Meetings::schedule_round() {
  events().at(events().now(), Phase::kContactStart, kNobody, [this] { start_round(); });
}

void Meetings::on_presence(DeviceId id, bool online) {
  if (online) {
    free_up(id);
    if (std::exchange(stalled_, false)) schedule_round();
    return;
  }
  // A timed contact that has not opened may wait for the device to come back. A round cannot.
  if (sessions_of_[id] == 0 && !(schedule_.links && waiting_of_.contains(id))) return;
  const auto ends = [&](const Meeting& meeting) {
    return (meeting.encounter.a == id || meeting.encounter.b == id) &&
           (meeting.session || schedule_.links);
  };
  for (const Number number : meetings_.keys_where(ends)) leave(number, "offline");
}

/// Visits the start and the length of each block that a contact needs of a device.
void Meetings::for_memory_of(DeviceId id, const auto& visit) const {
  for (const std::span<const std::byte> block :
       {services_->network->memory_of(id), services_->ledger->memory_of(id),
        std::as_bytes(std::span(&sessions_of_[id], 1))})
    visit(block.data(), block.size());
  if (const Device* device = services_->population->find(id)) visit(device, kUsualDeviceBytes);
  if (!greetings_.empty() && greetings_[id]) visit(greetings_[id].get(), sizeof(Greeting));
}

/// Null while the open contacts are so few that they all stay in the cache.
Footprint* Meetings::begin_footprint(const Encounter& encounter) {
  constexpr std::size_t kFewMeetings = 128;
  if (meetings_.size() <= kFewMeetings) return nullptr;
  if (spare_footprints_.empty()) spare_footprints_.push_back(&footprints_.emplace_back());
  Footprint* footprint = spare_footprints_.back();
  spare_footprints_.pop_back();
  footprint->clear();
  Footprint::enter(footprint);
  for (const DeviceId id : {encounter.a, encounter.b})
    for_memory_of(id, [](const void* start, std::size_t bytes) { Footprint::note(start, bytes); });
  return footprint;
}

void Meetings::schedule_next() {
  if (!after_next_) {
    // The last evaluation is when a large run needs the most memory.
    std::ranges::fill(greetings_, nullptr);
    return;
  }
  next_ = *std::exchange(after_next_, schedule_.next());
  // In a large world, the devices of each new contact have long left the cache, and so have the
  // pointers to them.
  for (const DeviceId id : {after_next_.value_or(next_).a, after_next_.value_or(next_).b}) {
    services_->population->prefetch(id);
    __builtin_prefetch(&greetings_[id]);
  }
  for (const DeviceId id : {next_.a, next_.b})
    for_memory_of(id, [](const void* start, std::size_t bytes) { prefetch(start, bytes); });
  events().at(next_.start, Phase::kContactStart, kNobody, [this] {
    occur(next_);
    schedule_next();
  });
}

/// On permanent links every pair meets once a round, in a fresh order.
void Meetings::start_round() {
  std::vector<Edge> edges = schedule_.links(round_);
  Random(random_key(services_->seed, "link order", 0, round_++)).shuffle(edges);
  if (services_->broadcasts != nullptr) services_->broadcasts->forget_all();
  for (const auto& [a, b] : edges) occur({a, b, events().now(), kNever});
  if (meetings_.size() > 0) {
    stalls_in_a_row_ = 0;
    return;
  }
  const Presence& presence = *services_->presence;
  // Nobody will come back, but another graph may link two of those that are left.
  const bool needs_another_graph = schedule_.links_change &&
                                   presence.offline_count() == presence.retired_count() &&
                                   std::ssize(sessions_of_) - presence.retired_count() >= 2;
  if (!edges.empty() && !needs_another_graph) {
    stall(edges);
    return;
  }
  services_->finish_round();
  schedule_round();
}

void Meetings::stall(const std::vector<Edge>& edges) {
  // Neighbours may keep coming online and yet never be so together, as on opposite shifts.
  constexpr std::int64_t kMostStalls = 100'000;
  const Presence& presence = *services_->presence;
  const auto is_dead = [&](const Edge& edge) {
    return presence.is_retired(edge.first) || presence.is_retired(edge.second);
  };
  stalled_ = true;
  hopeless_ = ++stalls_in_a_row_ >= kMostStalls ||
              (schedule_.links_change ? std::ssize(sessions_of_) - presence.retired_count() < 2
                                      : std::ranges::all_of(edges, is_dead));
}

bool Meetings::are_online(const Encounter& encounter) const {
  return services_->presence->is_online(encounter.a) && services_->presence->is_online(encounter.b);
}

bool Meetings::are_free(const Encounter& encounter) const {
  return are_online(encounter) &&
         (rules_.when_busy == MeetingRules::WhenBusy::kParallel ||
          (sessions_of_[encounter.a] == 0 && sessions_of_[encounter.b] == 0));
}

void Meetings::occur(const Encounter& encounter) {
  ++occurred_;
  if (!schedule_.links) times_.add(encounter.start);
  if (encounter.start == encounter.end) {
    decline(encounter, "time");
    return;
  }
  if (services_->broadcasts != nullptr) services_->broadcasts->note(encounter);
  if (RadioChannel* radio = services_->network->radio()) radio->note(encounter);
  if (are_online(encounter)) services_->contact_ends->note(encounter);
  const Number number = meetings_.add(encounter);
  Meeting& meeting = meetings_[number];
  meeting.end = events().at(encounter.end, Phase::kContactEnd, kNobody,
                            [=, this] { leave(number, "ended"); });
  if (rules_.discovery == 0) {
    discover(number);
  } else {
    meeting.delay = events().at(later(encounter.start, rules_.discovery), Phase::kContactStart,
                                kNobody, [=, this] { discover(number); });
  }
}

void Meetings::discover(Number number) {
  Meeting& meeting = meetings_[number];
  const Encounter& encounter = meeting.encounter;
  meeting.is_discovered = true;
  const bool free = are_free(encounter);
  if ((!free && rules_.when_busy == MeetingRules::WhenBusy::kSkip) ||
      (schedule_.links && !are_online(encounter))) {
    decline(encounter, why_it_waits(meeting));
    events().cancel(meeting.end);
    meetings_.erase(number);
  } else if (free) {
    open(number);
  } else {
    for (const DeviceId device : {encounter.a, encounter.b}) waiting_of_[device].insert(number);
  }
}

void Meetings::open(Number number) {
  Meeting& meeting = meetings_[number];
  const Encounter& encounter = meeting.encounter;
  meeting.footprint = begin_footprint(encounter);
  ++opened_;
  ++sessions_of_[encounter.a];
  ++sessions_of_[encounter.b];
  meeting.session = new Session(*services_, encounter, [=, this] {
    if (meetings_[number].encounter.end == kNever || !rules_.hold_whole_contact)
      leave(number, "ended");
  });
  const auto greet_both = [this, session = meeting.session.get()] {
    for (const int from : {0, 1}) greet(*session, from);
  };
  if (encounter.end == kNever) {
    meeting.session->start_without_greeting();
  } else if (rules_.connection == 0) {
    greet_both();
  } else {
    meeting.delay = events().at(later(events().now(), rules_.connection), Phase::kContactStart,
                                kNobody, greet_both);
  }
  Footprint::enter(nullptr);
}

/// A device's greeting is made once, since only its size can change.
void Meetings::greet(Session& session, int from) {
  const Device& device = session.device(from);
  boost::intrusive_ptr<const Greeting>& greeting = greetings_[device.id()];
  if (!greeting || greeting->as_received.size != device.profile().size)
    greeting = new Greeting(device);
  session.greet(from, greeting);
  device.prefetch();
}

const char* Meetings::why_it_waits(const Meeting& meeting) const {
  if (!are_online(meeting.encounter)) return "offline";
  return meeting.is_discovered ? "busy" : "undiscovered";
}

void Meetings::finish() {
  for (const Number number : meetings_.keys_where([](const Meeting& one) { return !one.session; }))
    services_->ledger->pass_over(meetings_[number].encounter, "unfinished", "stopped");
}

void Meetings::leave(Number number, std::string_view cause) {
  const Meeting& meeting = meetings_[number];
  if (!meeting.session) {
    if (meeting.is_discovered) stop_waiting(number);
    decline(meeting.encounter, why_it_waits(meeting));
  } else {
    meeting.session->close(cause);
    for (const DeviceId device : {meeting.encounter.a, meeting.encounter.b}) {
      invariant(sessions_of_[device]-- > 0, "a device leaves only contacts that it is at");
      free_up(device);
    }
  }
  events().cancel(meeting.end);
  events().cancel(meeting.delay);
  if (meeting.footprint != nullptr) spare_footprints_.push_back(meeting.footprint);
  meetings_.erase(number);
  if (schedule_.links && meetings_.size() == 0) {
    services_->finish_round();
    schedule_round();
  }
}

void Meetings::free_up(DeviceId device) {
  if (!waiting_of_.contains(device)) return;
  if (freed_.empty())
    events().at(events().now(), Phase::kContactResume, kNobody, [this] { resume_waiting(); });
  freed_.insert(device);
}

void Meetings::stop_waiting(Number number) {
  const Encounter& encounter = meetings_[number].encounter;
  for (const DeviceId device : {encounter.a, encounter.b}) {
    std::set<Number>& waiting = waiting_of_.at(device);
    waiting.erase(number);
    if (waiting.empty()) waiting_of_.erase(device);
  }
}

/// Opens the freed devices' waiting contacts, oldest first.
void Meetings::resume_waiting() {
  std::set<std::pair<Number, DeviceId>> candidates;
  const auto consider_after = [&](Number number, DeviceId device) {
    const auto waiting = waiting_of_.find(device);
    const bool is_busy =
        sessions_of_[device] > 0 && rules_.when_busy != MeetingRules::WhenBusy::kParallel;
    if (waiting == waiting_of_.end() || is_busy) return;
    const auto next = waiting->second.upper_bound(number);
    if (next != waiting->second.end()) candidates.emplace(*next, device);
  };
  for (const DeviceId device : std::exchange(freed_, {})) consider_after({}, device);
  while (!candidates.empty()) {
    const auto [number, device] = candidates.extract(candidates.begin()).value();
    const Meeting& meeting = meetings_[number];
    if (!meeting.session && are_free(meeting.encounter)) {
      stop_waiting(number);
      open(number);
    }
    consider_after(number, device);
  }
}

void Meetings::decline(const Encounter& encounter, const char* reason) {
  for (const DeviceId device : {encounter.a, encounter.b}) {
    services_->population->at(device).note({"declined", reason});
  }
  services_->ledger->pass_over(encounter, "declined", reason);
}

}  // namespace starling

#include "devices/runtime/meetings.h"

#include <utility>

namespace starling {

Meetings::Meetings(Services& services, Population& population, ContactSchedule schedule,
                   MeetingRules rules)
    : services_(&services),
      population_(&population),
      schedule_(std::move(schedule)),
      rules_(rules),
      sessions_of_(population.size()) {}

void Meetings::start() {
  if (schedule_.next) schedule_next();
  if (schedule_.links) events().at(0, Phase::kContactStart, kNobody, [this] { start_round(); });
}

void Meetings::schedule_next() {
  const std::optional<Encounter> next = schedule_.next();
  if (!next) return;
  events().at(next->start, Phase::kContactStart, kNobody, [this, encounter = *next] {
    occur(encounter);
    schedule_next();
  });
}

/// On permanent links every pair meets once a round, in a fresh order.
void Meetings::start_round() {
  std::vector<Edge> edges = schedule_.links(round_);
  Random(random_key(services_->seed, "link order", 0, round_++)).shuffle(edges);
  for (const auto& [a, b] : edges) occur({a, b, events().now(), kNever});
  if (!edges.empty()) return;
  services_->finish_round();
  events().at(events().now(), Phase::kContactStart, kNobody, [this] { start_round(); });
}

bool Meetings::are_free(const Encounter& encounter) const {
  return rules_.when_busy == MeetingRules::WhenBusy::kParallel ||
         (sessions_of_[encounter.a] == 0 && sessions_of_[encounter.b] == 0);
}

void Meetings::occur(const Encounter& encounter) {
  const Number number = occurred_++;
  if (encounter.start == encounter.end) {
    decline(encounter, "time");
    return;
  }
  const bool free = are_free(encounter);
  if (!free && rules_.when_busy == MeetingRules::WhenBusy::kSkip) {
    decline(encounter, "busy");
    return;
  }
  meetings_[number] = {
      .encounter = encounter,
      .end = events().at(encounter.end, Phase::kContactEnd, kNobody, [=, this] { leave(number); })};
  if (free) {
    open(number);
  } else {
    for (const DeviceId device : {encounter.a, encounter.b}) waiting_of_[device].insert(number);
  }
}

void Meetings::open(Number number) {
  Meeting& meeting = meetings_.at(number);
  const Encounter& encounter = meeting.encounter;
  const bool permanent = encounter.end == kNever;
  ++opened_;
  ++sessions_of_[encounter.a];
  ++sessions_of_[encounter.b];
  Device& first = population_->at(encounter.a);
  Device& second = population_->at(encounter.b);
  meeting.session = std::make_shared<Session>(*services_, first, second, encounter.end, [=, this] {
    if (permanent || !rules_.hold_whole_contact) leave(number);
  });
  if (permanent) {
    meeting.session->start_without_greeting();
  } else {
    meeting.session->greet();
  }
}

void Meetings::leave(Number number) {
  const Meeting meeting = meetings_.at(number);
  if (!meeting.session) {
    stop_waiting(number);
    decline(meeting.encounter, "busy");
  } else {
    meeting.session->close();
    for (const DeviceId device : {meeting.encounter.a, meeting.encounter.b}) {
      --sessions_of_[device];
      if (!waiting_of_.contains(device)) continue;
      if (freed_.empty()) {
        events().at(events().now(), Phase::kContactResume, kNobody, [this] { resume_waiting(); });
      }
      freed_.insert(device);
    }
  }
  events().cancel(meeting.end);
  meetings_.erase(number);
  if (schedule_.links && meetings_.empty()) {
    services_->finish_round();
    events().at(events().now(), Phase::kContactStart, kNobody, [this] { start_round(); });
  }
}

void Meetings::stop_waiting(Number number) {
  const Encounter& encounter = meetings_.at(number).encounter;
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
    if (waiting == waiting_of_.end() || sessions_of_[device] > 0) return;
    const auto next = waiting->second.upper_bound(number);
    if (next != waiting->second.end()) candidates.emplace(*next, device);
  };
  for (const DeviceId device : std::exchange(freed_, {})) consider_after(-1, device);
  while (!candidates.empty()) {
    const auto [number, device] = candidates.extract(candidates.begin()).value();
    if (are_free(meetings_.at(number).encounter)) {
      stop_waiting(number);
      open(number);
    }
    consider_after(number, device);
  }
}

void Meetings::decline(const Encounter& encounter, const char* reason) {
  for (const DeviceId device : {encounter.a, encounter.b}) {
    population_->at(device).note({"declined", reason});
  }
}

}  // namespace starling

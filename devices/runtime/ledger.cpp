#include "devices/runtime/ledger.h"

#include <tuple>
#include <utility>

namespace starling {
namespace {

std::pair<std::string_view, std::string_view> outcome_of(const Ledger::Entry& entry) {
  const ContactRecord& record = entry.record;
  if (entry.pending > 0) return {"unfinished", "stopped"};
  if (entry.has_declined) return {"declined", entry.declined_for};
  if (!record.outcome.empty()) return {record.outcome, record.reason};
  if (entry.has_begun) return {"used", {}};
  if (entry.has_served) return {"served", {}};
  return {record.steps > 0 ? "used" : "idle", {}};
}

}  // namespace

void Ledger::Entry::fail(std::string_view outcome, std::string_view reason) {
  if (record.outcome.empty()) std::tie(record.outcome, record.reason) = {outcome, reason};
}

void Ledger::open(Entry& entry, const Encounter& encounter, DeviceId device) {
  entry.record = {.start = encounter.start,
                  .end = encounter.end,
                  .device = device,
                  .peer = device == encounter.a ? encounter.b : encounter.a,
                  .opened = scheduler_->now()};
  open_.push_back(entry);
}

void Ledger::close(Entry& entry) {
  if (!entry.is_linked()) return;
  entry.unlink();
  ContactRecord& record = entry.record;
  std::tie(record.outcome, record.reason) = outcome_of(entry);
  if (record.end == kNever) record.end = scheduler_->now();
  book(record);
}

void Ledger::pass_over(const Encounter& encounter, std::string_view outcome,
                       std::string_view reason) {
  const Time end = encounter.end == kNever ? scheduler_->now() : encounter.end;
  book({encounter.start, end, encounter.a, encounter.b, outcome, reason});
  book({encounter.start, end, encounter.b, encounter.a, outcome, reason});
}

void Ledger::finish() {
  while (!open_.empty()) close(open_.front());
  for (DeviceId device = 0; device < std::ssize(accounts_); ++device) {
    note_presence(device, true);
    const Account& account = accounts_[device];
    if (account.steps_alone > 0 || account.bytes_alone > 0) {
      publish({0,
               scheduler_->now(),
               device,
               kNobody,
               "alone",
               {},
               account.steps_alone,
               account.bytes_alone});
    }
  }
}

void Ledger::book(const ContactRecord& record) {
  const bool is_used = record.outcome == "used";
  if (is_used && used_ == nullptr) used_ = &outcomes_[{record.outcome, {}}];
  OutcomeTotals& totals = is_used ? *used_ : outcomes_[{record.outcome, record.reason}];
  ++totals.sides;
  totals.steps += record.steps;
  totals.bytes_sent += record.bytes_sent;
  Activity& activity = accounts_[record.device].activity;
  ++activity.contacts;
  if (is_used) ++activity.contacts_used;
  publish(record);
}

void Ledger::publish(const ContactRecord& record) {
  ++rows_;
  if (observer_) observer_(record);
}

Ledger::Entry* Ledger::current(DeviceId device) const {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): a run has no other contexts.
  auto* entry = static_cast<Entry*>(scheduler_->context());
  return entry != nullptr && entry->record.device == device ? entry : nullptr;
}

void Ledger::count_choice(DeviceId device, const Choice& choice) const {
  Entry* entry = current(device);
  if (entry == nullptr) return;
  if (choice.event == "used") {
    entry->has_begun = true;
    entry->has_declined = false;
  } else if (choice.event == "declined") {
    entry->has_declined = true;
    entry->declined_for = choice.reason;
  }
}

void Ledger::count_steps(DeviceId device, std::int64_t steps) {
  Entry* entry = current(device);
  (entry != nullptr ? entry->record.steps : accounts_[device].steps_alone) += steps;
}

void Ledger::count_bytes(DeviceId device, Entry* entry, std::int64_t bytes) {
  (entry != nullptr ? entry->record.bytes_sent : accounts_[device].bytes_alone) += bytes;
}

void Ledger::note_presence(DeviceId device, bool online) {
  Account& account = accounts_[device];
  const Time now = scheduler_->now();
  if (account.offline_since != kNever) account.activity.offline += now - account.offline_since;
  account.offline_since = online ? kNever : now;
}

}  // namespace starling

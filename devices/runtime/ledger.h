#pragma once

#include <boost/intrusive/list.hpp>
#include <functional>
#include <span>
#include <vector>

#include "devices/api/tally.h"
#include "devices/runtime/activity.h"
#include "sim/contacts/contacts.h"
#include "sim/engine/scheduler.h"

namespace starling {

/// Books every step and every byte to the contact at which it happened, and each device's time.
class Ledger {
 public:
  /// One side of one contact, while that goes on. The side's tasks have it as their context. All
  /// its strings are literals.
  struct Entry : TaskContext,
                 boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    /// An exchange of its own went wrong. The first mishap is the one that counts.
    void fail(std::string_view outcome, std::string_view reason = {});

    ContactRecord record;
    std::string_view declined_for;
    bool has_declined = false;
    bool has_begun = false;  ///< An exchange of its own.
    bool has_served = false;
    int pending = 0;  ///< Its tasks, and the messages that it waits for.
  };

  Ledger(Scheduler& scheduler, int nodes) : scheduler_(&scheduler), accounts_(nodes) {}

  void on_contact(std::function<void(const ContactRecord&)> observer) {
    observer_ = std::move(observer);
  }

  /// For the side of `device`, whose link opens now.
  void open(Entry& entry, const Encounter& encounter, DeviceId device);
  void close(Entry& entry);
  /// For both sides of a contact on which the two never talked.
  void pass_over(const Encounter& encounter, std::string_view outcome, std::string_view reason);
  /// Closes what is still open as the run stops, and books what devices did at no contact.
  void finish();

  /// That of the running task, if the device is at a contact in it.
  Entry* current(DeviceId device) const;
  void count_choice(DeviceId device, const Choice& choice) const;
  void count_steps(DeviceId device, std::int64_t steps);
  void count_bytes(DeviceId device, Entry* entry, std::int64_t bytes);
  void count_computing(DeviceId device, Time span) { accounts_[device].activity.computing += span; }
  void note_presence(DeviceId device, bool online);
  std::span<const std::byte> memory_of(DeviceId device) const {
    return std::as_bytes(std::span(&accounts_[device], 1));
  }

  std::int64_t rows() const { return rows_; }
  const Outcomes& outcomes() const { return outcomes_; }
  /// Without the time of sending, which the network knows.
  const Activity& activity(DeviceId device) const { return accounts_[device].activity; }

 private:
  struct Account {
    Activity activity;
    Time offline_since = kNever;
    std::int64_t steps_alone = 0;
    std::int64_t bytes_alone = 0;
  };

  void book(const ContactRecord& record);
  void publish(const ContactRecord& record);

  Scheduler* scheduler_;
  std::vector<Account> accounts_;
  boost::intrusive::list<Entry, boost::intrusive::constant_time_size<false>> open_;
  Outcomes outcomes_;
  OutcomeTotals* used_ = nullptr;  ///< The commonest of those, once there is one.
  std::int64_t rows_ = 0;
  std::function<void(const ContactRecord&)> observer_;
};

}  // namespace starling

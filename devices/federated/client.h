#pragma once

#include "devices/device.h"

namespace starling {

/// What a server sends: its model, then whatever else the strategy needs.
struct Assignment {
  static Message message(std::int64_t round, Time finish_by, std::vector<Message::Part> parts);

  Message request;
  std::int64_t steps = 0;  ///< That the client has time for.

  const Weights& model() const { return request.part(); }
  std::int64_t round() const { return static_cast<std::int64_t>(request.fields.at(0)); }
};

/// What a client sends back: the change that it made to the model, then whatever else.
struct Update {
  DeviceId client = kNobody;
  Message message;

  const Weights& change() const { return message.part(); }
  double examples() const { return message.fields.at(0); }
  /// See UpdateRule::effective_steps.
  double effective_steps() const { return message.fields.at(1); }
};

/// Trains the model that its server sends, with a fresh optimizer, and returns the change.
class Client : public Device {
 public:
  explicit Client(const DeviceSetup& setup) : Device(setup), settings_(setup.settings) {}

  Task<std::optional<Message>> serve(Contact contact, Message request) final;

 protected:
  virtual std::int64_t steps_wanted() const { return train_settings().epochs * steps_per_epoch(); }
  virtual Tweaks tweaks(const Assignment& /*assignment*/) { return {}; }
  /// What it uploads, given the change that it made.
  virtual std::vector<Weights> upload(const Assignment& /*assignment*/, const Weights& change) {
    return {change};
  }
  /// Packs the upload's part number `stream`.
  virtual Message::Part packed_for_upload(const Weights& numbers, int stream) {
    return packed(numbers, 64, stream);
  }
  /// Runs once the server has taken an upload, with what it decoded. An upload may be lost or
  /// turned away, so state that the server mirrors must change here, and not in upload().
  virtual void on_upload_accepted(const Update& /*update*/) {}

  const Settings& settings() const { return *settings_; }
  /// With the schedule's factor for the round.
  double lr(const Assignment& assignment) const {
    return train_settings().rule.lr * train_settings().rule.schedule.at(assignment.round());
  }

 private:
  std::int64_t steps_in_time(const Contact& contact, const Message& request) const;

  const Settings* settings_;
  /// An upload may outlive its client, so it holds this only weakly.
  std::shared_ptr<Client*> self_ = std::make_shared<Client*>(this);
};

}  // namespace starling

// A header of 0.1.0. It keeps the plug-ins that were written for it compiling.
#pragma once

#include "devices/api/federated_client.h"
#include "devices/device.h"

namespace starling {

/// A TrainingRequest, read by position.
struct Assignment {
  static Message message(std::int64_t round, Time finish_by, std::vector<Message::Part> parts) {
    return {MessageKind::kGlobalModel,
            {static_cast<double>(round), finish_by == kNever ? -1 : static_cast<double>(finish_by)},
            std::move(parts)};
  }

  Message request;
  std::int64_t steps = 0;

  const Weights& model() const { return request.part(); }
  std::int64_t round() const { return static_cast<std::int64_t>(request.fields.at(0)); }
};

/// A TrainingResult, read by position.
struct Update {
  DeviceId client = kNobody;
  Message message;

  const Weights& change() const { return message.part(); }
  double examples() const { return message.fields.at(0); }
  double effective_steps() const { return message.fields.at(1); }
};

class Client : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 protected:
  virtual Tweaks tweaks(const Assignment& /*assignment*/) { return {}; }
  virtual std::vector<Weights> upload(const Assignment& /*assignment*/, const Weights& change) {
    return {change};
  }
  virtual Message::Part packed_for_upload(const Weights& numbers, int stream) {
    return packed(numbers, 64, stream);
  }
  virtual void on_upload_accepted(const Update& /*update*/) {}

  double lr(const Assignment& assignment) const { return lr_in(assignment.round()); }

 private:
  LocalTrainingOptions training_options(const LocalRound& round) final {
    return tweaks({*round.message, round.steps});
  }
  Message pack_result(const LocalRound& round, TrainingResult result) final {
    Message update{MessageKind::kUpdate, {result.examples, result.effective_steps}};
    for (const Weights& part : upload({*round.message, round.steps}, result.change.numbers)) {
      update.parts.push_back(packed_for_upload(part, static_cast<int>(update.parts.size())));
      update.parts.back().is_change = true;
    }
    return update;
  }
  void on_result_accepted(const Message& result) final { on_upload_accepted({id(), result}); }
};

}  // namespace starling

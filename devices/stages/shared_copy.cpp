#include "devices/stages/codec_choice.h"

#include <algorithm>
#include <deque>

#include "devices/federation/synchronous_server.h"

namespace starling {
namespace {

/// From its birth on, each TrainingRequest of its server carries the copy in place of the model.
class SharedCopy final : public Downlink {
 public:
  SharedCopy(Server& server, bool has_momentum)
      : server_(&server), has_momentum_(has_momentum), copy_(server.model()) {
    server.pool().before_each_request([this](DeviceId client, Message& request) {
      if (request.is<TrainingRequest>()) request.parts.at(0) = part_for(client);
    });
    server.pool().after_each_request([this](const Reply& reply, Time /*took*/) {
      if (reply.message) {
        confirmed_[reply.from] = version_;
      } else {
        confirmed_.erase(reply.from);
      }
    });
  }

  Weights prepare(const Weights& model) override {
    step_ = server_->packed_difference(model - copy_);
    if (copy_.space->pack_messages) {
      history_.emplace_back(copy_, step_);
      if (!are_shorter_than_the_copy(static_cast<int>(history_.size()))) history_.pop_front();
    }
    copy_ = copy_ + *step_.decoded;
    ++version_;
    // The velocity carries on what was not sent. To send it later as well would make the model
    // swing.
    return has_momentum_ ? with_parameters(copy_, server_->private_parameters(), model) : model;
  }

 private:
  Message::Part whole() const {
    return {.numbers = copy_,
            .encoding = Encoding::floating(std::max(server_->full_bits(), 32)),
            .left_out = step_.left_out};
  }
  Message::Part in_steps(Message::Increments steps) const {
    return {.numbers = copy_,
            .encoding = step_.encoding,
            .decoded = copy_,
            .left_out = step_.left_out,
            .increments = std::make_shared<Message::Increments>(std::move(steps))};
  }
  bool are_shorter_than_the_copy(int steps) const {
    return Message{.parts = {in_steps({steps})}}.packet().bytes <
           Message{.parts = {whole()}}.packet().bytes;
  }

  Message::Part part_for(DeviceId client) const {
    const auto confirmed = confirmed_.find(client);
    if (confirmed == confirmed_.end()) return whole();
    // A client that is asked twice in a round gets the last step again.
    Message::Increments missed{std::max(static_cast<int>(version_ - confirmed->second), 1)};
    if (!are_shorter_than_the_copy(missed.count)) return whole();
    if (copy_.space->pack_messages) {
      const auto first = history_.end() - missed.count;
      missed.base = first->first;
      for (auto step = first; step != history_.end(); ++step) missed.terms.push_back(step->second);
    }
    return in_steps(std::move(missed));
  }

  Server* server_;
  bool has_momentum_;
  Weights copy_;
  Message::Part step_;
  std::int64_t version_ = 0;
  std::map<DeviceId, std::int64_t>
      confirmed_;  ///< The version that each client is known to have had.
  /// The last steps, each with the copy before it. Only bytes that are really made need them.
  std::deque<std::pair<Weights, Message::Part>> history_;
};

/// A client that has lost its copy in a crash can do nothing with steps.
class CopyHolder final : public ClientHalf {
 public:
  bool join(const Message& request) override {
    const std::int64_t round = request.expect<TrainingRequest>().round;
    const auto& steps = request.parts.front().increments;
    if (steps && last_round_heard_ < round - steps->count) return false;
    last_round_heard_ = round;
    return true;
  }

 private:
  std::optional<std::int64_t> last_round_heard_;
};

}  // namespace

void use_shared_copy(SharedChoices& choices, bool has_server_momentum) {
  choices.make_downlink = [=](SynchronousServer& server) {
    return std::make_unique<SharedCopy>(server, has_server_momentum);
  };
  choices.make_client_halves.emplace_back([] { return std::make_unique<CopyHolder>(); });
}

}  // namespace starling

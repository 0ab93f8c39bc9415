#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "devices/api/device.h"

namespace starling {

/// How a synchronous server comes by the mean of a round's changes.
class RoundSum {
 public:
  using WeightOf = std::function<double(DeviceId)>;

  /// The keys by which a config chooses one.
  static Schema parameters();

  virtual ~RoundSum() = default;

  /// Gives those of the chosen clients that may go on to train.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): an override may wait, and needs copies.
  virtual Task<std::vector<DeviceId>> begin(std::vector<DeviceId> clients, WeightOf /*weight_of*/) {
    co_return clients;
  }
  virtual void add(DeviceId client, Message upload) = 0;
  /// Gives the mean, unless it has failed or has passed each upload on. The round will last until
  /// `end`.
  virtual Task<std::optional<Weights>> finish(Time /*end*/) { co_return std::nullopt; }
};

/// How a synchronous server's model reaches its clients, if not whole.
class Downlink {
 public:
  virtual ~Downlink() = default;

  /// Runs before a round's requests leave, and gives the model that the server is to go on with.
  virtual Weights prepare(const Weights& model) = 0;
};

/// What each client does for its server's RoundSum or Downlink, whatever its strategy.
class ClientHalf {
 public:
  virtual ~ClientHalf() = default;

  /// Empty if the question is not for it.
  virtual std::optional<Message> answer(Outbox& /*outbox*/, const Message& /*question*/) {
    return std::nullopt;
  }
  /// Whether the client is able to take part in the round of this TrainingRequest.
  virtual bool join(const Message& request) = 0;
  /// Throws for an upload that it cannot take.
  virtual void check(const Message& /*upload*/) const {}
};

}  // namespace starling

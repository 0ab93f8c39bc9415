#pragma once

#include "devices/federation/server.h"
#include "devices/privacy/masked_upload.h"

namespace starling {

/// The server's side of SecAgg+. It learns the weighted mean of the changes of the clients that
/// upload, and nothing of any one of them.
class SecureSum final : public RoundSum {
 public:
  /// From now on, each request of the server's pool tells its client how to mask the upload.
  SecureSum(Server& server, const SecureAggregationParameters& settings);

  /// Has these clients, each with its weight, swap keys and shares through the server. It gives
  /// those that may go on to train, which is none if they are too few.
  Task<std::vector<DeviceId>> begin(std::vector<DeviceId> clients, WeightOf weight_of) override;
  void add(DeviceId client, Message upload) override;
  /// Gathers shares to take the masks off. It is empty if some mask has too few.
  Task<std::optional<Weights>> finish(Time end) override;

 private:
  void link(std::vector<DeviceId> clients);
  void keep_only(const std::set<DeviceId>& clients);
  void add_order(DeviceId client, Message& request) const;
  /// What a change of weight 1 is multiplied by before it is rounded.
  double scale() const;
  bool can_recover(const std::set<DeviceId>& answered) const;
  std::optional<Weights> fail();

  Server* server_;
  SecureAggregationParameters settings_;
  std::int64_t session_ = 0;
  int threshold_ = 0;
  std::map<DeviceId, double> weights_;                    ///< The largest is 1.
  std::map<DeviceId, std::vector<DeviceId>> neighbours_;  ///< Of the clients that take part.
  std::set<DeviceId> uploaded_;
  std::optional<Weights> sum_;
};

}  // namespace starling

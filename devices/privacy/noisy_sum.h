#pragma once

#include "devices/federation/synchronous_server.h"
#include "models/privacy/privacy.h"

namespace starling {

/// The mechanism of privacy for clients (McMahan, Ramage, Talwar and Zhang, Learning differentially
/// private recurrent language models, ICLR 2018). Clients' changes are private until they have
/// passed through it.
class NoisySum final : public RoundSum {
 public:
  /// If there is a `hidden` sum, the noise goes on its result. `spent` counts the rounds.
  NoisySum(SynchronousServer& server, const Privacy& privacy, NoisySums& spent,
           std::unique_ptr<RoundSum> hidden)
      : server_(&server), privacy_(&privacy), spent_(&spent), hidden_(std::move(hidden)) {}

  Task<std::vector<DeviceId>> begin(std::vector<DeviceId> clients, WeightOf weight_of) override;
  void add(DeviceId client, Message upload) override;
  Task<std::optional<Weights>> finish(Time end) override;

 private:
  Weights release();

  SynchronousServer* server_;
  const Privacy* privacy_;
  NoisySums* spent_;
  std::unique_ptr<RoundSum> hidden_;
  Aggregator changes_;
  int uploads_ = 0;
  bool has_overrun_period_ = false;
};

/// Why the sampling of clients does not add to their privacy here. It is empty if it does.
std::string obstacle_to_amplification(const RoundParameters& rounds, const SharedChoices& choices,
                                      const Privacy& privacy);

}  // namespace starling

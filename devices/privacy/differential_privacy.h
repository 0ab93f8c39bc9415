#pragma once

#include <map>
#include <set>

#include "devices/api/safeguard.h"
#include "devices/federation/synchronous_server.h"
#include "models/privacy/privacy.h"

namespace starling {

/// The safeguard of a run with `privacy`. Whatever derives from a device's examples is private
/// until noise has been added to it, and a run that sends, reads or scores such a value fails.
class DifferentialPrivacy final : public Safeguard, GradientEstimator {
 public:
  /// Each list of `co_holders` has the devices that hold one same example. Both must outlive it.
  DifferentialPrivacy(const Privacy& privacy, const std::vector<std::vector<DeviceId>>& co_holders)
      : privacy_(&privacy), co_holders_(&co_holders) {}

  /// The noisy sums that each unit of data may be in, so far.
  std::set<NoisySums> spent() const;

  bool marks_examples() const override { return true; }
  void censor(Profile& profile) const override;
  GradientEstimator& estimator() override {
    return is_for_clients() ? Safeguard::estimator() : *this;
  }
  std::unique_ptr<RoundSum> round_sum(SynchronousServer& server,
                                      std::unique_ptr<RoundSum> chosen) override;
  bool lets_read(const Participant& device, const LazyNumber& number) override;
  bool knows_secrets(const Participant& device) const override;
  void check_message(const Participant& sender, const Message& message) const override;
  void check_model(const Participant& device) const override;

 private:
  bool is_for_clients() const { return privacy_->level == Privacy::Level::kClient; }

  // Under privacy for examples, gradients are those of DP-SGD.
  std::int64_t examples_worked_on(const Batches& batches, std::int64_t examples) const override;
  void note_batches(const Participant& device, const Batches& batches,
                    std::int64_t examples) override;
  Weights estimate(const Weights& model, const Examples& examples, const Batches& batch,
                   const Loss& loss) const override;
  Weights train(Optimizer& optimizer, const Weights& model, const Examples& examples,
                const Batches& batches, const Loss& loss, double gain,
                const Correction& correction) const override;

  const Privacy* privacy_;
  const std::vector<std::vector<DeviceId>>* co_holders_;
  std::map<DeviceId, NoisySums> sums_;  ///< Of its own examples or, for a server, of its clients.
  std::set<std::pair<DeviceId, int>>
      readers_;  ///< The devices, each with its life, that know secrets.
};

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

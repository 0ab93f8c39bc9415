// Public API.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "devices/api/learner.h"
#include "devices/api/strategy.h"
#include "devices/messaging/gradient_request.h"
#include "models/spec/architecture.h"

namespace starling {

/// The powers of the last 30 peers.
class PowerHistory {
 public:
  static constexpr std::size_t kLength = 30;

  void record(int power) {
    if (is_full()) powers_.erase(powers_.begin());
    powers_.push_back(power);
  }

  bool is_full() const { return powers_.size() == kLength; }

  /// The smallest size d from `lowest` up that appears more than P(own)/P(d) times, where P counts
  /// parameters: such peers together train more than one whole model. Failing that, the largest.
  int common_size(const Architecture& architecture, int own_size, int lowest) const {
    for (int size = lowest; size < architecture.largest_size(); ++size) {
      const std::int64_t trained = std::ranges::count(powers_, size) * architecture.at(size).count;
      if (trained > architecture.at(own_size).count) return size;
    }
    return architecture.largest_size();
  }

 private:
  std::vector<int> powers_;
};

inline constexpr const char* kOpportunisticPaper =
    "Lee, Zheng, Hua, Vikalo and Julien, Opportunistic federated learning, PerCom 2021";
inline constexpr const char* kReductionPaper =
    "Lee, Zheng, Hua, Yu and Julien, Dynamic model reduction for decentralized learning in "
    "heterogeneous mobile networks, MASS 2023";

/// Whom to ask, and what size to send. Sizes above the learner's own mean its own.
enum class SizeRule : std::uint8_t {
  kAny,     ///< Its own size, to anyone.
  kOwn,     ///< Its own size, to peers with the power for that.
  kFixed,   ///< `sub_size`, to anyone.
  kPower,   ///< The peer's power, if that is at least `min_size`.
  kAuto,    ///< The same, but after 30 peers only if it is above the common size, or all it needs.
  kCommon,  ///< The common size of recent peers, to those with the power for that.
};

/// The bits of one of the two messages.
enum class BitsRule : std::uint8_t {
  kFull,           ///< Unquantized.
  kFixed,          ///< `bits`.
  kFullIfAllowed,  ///< Unquantized, and only if the bit budget reaches that.
  kBudget,         ///< The most that fit and the peer allows, if that is at least `min_bits`.
};

/// One row of the strategy tables.
struct DelegationPolicy {
  SizeRule size{};
  BitsRule model_bits{};
  BitsRule gradient_bits{};
  Fill fill = Fill::kMomentum;
  bool then_own_step = false;
  bool rounds_activations = false;  ///< To the model's bits.

  /// The parameters that these rules use.
  Schema parameters() const;
};

/// What a learner asks of a peer in one delegated step.
struct Request {
  SubModel cut;
  int model_bits = 0;
  int gradient_bits = 0;
};

/// The one delegation loop: the learner sends a model, the peer computes a gradient on its own
/// data and sends it back, and the learner's optimizer applies it.
class Delegator : public Learner {
 public:
  Delegator(const DeviceSetup& setup, const DelegationPolicy& policy);

  Task<> on_contact(Contact contact) override;

 protected:
  /// A size, or the reason for not asking this peer.
  struct Decision {
    int size = 0;
    std::string_view declined_for;
  };

  /// Once for each contact.
  virtual Decision decide(const Profile& peer);
  /// Uses the peer's gradient of the request's sub-model.
  virtual void learn(const Weights& gradient, const Request& request, const Profile& peer);
  /// What multiplies the change of an own step.
  virtual double own_gain() { return 1; }
  /// One exchange that is known to fit.
  virtual Task<Verdict> delegate(Contact contact, Request request);
  virtual Message to_message(const Request& request, const Message::Part& model) const;

  GradientRequest gradient_request(const Request& request, const Message::Part& model) const;
  Time time_needed(const Contact& contact, const Request& request) const;

 private:
  Task<Verdict> exchange(Contact contact, Decision decision);
  Request request_at(int size, int budget) const;

  DelegationPolicy policy_;
  PowerHistory history_;
};

/// The factory's entry for a policy, without its maker.
Strategy delegation_traits(const DelegationPolicy& policy);

/// Adds a row of a table. `description` declares only parameters beyond the policy's.
template <class Kind = Delegator>
void add_delegator(StrategyRegistry& registry, Description description,
                   const DelegationPolicy& policy,
                   const std::function<void(Strategy&)>& amend = {}) {
  description.parameters = policy.parameters() + description.parameters;
  Strategy strategy = delegation_traits(policy);
  strategy.make_device = make<Kind>(policy);
  if (amend) amend(strategy);
  registry.add(std::move(description), std::move(strategy));
}

}  // namespace starling

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "devices/delegation/power_history.h"
#include "devices/learner.h"
#include "devices/strategy.h"

namespace starling {

/// Whom to ask, and what size to send. Sizes above the learner's own mean its own.
enum class SizeRule : std::uint8_t {
  kOwn,     ///< Its own size, to peers with the power for that.
  kCommon,  ///< The common size of recent peers, to those with the power for that.
};

/// The bits of one of the two messages.
enum class BitsRule : std::uint8_t {
  kFullIfAllowed,  ///< Unquantized, and only if the bit budget reaches that.
  kBudget,         ///< The most that fit and the peer allows, if that is at least `min_bits`.
};

/// One row of the strategy tables.
struct DelegationPolicy {
  SizeRule size{};
  BitsRule model_bits{};
  BitsRule gradient_bits{};
  Fill fill = Fill::kMomentum;

  /// The parameters that these rules use.
  Schema parameters(const char* min_bits = "2") const;
};

/// The factory's entry for a policy.
Strategy delegating(const DelegationPolicy& policy);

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
  /// One exchange that is known to fit.
  virtual Task<Verdict> delegate(Contact contact, Request request);

  /// The peer's gradient of the request's sub-model, as it arrives.
  Task<std::optional<Weights>> fetch_gradient(Contact contact, Request request);

 private:
  Task<Verdict> exchange(Contact contact, Decision decision);
  Request request_at(int size, int budget) const;
  Time time_needed(const Contact& contact, const Request& request) const;

  DelegationPolicy policy_;
  const Settings* settings_;
  PowerHistory history_;
};

}  // namespace starling

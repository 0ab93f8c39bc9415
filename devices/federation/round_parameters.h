// Public API.
#pragma once

#include <optional>

#include "devices/api/strategy.h"

namespace starling {

/// The keys of a synchronous server.
struct RoundParameters {
  static Schema schema();
  explicit RoundParameters(const Settings& settings);
  /// Refuses those that do not suit one another, or this many clients.
  static void check(const Settings& settings, int clients);

  /// How many uploads a round waits for.
  int size(int clients) const;
  /// How many clients are asked, so that `wanted` answer.
  int asked_for(int wanted) const;
  /// The chance that Poisson selection takes one of the clients, if a round is to have `wanted`.
  double poisson_share(int wanted, int clients) const;

  std::optional<int> clients_per_round;  ///< Empty for all.
  std::optional<double> fraction;
  double over_selection;
  Time deadline;  ///< It is kNever if there is none.
  bool partial_work;
  Time period;
};

/// Empty unless it is a SynchronousStrategy.
std::optional<RoundParameters> rounds_of(const Chosen<Strategy>& strategy);

/// The keys of an asynchronous server.
struct AsynchronousParameters {
  static Schema schema();
  explicit AsynchronousParameters(const Settings& settings);
  static void check(const Settings& settings, int clients);

  std::optional<int> concurrency;  ///< Empty for all.
  double staleness_exponent;
};

/// The models that a strategy holds for a while, beyond its devices' own.
struct PassingModels {
  /// `devices` counts its clients or, without a server, all devices.
  static PassingModels of(const Chosen<Strategy>& strategy, int devices);

  std::int64_t requests = 0;  ///< That its server has open at once.
  std::int64_t gathered = 0;  ///< That one aggregation takes.
  int vectors_in_a_message = 1;
};

}  // namespace starling

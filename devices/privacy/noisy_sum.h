#pragma once

#include "devices/api/server.h"

namespace starling {

/// The mechanism of privacy for clients (McMahan, Ramage, Talwar and Zhang, Learning differentially
/// private recurrent language models, ICLR 2018). Clients' changes are private until they have
/// passed through it.
class NoisySum {
 public:
  explicit NoisySum(Server& server) : server_(&server) {}

  /// A client's change, which it clips. The client has done so too, but a codec can lengthen it
  /// again.
  void add(const Weights& change);
  /// The mean of the clipped changes of a secure aggregation.
  void add_mean(const Weights& mean) { changes_.add(mean); }
  /// The sum plus noise, over the `expected` count of clients, and with zeros for what clients
  /// keep. The divisor must not depend on who came, and a round with nobody has noise too.
  Weights take(int uploads, double expected, const ParameterSet& kept);

 private:
  Server* server_;
  Aggregator changes_;
};

}  // namespace starling

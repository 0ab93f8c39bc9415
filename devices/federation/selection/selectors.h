#pragma once

#include "devices/federation/selection/client_index.h"
#include "devices/federation/server.h"

namespace starling {

/// Whether a pass over all of a pool's clients costs little beside training `count` of them.
bool is_worth_a_pass(const ClientPool& pool, int count);

/// An index of some of the clients that can be asked, which follows the pool.
class AskableClients {
 public:
  /// It gives none for a client that is to be left out. Its answer may change only while the client
  /// has an open request.
  using TraitsOf = std::function<std::optional<ClientIndex::Traits>(DeviceId)>;

  AskableClients(ClientPool& pool, TraitsOf traits_of);
  AskableClients(const AskableClients&) = delete;
  AskableClients& operator=(const AskableClients&) = delete;

  /// Takes in what has happened since it was last called.
  void update();
  /// Leaves a client out until the next update.
  void set_aside(DeviceId client);

  const ClientIndex& index() const { return index_; }
  /// As ClientIndex::draw, in whichever way is faster.
  std::vector<DeviceId> draw(int count, const ClientIndex::Weight& weight, Random random) const;

 private:
  ClientPool* pool_;
  TraitsOf traits_of_;
  ClientIndex index_;
  std::vector<DeviceId> changed_;
};

/// The weight of clients that are drawn by a single number.
inline double first_trait(const ClientIndex::Traits& traits) { return traits.front(); }

void add_oort(SelectorRegistry& registry);

}  // namespace starling

// Public API.
#pragma once

#include <functional>
#include <memory>

#include "sim/settings/registry.h"

namespace starling {

class ClientSelector;
class Server;

/// A way to choose clients that a config names in `strategy.selection`.
struct SelectionRule {
  std::function<std::unique_ptr<ClientSelector>(Server&)> make;
  /// It goes by what clients have learned. It then cannot run dry, and would reveal their data.
  bool reads_values = false;
  /// Each client is in or out by its own draw, so a round has as many as that gives.
  bool is_poisson = false;
  bool sends_the_model = false;  ///< It does so to clients that it may not choose.
  /// Before it trains, a client measures the root mean square of its examples' losses, and that
  /// follows its upload as a LazyNumber.
  bool wants_losses = false;
};

using SelectorRegistry = Registry<std::function<SelectionRule(const Settings&)>>;

SelectorRegistry builtin_selectors();

/// Declares `selection`, for a strategy whose server calls Server::choose_clients.
Schema selection_parameter();
/// Reads and resolves it. If it is not set, the rule has no maker.
SelectionRule read_selection(Settings& strategy, const SelectorRegistry& selectors);

}  // namespace starling

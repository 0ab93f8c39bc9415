// Public API.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <variant>

#include "models/spec/architecture.h"
#include "models/spec/parameter_set.h"
#include "sim/settings/registry.h"

namespace starling {

class ClientSelector;
class Device;
class Server;
struct DeviceSetup;

/// The part of a run that one strategy setting covers.
struct StrategyScope {
  int devices = 0;
  const Architecture* architecture = nullptr;
  bool classifies = true;      ///< Its task is classification.
  std::set<int> sizes;         ///< Of its devices' models.
  bool is_pretrained = false;  ///< Its models start from weights that were saved or trained.

  const Layout& layout() const { return architecture->at(*sizes.begin()); }
};

/// What drives a strategy's devices.
enum class Pace : std::uint8_t {
  kContacts,  ///< Contacts, or their server's requests.
  kRounds,    ///< Rounds on permanent links, all together: a RoundDevice.
  kFree,      ///< Nothing but themselves, on permanent links: a FreeDevice.
};

/// One of a strategy's servers.
struct ServerArrangement {
  std::vector<DeviceId> clients;
  std::vector<int> client_servers;  ///< Earlier ones of the same list that are its clients too.
};

/// Devices that act when they meet.
struct ContactStrategy {
  bool needs_equal_sizes = false;  ///< It has nothing to say to a device of another size.
  /// It sends models, and not changes. `check` then refuses codecs that make no sense of those,
  /// which would otherwise fail in the run.
  bool sends_models = false;
  bool broadcasts = false;
  /// It sends nothing of its own accord. If all devices are like that, then on a star the run has
  /// Pace::kRounds, in which each trains as a federated client does.
  bool trains_alone = false;
  std::string partner;  ///< The name of a strategy without whose devices its own do nothing.
  /// How many models one aggregation takes, from its parameters and the number of devices.
  std::function<int(const Settings&, int devices)> models_gathered;
};

/// Devices that have the peers that they meet compute gradients. The replies travel in its
/// `downlink`.
struct DelegatingStrategy {
  bool sends_sub_models = false;
  bool grows = false;             ///< Its model may reach the largest size.
  bool gets_models_back = false;  ///< Some replies are models, and not gradients.
};

/// Devices of one size that work on a graph of permanent links as a whole.
struct GraphStrategy {
  Pace pace = Pace::kRounds;
  bool sends_models = false;        ///< See ContactStrategy.
  bool needs_steady_links = false;  ///< Every message must arrive.
  bool needs_fixed_graph = false;
  bool takes_directed_links = false;
  bool has_own_feedback = false;  ///< What its codec loses is sent later, without error_feedback.
};

/// A SynchronousServer and its clients. It has that server's parameters.
struct SynchronousStrategy {
  bool sends_sub_models = false;  ///< Its clients may differ in size.
  /// Its server's model is only as wide as its widest client's, since no other units are trained.
  bool trains_leading_units = false;
  bool needs_mean = false;  ///< It keeps a sum that a robust aggregator would break.
  int vectors_in_a_message = 1;
  /// If not, requests and results carry only tensors, and each client goes on from its own model.
  bool sends_model = true;
  /// Its server keeps several models, and Server::model_for says which one a client is scored on.
  bool has_several_models = false;
  bool takes_any_architecture = false;  ///< Its clients may have different models.
  /// Whether its server has heavy-ball momentum. That oscillates if changes reach it late, so
  /// codecs then hold nothing back by default.
  std::function<bool(const Settings&)> has_server_momentum;
  /// Whether its server's model is scored with statistics that are measured on the clients'
  /// examples.
  std::function<bool(const Settings&)> measures_statistics;
  /// Whether its server sends the model also to the clients that it has not chosen.
  std::function<bool(const Settings&)> asks_all_clients;
};

/// A server that keeps some clients training at all times. It has AsynchronousParameters.
struct AsynchronousStrategy {
  /// How many updates make one round. By default it is 1.
  std::function<int(const Settings&)> updates_in_a_round;
};

/// A server with a loop of its own, of which nothing more is known.
struct ServerLoopStrategy {
  bool pools_data = false;  ///< It holds all of the clients' examples.
  bool sends_model = true;  ///< See SynchronousStrategy.
};

/// How to make the devices of one name, and what the rest of the program must know about them.
struct Strategy {
  /// Null unless it is of that kind.
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
  /// Whether it is of a kind and has one of its traits: `has(&GraphStrategy::needs_fixed_graph)`.
  template <class Kind>
  bool has(bool Kind::* trait) const {
    return as<Kind>() != nullptr && as<Kind>()->*trait;
  }
  template <class Kind>
  bool has(std::function<bool(const Settings&)> Kind::* trait, const Settings& settings) const {
    return as<Kind>() != nullptr && as<Kind>()->*trait && (as<Kind>()->*trait)(settings);
  }
  Pace pace() const {
    return as<GraphStrategy>() != nullptr ? as<GraphStrategy>()->pace : Pace::kContacts;
  }
  bool sends_sub_models() const {
    return has(&DelegatingStrategy::sends_sub_models) ||
           has(&SynchronousStrategy::sends_sub_models);
  }
  bool sends_only_tensors() const {
    return (as<SynchronousStrategy>() != nullptr && !has(&SynchronousStrategy::sends_model)) ||
           (as<ServerLoopStrategy>() != nullptr && !has(&ServerLoopStrategy::sends_model));
  }
  /// Whether its server's own model is one that its clients would use.
  bool has_shared_model() const {
    return !has(&SynchronousStrategy::has_several_models) &&
           !(sends_only_tensors() && is_evaluated);
  }
  /// Whether its clients get one model, and upload their change to that.
  bool is_like_fedavg() const { return has_shared_model() && !sends_only_tensors(); }
  bool sends_models() const {
    return has(&ContactStrategy::sends_models) || has(&GraphStrategy::sends_models) ||
           as<DelegatingStrategy>() != nullptr;
  }

  std::function<std::unique_ptr<Device>(const DeviceSetup&)> make_device;
  /// Set if it is federated: the run then gains a server, with these devices as its clients.
  std::function<std::unique_ptr<Server>(const DeviceSetup&)> make_server;
  /// Refuses parameters that do not suit the run, before anything runs. It may also throw a
  /// std::invalid_argument that says why the model does not suit the strategy.
  std::function<void(const Settings&, const StrategyScope&)> check;
  /// Whether it reacts to computed values with these parameters, and so cannot run dry.
  std::function<bool(const Settings&)> reads_values;

  std::variant<ContactStrategy, DelegatingStrategy, GraphStrategy, SynchronousStrategy,
               AsynchronousStrategy, ServerLoopStrategy>
      kind;

  // How its devices learn, whatever its kind.
  bool is_evaluated = true;
  bool uses_epochs = false;
  bool needs_sgd = false;
  bool needs_one_rate = false;  ///< It computes with train.lr, which then cannot be a map.
  bool needs_labels = false;    ///< It goes by the labels that devices hold.
  bool needs_public_examples = false;
  bool needs_logits = false;  ///< It needs task: classification.
  /// Its clients do all their training through the optimizer that a round gives them.
  bool may_keep_optimizer = false;
  bool is_eager = false;  ///< Its clients train in Python, and read few of the keys of `train`.
  int kept_vectors =
      0;  ///< Model-sized ones that each device keeps besides its model and optimizer.
  /// The parameters that its devices and servers never send. They cost no bytes, and the receiver
  /// of a model puts its own in their place.
  std::function<ParameterSet(const Settings&, const Layout&)> private_parameters;
  /// How it uses examples other than through one gradient of each minibatch; empty if it does not.
  std::function<std::string(const Settings&)> exposes_examples;
  /// Why no codec can act on its `uplink` or `downlink`, with these parameters; empty if one can.
  std::function<std::string(const Settings&, const std::string& direction)> idle_codec;

  // These are for a strategy with a server, and `check` refuses them in any other.
  /// How its servers choose clients, if not uniformly. See select_by().
  std::function<std::unique_ptr<ClientSelector>(Server&)> make_selector;
  /// Deals its devices to several servers. Without it, one server has them all.
  std::function<std::vector<ServerArrangement>(const Settings&,
                                               const std::vector<DeviceId>& devices)>
      arrange_servers;
  /// Its server learns nothing from a round's uploads but the mean of their changes, so that any
  /// RoundSum can stand in for the plain one.
  bool takes_only_the_mean = false;
  /// Each client uses a model of its own, so devices must hold out examples to score those on.
  bool is_personal = false;
  /// Groups of devices with different strategies share one server. This says when they can.
  struct Sharing {
    /// Its parameters that only its clients read. All others but `uplink` are its server's.
    std::vector<std::string> client_parameters;
    /// Tells apart servers that one C++ class stands for, as with those written in Python.
    std::string server_name;
    bool takes_any_server = false;  ///< It is only a client, and uploads a plain change.
  } sharing;
};

using StrategyRegistry = Registry<Strategy>;

/// A maker for Strategy: `make<Gossip>()`. `extra` goes to the constructor after the setup.
template <class Kind, class... Extra>
auto make(Extra... extra) {
  return [... extra = std::move(extra)](const DeviceSetup& setup) {
    return std::make_unique<Kind>(setup, extra...);
  };
}

/// A Strategy::check for one that reads a model's features.
void require_features(const Settings& settings, const StrategyScope& scope);
/// The same for one that draws further models with shuffled().
void require_untrained(const Settings& settings, const StrategyScope& scope);
/// The same for one that makes LowRankPairs.
void require_low_rank_pairs(const Settings& settings, const StrategyScope& scope);
/// The same for one that makes ModelHalves.
void require_a_cut(const Settings& settings, const StrategyScope& scope);

/// Declares `aggregator`, for a strategy that uses SharedChoices::aggregator.
Schema aggregator_parameter();

StrategyRegistry builtin_strategies();

}  // namespace starling

// Public API.
#pragma once

#include <functional>
#include <memory>

#include "models/parameter_set.h"
#include "sim/settings/registry.h"

namespace starling {

class Architecture;
class ClientSelector;
class Device;
class Server;
struct DeviceSetup;

/// The part of a run that one strategy setting covers.
struct StrategyScope {
  int devices = 0;
  const Architecture* architecture = nullptr;
  bool classifies = true;  ///< Its task is classification.
};

/// The models that a strategy holds for a while, beyond its devices' own. `check` counts them.
struct PassingModels {
  std::int64_t requests = 0;  ///< That its server has open at once.
  std::int64_t gathered = 0;  ///< That one aggregation takes.
  int vectors_in_a_message = 1;
  bool is_asynchronous = false;  ///< Each request may hold another version of the model.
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

/// How to make the devices of one name, and what the rest of the program must know about them.
struct Strategy {
  std::function<std::unique_ptr<Device>(const DeviceSetup&)> make_device;
  /// Set if it is federated: the run then gains a server, with these devices as its clients.
  std::function<std::unique_ptr<Server>(const DeviceSetup&)> make_server;
  /// Refuses parameters that do not suit the run, before anything runs.
  std::function<void(const Settings&, const StrategyScope&)> check;
  /// Whether it reacts to computed values with these parameters, and so cannot run dry.
  std::function<bool(const Settings&)> reads_values;

  Pace pace = Pace::kContacts;
  bool is_evaluated = true;
  bool uses_epochs = false;
  bool asks_for_gradients = false;  ///< The replies travel in its `downlink` codec.
  bool broadcasts = false;
  /// Model-sized ones that each device keeps besides its model and optimizer.
  int kept_vectors = 0;
  bool grows = false;       ///< Its model may reach the largest size.
  bool pools_data = false;  ///< Its server holds all of the clients' examples.

  // What `check` makes sure of.
  bool needs_equal_sizes = false;  ///< It has nothing to say to a device of another size.
  bool needs_sub_models = false;   ///< If federated, its servers have the model's largest size.
  bool needs_sgd = false;
  bool needs_steady_links = false;  ///< Every message must arrive.
  bool needs_fixed_graph = false;
  bool needs_mean = false;        ///< It keeps a sum that a robust aggregator would break.
  bool has_own_feedback = false;  ///< What its codec loses is sent later, without error_feedback.

  /// From its parameters, and the number of its clients or, without a server, of all devices.
  std::function<PassingModels(const Settings&, int devices)> passing_models;

  /// How its servers choose clients, if not uniformly. See select_by().
  std::function<std::unique_ptr<ClientSelector>(Server&)> make_selector;
  /// Deals its devices to several servers. Without it, one server has them all.
  std::function<std::vector<ServerArrangement>(const Settings&,
                                               const std::vector<DeviceId>& devices)>
      arrange_servers;
  /// The parameters that its devices and servers never send. They cost no bytes, and the receiver
  /// of a model puts its own in their place.
  std::function<ParameterSet(const Settings&, const Layout&)> private_parameters;
  /// The name of a strategy without whose devices its own do nothing.
  std::string partner;
  bool needs_labels = false;  ///< It means nothing in a task without class labels.

  /// Its server is a SynchronousServer that learns nothing from uploads but the mean of their
  /// changes. Privacy for clients and secure aggregation need that.
  bool takes_only_the_mean = false;
  /// Why privacy for examples would not hold with these parameters; empty if it would.
  std::function<std::string(const Settings&)> obstacle_to_example_privacy;
  /// Whether, with these parameters, its server's model is scored with running statistics that are
  /// measured on its clients' examples.
  std::function<bool(const Settings&)> measures_statistics;
  bool takes_directed_links = false;
  /// Each client uses a model of its own, so devices must hold out examples to score those on.
  bool is_personal = false;
  /// Its devices send one another models, and not changes. `check` then refuses codecs that make no
  /// sense of those, which would otherwise fail in the run.
  bool sends_models = false;
  /// It sends nothing of its own accord. If all devices are like that, then on a star each trains
  /// in rounds, as a federated client does.
  bool trains_alone = false;
  /// Its server's model is no wider than its widest client's, since no other units would be
  /// trained.
  bool trains_leading_units = false;

  /// Whether, with these parameters, its server has heavy-ball momentum. That oscillates if changes
  /// reach it late, so codecs then hold nothing back by default.
  std::function<bool(const Settings&)> has_server_momentum;

  // Groups of devices with different federated strategies share one server. These say when they
  // can.
  /// Its parameters that only its clients read. All others but `uplink` are its server's.
  std::vector<std::string> client_parameters;
  /// Tells apart servers that one C++ class stands for, as with those written in Python.
  std::string server_name;
  /// It is only a client, and joins any server that takes a plain change.
  bool takes_any_server = false;

  /// Why no codec can act on its `uplink` or `downlink`, with these parameters; empty if one can.
  std::function<std::string(const Settings&, const std::string& direction)> idle_codec;
  /// Its `downlink` carries models too, although it has no server.
  bool gets_models_back = false;
};

using StrategyRegistry = Registry<Strategy>;

/// A maker for Strategy: `make<Gossip>()`. `extra` goes to the constructor after the setup.
template <class Kind, class... Extra>
auto make(Extra... extra) {
  return [... extra = std::move(extra)](const DeviceSetup& setup) {
    return std::make_unique<Kind>(setup, extra...);
  };
}

/// Declares `aggregator`, for a strategy that uses SharedChoices::aggregator.
Schema aggregator_parameter();

StrategyRegistry builtin_strategies();

}  // namespace starling

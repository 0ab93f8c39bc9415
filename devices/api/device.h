// Public API.
#pragma once

#include <map>
#include <optional>

#include "devices/api/contact.h"
#include "devices/api/detail/released_members.h"
#include "devices/api/device_setup.h"
#include "devices/api/host.h"
#include "devices/api/messages.h"
#include "devices/api/tally.h"
#include "models/aggregation.h"
#include "models/optimizer.h"
#include "models/statistics.h"

namespace starling {

/// How a stretch of training differs from what `train` in the config says.
struct LocalTrainingOptions {
  double gain = 1;  ///< Multiplies each change.
  double extra_l2 = 0;
  double activation_gain = 1;
  Correction correction;
  /// It takes its batches from a second stream, so that the device's other training is as it would
  /// be without this.
  bool is_personal = false;
  std::int64_t steps_on_a_batch = 1;  ///< It must divide the steps.
  ParameterSet frozen;                ///< These stay as they are. It rules out a correction's hook.
  Labels only_labels;                 ///< See Loss.
};

/// The base of every strategy, and of those that act at contacts. On its own it only serves
/// others' requests. RoundDevice, FreeDevice and Server add what other paces allow.
class Device : public detail::ReleasedDevice,
               public boost::intrusive_ref_counter<Device, boost::thread_unsafe_counter> {
 public:
  explicit Device(const DeviceSetup& setup);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  /// Runs on both sides of a contact, each once it has the other's greeting.
  virtual Task<> on_contact(Contact contact);
  /// Answers a peer's request; empty refuses it. An override passes on the kinds it does not know.
  virtual Task<std::optional<Message>> serve(Contact contact, Message request);
  /// Gets what a peer broadcast.
  virtual void on_message(DeviceId /*from*/, const Message& /*message*/) {}

  DeviceId id() const { return id_; }
  const Profile& profile() const { return profile_; }
  const Weights& model() const { return model_; }
  /// The labels that it is scored on.
  const Labels& goal() const { return goal_; }
  /// Its strategy's parameters.
  const Settings& settings() const { return *settings_; }
  Time now() const { return host_->now(); }
  /// A new random stream each time, which no other device or purpose shares. `purpose` is a
  /// literal.
  RandomKey draw_key(std::string_view purpose);

  /// The model that it would use on its own examples, which `personal_accuracy` scores. Only an
  /// observer calls this, so it must change nothing. `shared` is its server's model, or null if it
  /// has no server or its own model is evaluated.
  virtual Weights personal_model(const Weights* shared) const;

  /// Puts a message's weights through the stages of delivery. Pack once to send to many.
  template <MessageStruct Body>
  Message pack(const Body& body);
  /// A message as long as pack() would make, to work out times with. It must not be sent.
  template <MessageStruct Body>
  Message outline_of(const Body& body) const;
  Message pack(const MessageMembers& members);
  Message outline_of(const MessageMembers& members) const;
  /// One part of a message: quantized to `bits` if that is below full precision, and otherwise
  /// through its codec. Error feedback is kept apart for each `stream`.
  Message::Part packed(const Weights& numbers, int bits = 64, int stream = 0);

  /// Adds a row to metrics.csv. It costs nothing, and never waits for a LazyNumber.
  void log_metric(std::string_view name, const MetricValue& value) { host_->log(id_, name, value); }
  /// Counts a choice for choices.csv.
  void note(const Choice& choice);
  const Tally& tally() const { return tally_; }
  /// Of the run. Under privacy, whatever derives from its examples is private until the run's
  /// mechanism has added noise to it, and a run that sends or reads such a value fails.
  const Privacy& privacy() const { return *privacy_; }
  /// Whether it has read a private number, as a client may under privacy for clients. All that it
  /// says from then on is private.
  bool has_read_private_number() const { return has_read_private_number_; }
  /// Waits, in wall time, for a number that it must react to. See Strategy::reads_values.
  double read_number(const LazyNumber& number) const;
  /// Starts computing a number that will be read later. One wait then serves many devices.
  void request_number(const LazyNumber& number) const;

  /// Ends this life: it computes no more, and its successor carries on its tally.
  void hand_over(Device& successor);
  /// How often it has crashed before.
  int life() const { return life_; }
  /// The simulator calls this just before the device acts. It only affects the processor's cache.
  void prefetch() const;

 protected:
  /// Gives the device that replaces it after a crash what must outlast one.
  virtual void bequeath(Device& /*successor*/) {}

  int size() const { return model_.size; }
  const Architecture& architecture() const { return *model_.space->architecture; }
  const Layout& layout() const { return model_.layout(); }
  const TrainSettings& train_settings() const { return *train_; }
  const SharedChoices& choices() const { return *choices_; }
  const Examples& examples();
  /// Trains on these too from now on.
  void keep_examples(const Examples& more);
  /// Widens its model and optimizer, without changing the model's outputs.
  void grow_to(int size);

  // A device computes one thing at a time. Each of these takes virtual time and energy.

  /// One gradient on its own data, through its optimizer, with the change multiplied by `gain`.
  Task<> own_step(double gain = 1) { return own_steps(1, gain); }
  Task<> own_steps(std::int64_t steps, double gain = 1) { return step_own_model(steps, gain, {}); }
  /// The same with any options.
  Task<> train_own_model(std::int64_t steps, LocalTrainingOptions options);
  /// Steps of any model and optimizer on its next batches.
  Task<Weights> train(Weights model, Optimizer& optimizer, std::int64_t steps,
                      LocalTrainingOptions options);
  /// A gradient on its next batch.
  Task<Weights> compute_gradient(Weights model, Loss loss);
  /// The same for each of several models of one size, all on one batch.
  Task<std::vector<Weights>> compute_gradients(std::vector<Weights> models, Loss loss);
  /// A model's mean loss on all its examples, of which it must have some. It takes an epoch's time,
  /// times the forward pass's share of a gradient's FLOPs.
  Task<LazyNumber> measure_loss(Weights model) { return measure(std::move(model), false); }
  /// The same for the root of the mean squared loss.
  Task<LazyNumber> measure_root_mean_square_loss(Weights model) {
    return measure(std::move(model), true);
  }
  /// For personal_model(): a model after plain SGD steps that take no time, and leave no trace.
  Weights adapted_at_no_cost(const Weights& model, double lr, std::int64_t steps) const;

  /// How long from now `steps` more would be done.
  Time time_for(std::int64_t steps) const { return time_for(steps, size()); }
  Time time_for(std::int64_t steps, int size) const;
  std::int64_t steps_per_epoch() const;
  /// Counts steps that a strategy applied by other means than own_steps() and train().
  void count_steps(std::int64_t steps);
  Task<> pause(Time span) const { return host_->sleep_until(later(now(), span)); }

  /// Sends one message to all in range, and waits until it has landed or is cut. It needs
  /// Strategy::broadcasts.
  Task<> broadcast(Message message) const { return link_->broadcast(id_, std::move(message)); }

  /// The codec of what it sends.
  virtual const std::optional<Compression>& codec() const { return choices_->uplink; }
  /// The bits of an unquantized number on this network.
  int full_bits() const { return full_bits_; }
  Encoding encoding_for(const std::optional<Compression>& codec, int size, int bits) const;
  /// A part as long as packed() would make of a model of `size`.
  Message::Part outline(int size, int bits = 64) const;
  /// Packs a change to a copy that both ends keep. Its `decoded` is what the copy must gain.
  Message::Part packed_difference(const Weights& difference);
  /// What each stream's codec has lost so far, under error feedback.
  std::map<int, Weights>& codec_errors() { return codec_errors_; }
  /// See Strategy::private_parameters.
  const ParameterSet& private_parameters() const { return private_parameters_; }

  Weights model_;
  Optimizer optimizer_;

 private:
  friend class detail::ReleasedDevice;
  friend class FederatedClient;
  friend class Neighbours;
  friend class Server;

  Task<std::optional<Message>> serve_gradient(Contact contact, Message request);
  /// `options` is null for the usual ones, which keeps the task of a gossip step small.
  Task<> step_own_model(std::int64_t steps, double gain,
                        std::unique_ptr<const LocalTrainingOptions> options);
  /// What `model_` becomes by steps that began at `start`. Another contact may have changed it
  /// since.
  Weights own_model_after(const Weights& start, const Batches& batches, double gain,
                          const LocalTrainingOptions* options);
  Loss loss_under(const LocalTrainingOptions& options) const;
  Batches take_batches(std::int64_t steps, bool is_personal = false, std::int64_t repeats = 1);
  /// Spends the time, the FLOPs and the energy that these batches need.
  Task<> work(int size, Batches batches);
  // These two heed privacy for examples.
  Weights gradient_on(const Weights& model, const Examples& data, const Batches& batch,
                      const Loss& loss) const;
  Weights trained_on(const Weights& model, const Examples& data, Optimizer& optimizer,
                     const Batches& batches, const Loss& loss, double gain,
                     const Correction& correction = {}) const;
  Task<LazyNumber> measure(Weights model, bool is_root_mean_square);
  /// Books the processor, and returns for how long the battery allows that.
  Time start_computing(Time needed);
  void finish_computing(Time spent, Time needed, double flops);
  Loss own_loss(Loss loss) const;

  template <MessageStruct Body>
  Message message_from(const Body& body, const auto& make_part) const;
  Message::Part pack_member(const Message& so_far, const Weights& numbers,
                            const ModelChange* change);
  /// The one way out: the numbers pass each stage of delivery in turn.
  Message::Part deliver(const Weights& numbers, const Encoding& encoding, Departure departure);
  Message::Part through_codec(const Weights& numbers, bool is_change, int bits, int stream);

  DeviceId id_;
  int full_bits_;
  bool crashed_ = false;
  bool is_server_;
  mutable bool has_read_private_number_ = false;
  DeviceHost* host_;
  const SharedChoices* choices_;
  const Privacy* privacy_;
  Time busy_until_ = 0;
  RandomKey batches_key_;
  std::int64_t batches_taken_ = 0;
  Examples examples_;
  Fault fault_;
  ParameterSet private_parameters_;
  Tally tally_;
  Profile profile_;
  std::shared_ptr<const TrainSettings> train_;
  int life_;
  DeviceLink* link_;
  const Settings* settings_;
  Labels goal_;
  std::map<std::string_view, std::int64_t> keys_drawn_;
  std::map<int, Weights> codec_errors_;
  std::int64_t personal_batches_taken_ = 0;
  const protection::Masking* masking_ = nullptr;  ///< Set while a masked upload is packed.
};

}  // namespace starling

#include "devices/api/detail/typed_calls.h"

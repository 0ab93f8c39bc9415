#pragma once

#include <any>
#include <map>
#include <optional>
#include "devices/contact.h"
#include "devices/device_setup.h"
#include "devices/gradient_request.h"
#include "devices/tally.h"
#include "models/aggregation.h"
#include "models/optimizer.h"
#include "models/statistics.h"

namespace starling {

/// How a stretch of training differs from what `train` in the config says.
struct Tweaks {
  double gain = 1;  ///< Multiplies each change.
  double extra_l2 = 0;
  double activation_gain = 1;
  Correction correction;
};

/// The base of every strategy. On its own it only serves others' requests.
class Device {
 public:
  explicit Device(const DeviceSetup& setup);
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // A strategy's Pace says which of these three drives it.

  /// Runs on both sides of a contact, each once it has the other's greeting.
  virtual Task<> on_contact(Contact contact);
  /// Runs on every device that is online, once a round.
  virtual Task<> on_round();
  /// Runs from the device's birth until the run stops.
  virtual Task<> run();

  /// Runs when every on_round() has ended and all that they sent has landed.
  virtual void after_round() {}
  /// Gets what a peer broadcast or sent.
  virtual void on_message(DeviceId /*from*/, const Message& /*message*/) {}
  /// Answers a peer's request; empty refuses it. Overrides pass on the kinds they do not know.
  virtual Task<std::optional<Message>> serve(Contact contact, Message request);

  DeviceId id() const { return id_; }
  const Profile& profile() const { return profile_; }
  const Weights& model() const { return model_; }
  const Labels& goal() const { return goal_; }
  const Tally& tally() const { return tally_; }
  void note(const Choice& choice) { ++tally_.choices[choice]; }

  /// `numbers` as part of a message: quantized to `bits` if that is below full precision, and
  /// otherwise through its codec. Error feedback is kept apart for each `stream`.
  Message::Part packed(const Weights& numbers, int bits = 64, int stream = 0);

  /// Ends this life: it computes no more, and its successor carries on its tally.
  void hand_over(Device& successor);
  int life() const { return life_; }

 protected:
  /// Gives the device that replaces it after a crash what must outlast one.
  virtual void bequeath(Device& /*successor*/) {}

  Time now() const;
  int size() const { return model_.size; }
  const Architecture& architecture() const { return *model_.space->architecture; }
  const Layout& layout() const { return architecture().at(size()); }
  /// The bits of an unquantized number on this network.
  int full_bits() const;
  const TrainSettings& train_settings() const { return train_; }
  const SharedChoices& choices() const { return *choices_; }
  /// A new stream each time, which no other device or purpose shares.
  RandomKey draw_key(std::string_view purpose);

  /// A part as long as packed() would make of a model of `size`, to work out times with.
  Message::Part outline(int size, int bits = 64) const {
    return {{.size = size, .space = model_.space}, encoding_for(codec(), size, bits)};
  }
  /// Packs a change to a copy that both ends keep. What the codec loses stays in the next such
  /// change, so no error is fed back. The part's `decoded` is what the copy must gain.
  Message::Part packed_difference(const Weights& difference);
  /// What each stream's codec has lost so far, under error feedback.
  std::map<int, Weights>& codec_errors() { return codec_errors_; }
  Encoding encoding_for(const std::optional<Compression>& codec, int size, int bits) const;
  /// The codec of what it sends.
  virtual const std::optional<Compression>& codec() const { return choices_->uplink; }

  /// How long from now `steps` more would be done. A device computes one step at a time.
  Time time_for(std::int64_t steps) const { return time_for(steps, size()); }
  Time time_for(std::int64_t steps, int size) const;
  std::int64_t steps_per_epoch() const;
  /// One gradient on its own data, through its optimizer, with the change multiplied by `gain`.
  Task<> own_step(double gain = 1) { return own_steps(1, gain); }
  Task<> own_steps(std::int64_t steps, double gain = 1);
  /// Steps on its next batches. The result exists only once their time has passed.
  Task<Weights> train(Weights model, Optimizer& optimizer, std::int64_t steps, Tweaks tweaks);
  /// A gradient on its next batch.
  Task<Weights> compute_gradient(Weights model, Loss loss);
  /// Counts steps that a strategy applied by other means than those above.
  void count_steps(std::int64_t steps) { tally_.steps += steps; }
  Task<> pause(Time span) const;

  const Examples& examples();
  /// Trains on these too from now on.
  void keep_examples(const Examples& more);
  /// Widens its model and optimizer, without changing the model's outputs.
  void grow_to(int size);

  /// Sends one message to all in range, and waits until it has landed or is cut.
  Task<> broadcast(Message message) const;

  // These need permanent links.
  const std::vector<DeviceId>& neighbours() const;
  /// Up to `count` of them, drawn without replacement.
  std::vector<DeviceId> draw_neighbours(int count);
  /// From on_round().
  void send(DeviceId neighbour, const Message& message) const;
  /// From run(). Empty if it refuses or is offline, or a message is lost.
  Task<std::optional<Message>> ask_neighbour(DeviceId neighbour, Message request) const;
  /// From run(). As many of these as there are devices make a round.
  Task<> finish_iteration() const;

  /// Waits, in wall time, for a number that a strategy must react to. Dry runs refuse this.
  double read_number(const Value& value) const;
  /// Starts computing a number that will be read later. One wait then serves many devices.
  void request_number(const Value& value) const;
  Services& services() const { return *services_; }

  Weights model_;
  Optimizer optimizer_;

 private:
  /// Takes the next batches, and spends the time, the FLOPs and the energy that they need.
  Task<Batches> work(int size, std::int64_t steps);
  Batches next_batches(std::int64_t steps) const;
  Loss own_loss(Loss loss) const;
  Message::Part packed_as(const Weights& numbers, const Encoding& encoding);

  DeviceId id_;
  int life_;
  bool crashed_ = false;
  Profile profile_;
  TrainSettings train_;
  Labels goal_;
  Services* services_;
  const SharedChoices* choices_;
  Fault fault_;
  Examples examples_;
  Tally tally_;
  Time busy_until_ = 0;
  std::int64_t batches_taken_ = 0;
  std::map<std::string_view, std::int64_t> keys_drawn_;
  std::map<int, Weights> codec_errors_;
};

}  // namespace starling

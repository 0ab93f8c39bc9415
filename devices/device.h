#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "devices/contact.h"
#include "devices/device_setup.h"
#include "devices/tally.h"
#include "models/optimizer.h"
#include "sim/random.h"

namespace starling {

/// The base of every strategy. On its own it only serves others' requests.
class Device {
 public:
  explicit Device(const DeviceSetup& setup);
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  /// Runs on both sides of a contact, each once it has the other's greeting.
  virtual Task<> on_contact(Contact contact);
  /// Answers a peer's request; empty refuses it. Overrides pass on the kinds they do not know.
  virtual Task<std::optional<Message>> serve(Contact contact, Message request);

  DeviceId id() const { return id_; }
  const Profile& profile() const { return profile_; }
  const Weights& model() const { return model_; }
  const Labels& goal() const { return goal_; }
  const Tally& tally() const { return tally_; }
  void note(const Choice& choice) { ++tally_.choices[choice]; }

  /// `numbers` as part of a message: quantized to `bits` if that is below full precision.
  Message::Part packed(const Weights& numbers, int bits = 64) const;

 protected:
  Time now() const;
  int size() const { return model_.size; }
  const Architecture& architecture() const { return *model_.space->architecture; }
  /// The bits of an unquantized number on this network.
  int full_bits() const;
  const TrainSettings& train_settings() const { return train_; }
  /// A new stream each time, which no other device or purpose shares.
  RandomKey draw_key(std::string_view purpose);

  /// How long from now `steps` more would be done. A device computes one step at a time.
  Time time_for(std::int64_t steps) const;
  /// One gradient on its own data, through its optimizer, with the change multiplied by `gain`.
  Task<> own_step(double gain = 1);
  /// Steps on its next batches. The result exists only once their time has passed.
  Task<Weights> train(Weights model, Optimizer& optimizer, std::int64_t steps);
  /// A gradient on its next batch.
  Task<Weights> compute_gradient(Weights model, double l2);
  /// Counts steps that a strategy applied by other means than the two above.
  void count_steps(std::int64_t steps) { tally_.steps += steps; }
  std::int64_t steps_per_epoch() const;

  /// Waits, in wall time, for a value that a strategy must react to. Dry runs refuse this.
  const std::any& read(const Value& value) const;

  Services& services() const { return *services_; }

  Weights model_;
  Optimizer optimizer_;

 private:
  const Examples& examples();
  /// Takes the next batches, and spends the time and the FLOPs that they need.
  Task<Batches> work(int size, std::int64_t steps);

  DeviceId id_;
  Profile profile_;
  TrainSettings train_;
  Labels goal_;
  Services* services_;
  Examples examples_;
  Tally tally_;
  Time busy_until_ = 0;
  std::int64_t batches_taken_ = 0;
  std::map<std::string_view, std::int64_t> keys_drawn_;
};

/// A request for one gradient of `model`, to come back at `reply_bits`.
Message gradient_request(const Message::Part& model, double l2, int reply_bits);

}  // namespace starling

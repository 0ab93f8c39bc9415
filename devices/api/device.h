// Public API.
#pragma once

#include "devices/api/contact.h"
#include "devices/api/trainer.h"
#include "devices/messaging/messages.h"
#include "models/ops/aggregation.h"

namespace starling {

/// The base of every strategy, and of those that act at contacts. It is a participant with a
/// trainer and an outbox, and adds only the hooks that the world calls. On its own it serves
/// others' requests.
class Device : public boost::intrusive_ref_counter<Device, boost::thread_unsafe_counter>,
               public Participant,
               public Outbox,
               public Trainer {
 public:
  explicit Device(const DeviceSetup& setup);
  virtual ~Device() = default;

  /// Runs on both sides of a contact, each once it has the other's greeting.
  virtual Task<> on_contact(Contact contact);
  /// Answers a peer's request; empty refuses it. An override passes on the kinds it does not know.
  virtual Task<std::optional<Message>> serve(Contact contact, Message request);
  /// Gets what a peer broadcast.
  virtual void on_message(DeviceId /*from*/, const Message& /*message*/) {}

  /// The model that it would use on its own examples, which `personal_accuracy` scores. Only an
  /// observer calls this, so it must change nothing. `shared` is its server's model, or null if it
  /// has no server or its own model is evaluated.
  virtual Weights personal_model(const Weights* shared) const;

  // The simulator calls these three.

  /// A reply of Outbox::pack_reply has been taken, and was decoded as `reply`.
  void acknowledge(const Message::Unconfirmed& sent, Message reply);
  /// Ends this life: it computes no more, and its successor carries on its counts.
  void hand_over(Device& successor);
  /// It is about to act. This only affects the processor's cache.
  void prefetch() const;

 protected:
  virtual void on_reply_taken(const Message& /*reply*/) {}
  /// Gives the device that replaces it after a crash what must outlast one.
  virtual void bequeath(Device& /*successor*/) {}

  /// Widens its model and optimizer, without changing the model's outputs.
  void grow_to(int size);

 private:
  Task<std::optional<Message>> serve_gradient(Contact contact, Message request);
};

/// A server, or a device that acts at its own pace.
class SelfDriven {
 public:
  virtual ~SelfDriven() = default;
  /// It goes on from the device's birth until the run stops.
  virtual Task<> run() = 0;
};

}  // namespace starling

#include "devices/device.h"

#include <algorithm>

#include "devices/runtime/services.h"

namespace starling {
namespace {

enum RequestField : std::uint8_t { kL2, kReplyBits };

}  // namespace

Message gradient_request(const Message::Part& model, double l2, int reply_bits) {
  return {MessageKind::kGradientRequest, {l2, 1.0 * reply_bits}, {model}};
}

Device::Device(const DeviceSetup& setup)
    : model_(setup.services->initial_model(setup.profile.size)),
      optimizer_(setup.train.rule),
      id_(setup.id),
      profile_(setup.profile),
      train_(setup.train),
      goal_(setup.goal),
      services_(setup.services),
      examples_{.count = setup.profile.examples()} {}

Task<> Device::on_contact(Contact /*contact*/) { co_return; }

Task<std::optional<Message>> Device::serve(Contact contact, Message request) {
  if (request.kind != MessageKind::kGradientRequest) co_return std::nullopt;
  if (examples_.count == 0 || !contact.fits(time_for(1))) co_return std::nullopt;
  const Weights gradient = co_await compute_gradient(request.part(), request.fields.at(kL2));
  const int bits = static_cast<int>(request.fields.at(kReplyBits));
  const Message reply{.kind = MessageKind::kGradient, .parts = {packed(gradient, bits)}};
  co_return reply;
}

Message::Part Device::packed(const Weights& numbers, int bits) const {
  return {numbers, bits < full_bits() ? Encoding::uniform(bits, full_bits())
                                      : Encoding::floating(full_bits())};
}

Time Device::now() const { return services_->scheduler->now(); }

int Device::full_bits() const { return services_->full_bits; }

RandomKey Device::draw_key(std::string_view purpose) {
  return random_key(services_->seed, purpose, id_, keys_drawn_[purpose]++);
}

Time Device::time_for(std::int64_t steps) const {
  if (examples_.count == 0) return 0;
  return later(std::max<Time>(busy_until_ - now(), 0), repeated(profile_.step_time, steps));
}

Task<> Device::own_step(double gain) {
  if (examples_.count == 0) co_return;
  const Weights start = model_;
  const Batches batch = co_await work(start.size, 1);
  if (model_.value.id() == start.value.id()) {
    model_ = optimizer_.train(model_, examples(), batch, train_.l2, gain);
  } else if (model_.size == start.size) {
    // Another contact changed the model meanwhile: keep that, and add this now stale gradient.
    model_ = optimizer_.apply(model_, gradient(start, examples(), batch, train_.l2), gain);
  } else {
    co_return;
  }
  count_steps(1);
}

Task<Weights> Device::train(Weights model, Optimizer& optimizer, std::int64_t steps) {
  if (examples_.count == 0 || steps == 0) co_return model;
  const Batches batches = co_await work(model.size, steps);
  count_steps(steps);
  co_return optimizer.train(model, examples(), batches, train_.l2);
}

Task<Weights> Device::compute_gradient(Weights model, double l2) {
  const Batches batch = co_await work(model.size, 1);
  co_return gradient(model, examples(), batch, l2);
}

std::int64_t Device::steps_per_epoch() const {
  return Batches{.size = train_.batch_size}.per_epoch(examples_.count);
}

const std::any& Device::read(const Value& value) const { return model_.space->graph->read(value); }

const Examples& Device::examples() {
  if (!examples_.value) {
    const auto bytes = examples_.count * static_cast<std::int64_t>(sizeof(ExampleId));
    examples_.value =
        model_.space->graph->add(OpCode::kShard, OpArguments::of(ShardOp{id_}), {}, {bytes})
            .front();
  }
  return examples_;
}

Task<Batches> Device::work(int size, std::int64_t steps) {
  const Batches batches{random_key(services_->seed, "batches", id_), train_.batch_size,
                        batches_taken_, steps};
  batches_taken_ += steps;
  busy_until_ = later(now(), time_for(steps));
  if (busy_until_ > now()) co_await services_->scheduler->sleep_until(busy_until_);
  tally_.flops += static_cast<double>(batches.examples_seen(examples_.count)) *
                  static_cast<double>(architecture().at(size).gradient_flops);
  co_return batches;
}

}  // namespace starling

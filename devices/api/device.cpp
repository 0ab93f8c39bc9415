#include "devices/api/device.h"

namespace starling {

Device::Device(const DeviceSetup& setup)
    : Participant(setup), Outbox(setup, *this), Trainer(setup, *this, model_, tally_) {}

Task<> Device::on_contact(Contact /*contact*/) { co_return; }

Task<std::optional<Message>> Device::serve(Contact contact, Message request) {
  if (example_count() == 0) co_return std::nullopt;
  if (GradientRequest::is_in(request))
    co_return co_await serve_gradient(std::move(contact), std::move(request));
  if (request.is<ExamplesRequest>())
    co_return pack(ExamplesCopy{host().examples_of(id(), profile().examples())});
  const std::optional<LossRequest> asked = request.as<LossRequest>();
  if (!asked) co_return std::nullopt;
  const LossReport report{co_await measure_loss(asked->model)};
  co_return pack(report);
}

Task<std::optional<Message>> Device::serve_gradient(Contact contact, Message request) {
  const GradientRequest asked = GradientRequest::from(request, full_bits());
  const Weights& model = asked.model.numbers;
  if (!contact.fits(time_for(1, model.size))) co_return std::nullopt;
  const Loss loss{.l2 = asked.l2, .activation_bits = asked.activation_bits};
  const Weights gradient = co_await compute_gradient(model, loss);
  // The answer is about the peer's model, so it includes the tensors that this device keeps
  // private.
  if (!asked.step_rate)
    co_return pack(GradientReply{packed_as(gradient, asked.reply, /*is_change=*/true)});
  const Weights stepped = Optimizer({.lr = *asked.step_rate}).apply(model, gradient);
  co_return pack(SteppedModel{packed_as(stepped, asked.reply, /*is_change=*/false)});
}

void Device::acknowledge(const Message::Unconfirmed& sent, Message reply) {
  confirm(sent);
  if (sent.first_part) reply.parts.front().numbers = *sent.first_part;
  on_reply_taken(reply);
}

void Device::hand_over(Device& successor) {
  end_life(successor);
  pass_batches_to(successor);
  bequeath(successor);
}

Weights Device::personal_model(const Weights* shared) const {
  return shared != nullptr ? with_parameters(*shared, private_parameters(), model_) : model_;
}

void Device::grow_to(int size) {
  const int old_size = std::exchange(profile_.size, size);
  model_ = grow(model_, size);
  optimizer_.grow(model_, old_size);
}

void Device::prefetch() const {
  model_.value.prefetch();
  prefetch_examples();
}

}  // namespace starling

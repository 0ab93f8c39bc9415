#include "devices/api/device.h"

#include <algorithm>
#include <cmath>

#include "devices/api/gradient_request.h"

namespace starling {
namespace {

constexpr Privacy kWithoutPrivacy;

/// Devices that are made one after another mostly train alike, and there may be millions.
std::shared_ptr<const TrainSettings> shared_copy_of(const TrainSettings& train) {
  thread_local std::shared_ptr<const TrainSettings> last;
  if (!last || *last != train) last = std::make_shared<const TrainSettings>(train);
  return last;
}

}  // namespace

Task<> detail::ReleasedDevice::on_round() { co_return; }
Task<> detail::ReleasedDevice::run() { co_return; }

Device::Device(const DeviceSetup& setup)
    : model_(setup.host->initial_model(setup.profile.size)),
      optimizer_(setup.train.rule),
      id_(setup.id),
      full_bits_(setup.link->full_bits()),
      is_server_(setup.clients != nullptr),
      host_(setup.host),
      choices_(setup.choices),
      privacy_(setup.privacy != nullptr ? setup.privacy : &kWithoutPrivacy),
      batches_key_(random_key(setup.host->seed(), "batches", setup.id)),
      examples_{.count = setup.profile.examples()},
      fault_(setup.fault),
      profile_(setup.profile),
      train_(shared_copy_of(setup.train)),
      life_(setup.life),
      link_(setup.link),
      settings_(setup.settings),
      goal_(setup.goal) {
  if (setup.strategy->private_parameters)
    private_parameters_ = setup.strategy->private_parameters(*settings_, layout());
}

Task<> Device::on_contact(Contact /*contact*/) { co_return; }

Task<std::optional<Message>> Device::serve(Contact contact, Message request) {
  if (examples_.count == 0) co_return std::nullopt;
  if (request.kind == MessageKind::kGradientRequest || request.kind == MessageKind::kStepRequest)
    co_return co_await serve_gradient(std::move(contact), std::move(request));
  if (request.as<ExamplesRequest>()) {
    co_return pack(ExamplesCopy{host_->examples_of(id_, profile_.examples())});
  }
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
    co_return pack(GradientReply{deliver(gradient, asked.reply, {.part = {.is_change = true}})});
  const Weights stepped = Optimizer({.lr = *asked.step_rate}).apply(model, gradient);
  co_return pack(SteppedModel{deliver(stepped, asked.reply, {})});
}

void Device::hand_over(Device& successor) {
  crashed_ = true;
  successor.tally_ = tally_;
  successor.keys_drawn_ = keys_drawn_;
  successor.batches_taken_ = batches_taken_;
  successor.personal_batches_taken_ = personal_batches_taken_;
  bequeath(successor);
}

RandomKey Device::draw_key(std::string_view purpose) {
  return random_key(host_->seed(), purpose, id_, keys_drawn_[purpose]++);
}

Weights Device::personal_model(const Weights* shared) const {
  return shared != nullptr ? with_parameters(*shared, private_parameters_, model_) : model_;
}

const Examples& Device::examples() {
  if (!examples_.value) examples_ = host_->examples_of(id_, examples_.count);
  return examples_;
}

void Device::keep_examples(const Examples& more) {
  examples_ = join(*model_.space, examples(), more);
  batches_taken_ *= steps_per_epoch();  // The start of an epoch that has not been seen.
}

void Device::grow_to(int size) {
  const int old_size = std::exchange(profile_.size, size);
  model_ = grow(model_, size);
  optimizer_.grow(model_, old_size);
}

void Device::request_number(const LazyNumber& number) const {
  model_.space->graph->request({number.value});
}

double Device::read_number(const LazyNumber& number) const {
  Graph& graph = *model_.space->graph;
  // However a client comes by its change, that is clipped and gains noise.
  const bool may_know = privacy_->level == Privacy::Level::kClient && !is_server_;
  if (may_know && number.value.is_private()) has_read_private_number_ = true;
  const std::any& read = may_know ? graph.observe(number.value) : graph.read(number.value);
  return std::any_cast<const std::vector<double>&>(read).front();
}

}  // namespace starling

#include "devices/device.h"

#include <algorithm>
#include "devices/runtime/airwaves.h"
#include "devices/runtime/energy_meter.h"
#include "devices/runtime/link_rounds.h"
#include "devices/runtime/links.h"
#include "devices/runtime/services.h"

namespace starling {
namespace {

Message::Part contracted(Message::Part part) {
  const Weights& numbers = part.numbers;
  const std::int64_t count = numbers.space->architecture->at(numbers.size).trainable;
  part.numbers = scale_trained(contraction_factor(part.encoding, count), numbers);
  part.decoded = transmit(part.numbers, part.encoding, part.key);
  return part;
}

}  // namespace

Device::Device(const DeviceSetup& setup)
    : model_(setup.services->initial_model(setup.profile.size)),
      optimizer_(setup.train.rule),
      id_(setup.id),
      life_(setup.life),
      profile_(setup.profile),
      train_(setup.train),
      goal_(setup.goal),
      services_(setup.services),
      choices_(setup.choices),
      fault_(setup.fault),
      examples_{.count = setup.profile.examples()} {}

Task<> Device::on_contact(Contact /*contact*/) { co_return; }
Task<> Device::on_round() { co_return; }
Task<> Device::run() { co_return; }

Task<std::optional<Message>> Device::serve(Contact contact, Message request) {
  const bool wants_gradient = request.kind == MessageKind::kGradientRequest;
  if (examples_.count == 0) co_return std::nullopt;
  if (request.kind == MessageKind::kExamplesRequest) {
    const Message copy{.kind = MessageKind::kExamples,
                       .examples = shard(*model_.space, {id_}, profile_.examples()),
                       .example_bytes = model_.space->example_bytes};
    co_return copy;
  }
  if (!wants_gradient && request.kind != MessageKind::kStepRequest) co_return std::nullopt;
  if (!contact.fits(time_for(1, request.part().size))) co_return std::nullopt;

  // A step request is a gradient request whose last field is the rate of one plain SGD step.
  const double lr = wants_gradient ? 0 : request.fields.back();
  if (!wants_gradient) request.fields.pop_back();
  const GradientRequest asked = GradientRequest::from(request, full_bits());
  const Loss loss{.l2 = asked.l2, .activation_bits = asked.activation_bits};
  Weights result = co_await compute_gradient(request.part(), loss);
  if (!wants_gradient) result = Optimizer({.lr = lr}).apply(request.part(), result);
  const Message reply{.kind = wants_gradient ? MessageKind::kGradient : MessageKind::kUpdate,
                      .parts = {packed_as(result, asked.reply)}};
  co_return reply;
}

Encoding Device::encoding_for(const std::optional<Compression>& codec, int size, int bits) const {
  const Encoding plain = encoding_at(bits, full_bits());
  return codec && plain.is_floating()
             ? codec->encoding(architecture().at(size).trainable, full_bits())
             : plain;
}

Message::Part Device::packed(const Weights& numbers, int bits, int stream) {
  Message::Part part = packed_as(numbers, encoding_for(codec(), numbers.size, bits));
  const bool uses_codec = codec() && encoding_at(bits, full_bits()).is_floating();
  if (!uses_codec || !codec()->error_feedback) return part;
  Weights& error = codec_errors_[stream];
  if (error.size == numbers.size) part.numbers = part.numbers + error;
  Message::Part sent = contracted(part);
  error = without_statistics(part.numbers - *sent.decoded);
  return sent;
}

Message::Part Device::packed_difference(const Weights& difference) {
  return contracted(packed_as(difference, encoding_for(codec(), difference.size, 64)));
}

Message::Part Device::packed_as(const Weights& numbers, const Encoding& encoding) {
  Message::Part part{numbers, encoding, encoding.has_detail() ? draw_key("codec") : 0};
  if (fault_.kind == Fault::Kind::kFlipSigns) part.numbers = scale_trained(-fault_.scale, numbers);
  if (fault_.kind == Fault::Kind::kNoise)
    part.numbers = add_noise(numbers, fault_.scale, draw_key("noise"));
  return part;
}

void Device::hand_over(Device& successor) {
  crashed_ = true;
  successor.tally_ = tally_;
  successor.keys_drawn_ = keys_drawn_;
  successor.batches_taken_ = batches_taken_;
  bequeath(successor);
}

Time Device::now() const { return services_->scheduler->now(); }

int Device::full_bits() const { return services_->full_bits; }

RandomKey Device::draw_key(std::string_view purpose) {
  return random_key(services_->seed, purpose, id_, keys_drawn_[purpose]++);
}

Batches Device::next_batches(std::int64_t steps) const {
  return {random_key(services_->seed, "batches", id_), train_.batch_size, batches_taken_, steps};
}

Time Device::time_for(std::int64_t steps, int size) const {
  if (examples_.count == 0 || steps == 0) return 0;
  const Batches batches{.size = train_.batch_size, .first = batches_taken_, .count = steps};
  return later(std::max<Time>(busy_until_ - now(), 0),
               profile_.computing_time(architecture().at(size), steps,
                                       batches.examples_seen(examples_.count)));
}

std::int64_t Device::steps_per_epoch() const {
  return Batches{.size = train_.batch_size}.per_epoch(examples_.count);
}

Loss Device::own_loss(Loss loss) const {
  loss.flip_labels = fault_.kind == Fault::Kind::kFlipLabels;
  return loss;
}

Task<> Device::own_steps(std::int64_t steps, double gain) {
  if (examples_.count == 0) co_return;
  const Weights start = model_;
  const Examples data = examples();
  const Loss loss = own_loss({train_.l2});
  const Batches batches = co_await work(start.size, steps);
  // If another contact changed the model meanwhile, that is kept, and this stale work is added.
  if (model_.value.id() == start.value.id()) {
    model_ = optimizer_.train(model_, data, batches, loss, gain);
  } else if (model_.size != start.size) {
    co_return;
  } else if (steps == 1) {
    model_ = optimizer_.apply(model_,
                              refreshed(gradient(start, data, batches, loss), start, model_), gain);
  } else {
    const Weights trained = optimizer_.train(start, data, batches, loss, gain);
    model_ =
        combine_apart({{1, model_}, {1, trained}, {-1, start}}, {{0.5, model_}, {0.5, trained}});
  }
  count_steps(steps);
}

// NOLINTNEXTLINE(cppcoreguidelines-avoid-reference-coroutine-parameters): the caller awaits it.
Task<Weights> Device::train(Weights model, Optimizer& optimizer, std::int64_t steps,
                            Tweaks tweaks) {
  if (examples_.count == 0 || steps == 0) co_return model;
  const Batches batches = co_await work(model.size, steps);
  count_steps(steps);
  const Loss loss{.l2 = train_.l2 + tweaks.extra_l2, .activation_gain = tweaks.activation_gain};
  co_return optimizer.train(model, examples(), batches, own_loss(loss), tweaks.gain,
                            tweaks.correction);
}

Task<Weights> Device::compute_gradient(Weights model, Loss loss) {
  const Batches batch = co_await work(model.size, 1);
  co_return gradient(model, examples(), batch, own_loss(loss));
}

Task<> Device::pause(Time span) const {
  return services_->scheduler->sleep_until(later(now(), span));
}

const Examples& Device::examples() {
  if (!examples_.value) examples_ = shard(*model_.space, {id_}, examples_.count);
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

Task<> Device::broadcast(Message message) const {
  return services_->airwaves->broadcast(id_, std::move(message));
}

const std::vector<DeviceId>& Device::neighbours() const {
  return services_->rounds->neighbours(id_);
}

std::vector<DeviceId> Device::draw_neighbours(int count) {
  const auto all = static_cast<int>(neighbours().size());
  std::vector<DeviceId> drawn = Random(draw_key("neighbours")).sample(all, std::min(count, all));
  for (DeviceId& neighbour : drawn) neighbour = neighbours()[neighbour];
  return drawn;
}

void Device::send(DeviceId neighbour, const Message& message) const {
  services_->rounds->send(id_, neighbour, message);
}

Task<std::optional<Message>> Device::ask_neighbour(DeviceId neighbour, Message request) const {
  if (std::ranges::count(neighbours(), neighbour) == 0)
    throw std::invalid_argument("it asked a device that is not its neighbour");
  const auto inbox = std::make_shared<Inbox>(*services_->scheduler, "a neighbour's reply");
  services_->links->request(id_, neighbour, request, inbox);
  const std::optional<Reply> reply = co_await inbox->pop();
  co_return reply ? reply->message : std::nullopt;
}

Task<> Device::finish_iteration() const {
  services_->rounds->count_iteration();
  co_await services_->scheduler->take_turn();
  if (crashed_ || services_->presence->is_retired(id_)) throw Halted();
}

void Device::request_number(const Value& value) const {
  if (!model_.space->graph->is_dry()) model_.space->graph->request({value});
}

double Device::read_number(const Value& value) const {
  return std::any_cast<const std::vector<double>&>(model_.space->graph->read(value)).front();
}

Task<Batches> Device::work(int size, std::int64_t steps) {
  const Batches batches = next_batches(steps);
  const std::int64_t seen = batches.examples_seen(examples_.count);
  const Time start = std::max(busy_until_, now());
  const Time needed = profile_.computing_time(architecture().at(size), steps, seen);
  EnergyMeter* energy = services_->energy;
  const Time spent = energy != nullptr ? std::min(needed, energy->endurance(id_)) : needed;
  batches_taken_ += steps;
  busy_until_ = later(start, spent);
  if (busy_until_ > now()) co_await services_->scheduler->sleep_until(busy_until_);

  if (crashed_ || services_->presence->is_retired(id_)) throw Halted();
  if (energy != nullptr) energy->charge_computing(id_, spent, /*exhausts=*/spent < needed);
  if (spent < needed) throw Halted();
  tally_.flops +=
      static_cast<double>(seen) * static_cast<double>(architecture().at(size).gradient_flops);
  co_return batches;
}

}  // namespace starling

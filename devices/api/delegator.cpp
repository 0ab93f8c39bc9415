#include "devices/api/delegator.h"

#include <algorithm>
#include "models/spec/architecture.h"

namespace starling {
namespace {

bool uses(const DelegationPolicy& policy, BitsRule rule) {
  return policy.model_bits == rule || policy.gradient_bits == rule;
}

}  // namespace

Schema DelegationPolicy::parameters() const {
  using enum SizeRule;
  Schema schema = Learner::parameters();
  const auto add = [&](bool is_used, const char* name, const char* fallback, const char* help,
                       double most) {
    if (is_used) schema.push_back({name, Type::kInteger, fallback, help, {.min = 1, .max = most}});
  };
  add(size == kFixed, "sub_size", "5", "The size that it sends.", 255);
  add(size == kPower || size == kAuto, "min_size", "1", "No peer of less power is asked.", 255);
  add(size == kCommon || size == kAuto, "lowest_size", "1", "The common size is at least this.",
      255);
  add(uses(*this, BitsRule::kFixed), "bits", rounds_activations ? "4" : "8",
      "For each number; above 32 is full precision.", 64);
  add(uses(*this, BitsRule::kBudget), "min_bits", "2",
      "No request is made at fewer bits than this.", 64);
  return schema;
}

Strategy delegation_traits(const DelegationPolicy& policy) {
  const auto check = [policy](const Settings& settings, const StrategyScope& scope) {
    const int largest = scope.architecture->largest_size();
    for (const char* key : {"min_size", "lowest_size"}) {
      if (settings.has(key) && settings.count(key) > largest)
        settings.fail(key, "is above the model's largest size, " + std::to_string(largest));
    }
    if (policy.rounds_activations && !scope.architecture->at(1).has(Layer::Kind::kRelu)) {
      settings.fail("name",
                    "rounds the outputs of ReLU layers, and Starling can reach none in this model");
    }
  };
  return {.check = check,
          .kind = DelegatingStrategy{.sends_sub_models = policy.size >= SizeRule::kFixed},
          .idle_codec = [policy](const Settings& settings, const std::string& direction) {
            const BitsRule rule = direction == "uplink" ? policy.model_bits : policy.gradient_bits;
            return rule == BitsRule::kFixed && settings.count("bits") <= 32
                       ? "sends that at its own number of bits"
                       : "";
          }};
}

Delegator::Delegator(const DeviceSetup& setup, const DelegationPolicy& policy)
    : Learner(setup), policy_(policy) {}

Task<> Delegator::on_contact(Contact contact) {
  return repeat(
      [this, contact, decision = decide(contact.peer())] { return exchange(contact, decision); });
}

Delegator::Decision Delegator::decide(const Profile& peer) {
  const auto common_size = [this] {
    return history_.common_size(architecture(), size(), settings().count("lowest_size"));
  };
  const auto needing = [&](int power, int sent) {
    return peer.power >= power ? Decision{std::min(sent, size())}
                               : Decision{.declined_for = "power"};
  };
  Decision decision;
  switch (policy_.size) {
    case SizeRule::kAny:
      return {size()};
    case SizeRule::kOwn:
      return needing(size(), size());
    case SizeRule::kFixed:
      return needing(0, settings().count("sub_size"));
    case SizeRule::kPower:
      return needing(settings().count("min_size"), peer.power);
    case SizeRule::kAuto:
      decision = needing(std::max(settings().count("min_size"),
                                  history_.is_full() ? std::min(common_size() + 1, size()) : 0),
                         peer.power);
      break;
    case SizeRule::kCommon:
      if (peer.power == 0) return needing(1, 0);
      const int wanted = history_.is_full() ? common_size()
                                            : std::max(peer.power, settings().count("lowest_size"));
      decision = needing(wanted, wanted);
  }
  history_.record(peer.power);
  return decision;
}

Task<Verdict> Delegator::exchange(Contact contact, Decision decision) {
  if (!decision.declined_for.empty()) co_return declined(decision.declined_for);
  if (contact.peer().examples() == 0) co_return declined("no_data");
  const bool adapts = uses(policy_, BitsRule::kBudget);
  const int fewest = adapts ? settings().count("min_bits") : full_bits();
  int budget = full_bits();
  while ((adapts || uses(policy_, BitsRule::kFullIfAllowed)) && budget > contact.peer().max_bits)
    budget /= 2;
  if (budget < fewest) co_return declined("max_bits");

  for (; budget >= fewest; budget /= 2) {
    Request request = request_at(decision.size, budget);
    if (!contact.fits(time_needed(contact, request))) continue;
    request.cut.key = draw_key("sub-model");
    note({"sent",
          {},
          request.cut.size,
          outline(decision.size, request.model_bits).encoding.bits,
          encoding_for(choices().downlink, decision.size, request.gradient_bits).bits});
    const Verdict verdict = co_await delegate(contact, request);
    if (verdict.completed && policy_.then_own_step) co_await own_step(own_gain());
    co_return verdict;
  }
  co_return declined("time");
}

Request Delegator::request_at(int size, int budget) const {
  const auto bits = [&](BitsRule rule) {
    if (rule == BitsRule::kFixed) return settings().count("bits");
    return rule == BitsRule::kBudget ? budget : full_bits();
  };
  return {{this->size(), size}, bits(policy_.model_bits), bits(policy_.gradient_bits)};
}

Message Delegator::to_message(const Request& request, const Message::Part& model) const {
  return gradient_request(request, model).to_message(full_bits());
}

GradientRequest Delegator::gradient_request(const Request& request,
                                            const Message::Part& model) const {
  const int activation_bits =
      policy_.rounds_activations && request.model_bits <= 32 ? request.model_bits : 0;
  return {model, train_settings().l2,
          encoding_for(choices().downlink, request.cut.size, request.gradient_bits),
          activation_bits};
}

Time Delegator::time_needed(const Contact& contact, const Request& request) const {
  const Message::Part model = outline(request.cut.size, request.model_bits);
  const Message back = outline_of(GradientReply{
      {model.numbers, encoding_for(choices().downlink, request.cut.size, request.gradient_bits)}});
  const Time computing = later(contact.peer().step_time_for(architecture().at(request.cut.size)),
                               policy_.then_own_step ? profile().step_time_for(layout()) : 0);
  return later(later(contact.time_to_send(to_message(request, model)), computing),
               contact.time_to_receive(back));
}

Task<Verdict> Delegator::delegate(Contact contact, Request request) {
  const Weights start = model_;
  const Message message =
      to_message(request, packed(extract(model_, request.cut), request.model_bits));
  const std::optional<Message> reply = co_await contact.ask(message);
  if (!reply || size() != request.cut.whole_size)
    co_return kBrokenOff;  // It may have grown meanwhile.
  const std::optional<GradientReply> gradient = reply->as<GradientReply>();
  Weights answer = gradient ? gradient->gradient.numbers : reply->part();
  if (gradient && has_statistics(answer) && model_.value.id() != start.value.id())
    answer = refreshed(answer, extract(start, request.cut), extract(model_, request.cut));
  learn(answer, request, contact.peer());
  count_steps(1);
  co_return kCompleted;
}

void Delegator::learn(const Weights& gradient, const Request& request, const Profile& /*peer*/) {
  model_ = optimizer_.apply(model_, optimizer_.widen(gradient, request.cut, policy_.fill));
}

}  // namespace starling

#include "devices/delegation/delegator.h"

#include <algorithm>

namespace starling {
namespace {

bool uses(const DelegationPolicy& policy, BitsRule rule) {
  return policy.model_bits == rule || policy.gradient_bits == rule;
}

}  // namespace

Schema DelegationPolicy::parameters(const char* min_bits) const {
  Schema schema = Learner::parameters();
  if (size == SizeRule::kCommon) {
    schema.push_back({"lowest_size",
                      Type::kInteger,
                      "1",
                      "The common size is at least this.",
                      {.min = 1, .max = 255}});
  }
  if (uses(*this, BitsRule::kBudget)) {
    schema.push_back({"min_bits",
                      Type::kInteger,
                      min_bits,
                      "No request is made at fewer bits than this.",
                      {.min = 1, .max = 64}});
  }
  return schema;
}

Strategy delegating(const DelegationPolicy& policy) {
  const auto check_sizes = [](const Settings& settings, const StrategyScope& scope) {
    const int largest = scope.architecture->largest_size();
    if (settings.has("lowest_size") && settings.count("lowest_size") > largest) {
      settings.fail("lowest_size", "is above the model's largest size, " + std::to_string(largest));
    }
  };
  return {.make_device = make<Delegator>(policy), .check = check_sizes};
}

Delegator::Delegator(const DeviceSetup& setup, const DelegationPolicy& policy)
    : Learner(setup), policy_(policy), settings_(setup.settings) {}

Task<> Delegator::on_contact(Contact contact) {
  return repeat(
      [this, contact, decision = decide(contact.peer())] { return exchange(contact, decision); });
}

Delegator::Decision Delegator::decide(const Profile& peer) {
  int wanted = size();
  if (policy_.size == SizeRule::kCommon && peer.power > 0) {
    const int lowest = settings_->count("lowest_size");
    wanted = history_.is_full() ? history_.common_size(architecture(), size(), lowest)
                                : std::max(peer.power, lowest);
    history_.record(peer.power);
  }
  if (peer.power < wanted) return {.declined_for = "power"};
  return {.size = std::min(wanted, size())};
}

Task<Verdict> Delegator::exchange(Contact contact, Decision decision) {
  if (!decision.declined_for.empty()) co_return declined(decision.declined_for);
  if (contact.peer().examples() == 0) co_return declined("no_data");

  const int fewest = uses(policy_, BitsRule::kBudget) ? settings_->count("min_bits") : full_bits();
  int budget = full_bits();
  while (budget > contact.peer().max_bits) budget /= 2;
  if (budget < fewest) co_return declined("max_bits");
  for (; budget >= fewest; budget /= 2) {
    Request request = request_at(decision.size, budget);
    if (!contact.fits(time_needed(contact, request))) continue;
    request.cut.key = draw_key("sub-model");
    note({"sent", {}, request.cut.size, request.model_bits, request.gradient_bits});
    co_return co_await delegate(contact, request);
  }
  co_return declined("time");
}

Request Delegator::request_at(int size, int budget) const {
  const auto bits = [&](BitsRule rule) { return rule == BitsRule::kBudget ? budget : full_bits(); };
  return {{this->size(), size}, bits(policy_.model_bits), bits(policy_.gradient_bits)};
}

Time Delegator::time_needed(const Contact& contact, const Request& request) const {
  const Weights shape{.size = request.cut.size, .space = model_.space};
  const Message out = gradient_request(packed(shape, request.model_bits), 0, request.gradient_bits);
  const Message back{.kind = MessageKind::kGradient,
                     .parts = {packed(shape, request.gradient_bits)}};
  return later(later(contact.time_to_send(out), contact.peer().step_time),
               contact.time_to_receive(back));
}

Task<Verdict> Delegator::delegate(Contact contact, Request request) {
  const std::optional<Weights> gradient = co_await fetch_gradient(contact, request);
  if (!gradient) co_return kBrokenOff;
  model_ = optimizer_.apply(model_, optimizer_.widen(*gradient, request.cut, policy_.fill));
  count_steps(1);
  co_return kCompleted;
}

Task<std::optional<Weights>> Delegator::fetch_gradient(Contact contact, Request request) {
  const Message message = gradient_request(packed(extract(model_, request.cut), request.model_bits),
                                           train_settings().l2, request.gradient_bits);
  const std::optional<Message> reply = co_await contact.ask(message);
  if (!reply) co_return std::nullopt;
  co_return reply->part();
}

}  // namespace starling

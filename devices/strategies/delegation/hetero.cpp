#include <cmath>
#include <deque>
#include "devices/api/delegator.h"
#include "devices/strategies/families.h"
#include "models/spec/architecture.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

class ScaledDropout final : public Delegator {
 public:
  using Delegator::Delegator;

 private:
  void learn(const Weights& gradient, const Request& request, const Profile& peer) override {
    const double gain = request.cut.is_whole() ? 1
                                               : settings().number("gain") *
                                                     std::pow(1.0 * size() / request.cut.size, 2);
    Delegator::learn(scale_trained(gain, gradient), request, peer);
  }
};

class OptimizerForEachSize final : public Delegator {
 public:
  using Delegator::Delegator;

 private:
  void learn(const Weights& gradient, const Request& request, const Profile& /*peer*/) override {
    Optimizer& optimizer =
        optimizers_.try_emplace(request.cut.size, train_settings().rule).first->second;
    model_ = optimizer.apply(model_, embed(gradient, request.cut));
  }

  std::map<int, Optimizer> optimizers_;
};

/// Asks only peers at or above floor(min_size + (own size - min_size) e^(-8r)), where r is how fast
/// its validation loss falls, relative to how fast it fell at first.
class RisingFloor final : public Delegator {
 public:
  using Delegator::Delegator;

  Task<> on_contact(Contact contact) override {
    co_await Delegator::on_contact(contact);
    losses_.push_back(mean_loss(model_, validation_));
    request_number(losses_.back());
    if (losses_.size() > kWindow) losses_.pop_front();
    if (losses_.size() == kWindow && first_losses_.empty()) first_losses_ = losses_;
  }

 private:
  static constexpr std::size_t kWindow = 10;

  Decision decide(const Profile& peer) override {
    const int lowest = settings().count("min_size");
    // The floor is between these two sizes, so only for a peer between them are the losses read.
    const bool is_weak =
        peer.power < std::min(lowest, size()) ||
        (peer.power < std::max(lowest, size()) &&
         peer.power < std::floor(lowest + ((size() - lowest) * std::exp(-8 * pace()))));
    return is_weak ? Decision{.declined_for = "power"} : Delegator::decide(peer);
  }

  double pace() const {
    if (first_losses_.empty()) return 1;
    const double first_fall = fall(first_losses_);
    return first_fall > 0 ? fall(losses_) / first_fall : 1;
  }

  /// Minus the least-squares slope, or 0. The offsets sum to zero, so an unchanged loss gives 0.
  double fall(const std::deque<Value>& losses) const {
    double products = 0;
    double squares = 0;
    for (std::size_t i = 0; i < kWindow; ++i) {
      const double offset = static_cast<double>(i) - ((kWindow - 1) / 2.0);
      products += offset * (read_number(losses[i]) - read_number(losses.front()));
      squares += offset * offset;
    }
    return std::max(0.0, -products / squares);
  }

  Examples validation_ =
      shard(*model_.space, {id(), goal(), settings().integer("validation_examples")},
            settings().integer("validation_examples"));
  std::deque<Value> losses_;
  std::deque<Value> first_losses_;
};

std::vector<int> read_grow_at(const Settings& settings) {
  if (!settings.has("grow_at")) return {200, 450};
  if (!settings.node("grow_at").is_list())
    settings.fail("grow_at", "must be a list of contact counts, such as [200, 450]");
  std::vector<int> counts;
  for (const Node& count : settings.node("grow_at").items)
    counts.push_back(static_cast<int>(
        read_number({.type = Type::kInteger, .range = kCount}, count, settings.path("grow_at"))));
  return counts;
}

/// Grows as it meets the given numbers of peers. A peer too weak for its whole model, if its policy
/// asks one at all, takes a plain SGD step on a sub-model, and those weights replace its own.
class Grower final : public Delegator {
 public:
  using Delegator::Delegator;

 private:
  Decision decide(const Profile& peer) override {
    const auto levels = static_cast<int>(std::ranges::count(grow_at_, ++contacts_));
    const int grown = std::min(size() + levels, architecture().largest_size());
    if (grown > size()) grow_to(grown);
    return Delegator::decide(peer);
  }

  Message to_message(const Request& request, const Message::Part& model) const override {
    GradientRequest asked = gradient_request(request, model);
    if (!request.cut.is_whole()) asked.step_rate = train_settings().rule.lr;
    return asked.to_message(full_bits());
  }

  void learn(const Weights& reply, const Request& request, const Profile& /*peer*/) override {
    model_ = request.cut.is_whole() ? optimizer_.apply(model_, reply)
                                    : overwrite(model_, reply, request.cut);
  }

  std::vector<int> grow_at_ = read_grow_at(settings());
  int contacts_ = 0;
};

void must_grow(Strategy& strategy) {
  strategy.kind = DelegatingStrategy{.sends_sub_models = true, .grows = true};
  strategy.check = [others = strategy.check](const Settings& settings, const StrategyScope& scope) {
    others(settings, scope);
    read_grow_at(settings);
    if (scope.architecture->at(1).has(Layer::Kind::kGroupNorm))
      settings.fail("name", "cannot grow a model with group_norm without changing its outputs");
  };
}

}  // namespace

void add_hetero_strategies(StrategyRegistry& registry) {
  using enum SizeRule;
  const auto about = [](const char* name, const char* summary, Schema parameters = {}) {
    return Description{name, summary, kReductionPaper, std::move(parameters)};
  };
  const DelegationPolicy zeros{.size = kPower, .fill = Fill::kZero};
  add_delegator(
      registry,
      about("hetero", "Asks for a gradient of its whole model, of peers with the power for it."),
      {kOwn});
  add_delegator(
      registry,
      about(
          "no dropout",
          "Asks every peer for a gradient of its whole model, whatever its power: an upper bound."),
      {kAny});
  add_delegator(registry,
                about("mixed dropout",
                      "Asks for a gradient of a sub-model as large as the peer's power, and fills "
                      "the gaps with zeros."),
                zeros);
  add_delegator(registry, about("mixed dropout 2", "The same as mixed dropout."), zeros);
  add_delegator(registry,
                about("momentum dropout",
                      "mixed dropout, but it fills the gaps with its optimizer's first moment."),
                {kPower});
  add_delegator(registry,
                about("auto m. dropout",
                      "momentum dropout, but after 30 peers it asks only those above the common "
                      "size or up to its own."),
                {kAuto});
  add_delegator(
      registry,
      about("dropout only",
            "Asks every peer for a gradient of a sub-model of one size, with momentum fill."),
      {kFixed});
  add_delegator<ScaledDropout>(registry,
                               about("mixed scaled dropout",
                                     "mixed dropout, with a true sub-model's gradient multiplied "
                                     "by gain x (own size / power)^2.",
                                     {{"gain", Type::kNumber, "10", "See above.", kPositive}}),
                               zeros);
  add_delegator<OptimizerForEachSize>(
      registry,
      about("mixed multiopt dropout",
            "mixed dropout, with one optimizer state for each size that it sends."),
      zeros);
  add_delegator<RisingFloor>(registry,
                             about("dyn mixed dropout",
                                   "mixed dropout, but the least power that it asks of rises as "
                                   "its validation loss stops falling.",
                                   {{"validation_examples", Type::kInteger, "200",
                                     "Drawn from the training data of its goal labels.", kCount}}),
                             zeros, [](Strategy& strategy) {
                               strategy.reads_values = [](const Settings&) { return true; };
                             });

  const Schema growth{
      {"grow_at", Type::kStructure, kUnset,
       "The contacts at whose start the model grows one size; by default, [200, 450]."}};
  add_delegator<Grower>(
      registry,
      about("dropin",
            "hetero, with a model that grows. Growth keeps its outputs and its optimizer's state.",
            growth),
      {kOwn}, must_grow);
  add_delegator<Grower>(registry,
                        about("dropinnout",
                              "dropin, but a weaker peer takes one plain SGD step at train.lr on a "
                              "sub-model, whose weights then replace its own.",
                              growth),
                        {kPower}, [](Strategy& strategy) {
                          must_grow(strategy);
                          std::get<DelegatingStrategy>(strategy.kind).gets_models_back = true;
                        });
}

}  // namespace starling

#include <algorithm>
#include <set>
#include "devices/api/delegator.h"
#include "devices/strategies/delegation/similarity.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// Asks only peers whose labels are near its goal.
class Gated : public Delegator {
 public:
  using Delegator::Delegator;

 protected:
  Decision decide(const Profile& peer) override {
    const bool is_near =
        peer.examples() == 0 ||
        jensen_shannon(shares_of(peer.label_counts), goal_) <= settings().number("threshold");
    return is_near ? Delegator::decide(peer) : Decision{.declined_for = "dissimilar"};
  }
  double affinity_of(const Profile& device) const {
    return affinity(labels_held(device.label_counts), goal_);
  }

 private:
  LabelShares goal_ = uniform_on(goal(), profile().label_counts.size());
};

class Weighted : public Gated {
 public:
  using Gated::Gated;

 protected:
  double own_gain() override { return apply_rate_ * affinity_of(profile()); }
  void learn(const Weights& gradient, const Request& /*request*/, const Profile& peer) override {
    model_ = optimizer_.apply(model_, gradient, apply_rate_ * affinity_of(peer));
  }

  double apply_rate_ = settings().number("apply_rate");
};

/// Keeps the change that each set of labels last gave, and applies them all at every step.
class GradientReplay final : public Weighted {
 public:
  using Weighted::Weighted;

  Task<> on_contact(Contact contact) override {
    co_await Weighted::on_contact(contact);
    if (has_moved()) request_number(squared_distance_from_start());
  }

 private:
  struct Entry {
    Labels labels;
    Weights change;
    double weight = 0;
  };

  double own_gain() override { return damping_ * Weighted::own_gain(); }

  bool has_moved() const { return start_ && start_->value.id() != model_.value.id(); }

  const Value& squared_distance_from_start() {
    if (std::exchange(measured_model_, model_.value.id()) != model_.value.id())
      squared_distance_ = squared_distance(model_, *start_);
    return squared_distance_;
  }

  void learn(const Weights& gradient, const Request& /*request*/, const Profile& peer) override {
    if (start_) {
      const double distance =
          has_moved() ? std::sqrt(read_number(squared_distance_from_start())) : 0;
      damping_ = std::min(damping_, 1 / (1 + std::exp(settings().number("kappa") *
                                                      (distance - settings().number("offset")))));
    }
    const Weights stepped = Optimizer(train_settings().rule).apply(model_, gradient, damping_);
    remember(stepped - model_, peer);
    std::vector<Term> terms{{1, model_}};
    for (Entry& entry : cache_) {
      terms.push_back({apply_rate_ * entry.weight, entry.change});
      entry.weight *= settings().number("decay");
    }
    model_ = with_statistics(combine(terms), stepped);
    std::erase_if(cache_, [](const Entry& entry) { return entry.weight <= 0.005; });
  }

  void remember(const Weights& change, const Profile& peer) {
    const Labels labels = labels_held(peer.label_counts);
    bool is_covered = false;
    for (Entry& entry : cache_) {
      if (entry.labels == labels || !std::ranges::includes(entry.labels, labels)) continue;
      entry.change = mean({entry.change, change});
      is_covered = true;
    }
    if (is_covered) return;
    std::erase_if(cache_,
                  [&](const Entry& entry) { return std::ranges::includes(labels, entry.labels); });
    cache_.push_back({labels, change, affinity_of(peer)});
  }

  std::vector<Entry> cache_;
  std::optional<Weights> start_ = settings().has("kappa") ? std::optional(model_) : std::nullopt;
  std::uint64_t measured_model_ = 0;
  Value squared_distance_;
  double damping_ = 1;
};

/// Copies each suitable peer's examples once, and trains on all that it holds.
class DataCollector final : public Exchanger {
 public:
  explicit DataCollector(const DeviceSetup& setup)
      : Exchanger(setup), threshold_(setup.settings->number("threshold")) {}

 private:
  Task<Verdict> exchange(Contact contact) override {
    const Profile& peer = contact.peer();
    if (peer.examples() == 0) co_return declined("no_data");
    if (jensen_shannon(shares_of(peer.label_counts), uniform_on(goal(), peer.label_counts.size())) >
        threshold_)
      co_return declined("dissimilar");
    const bool is_new = !copied_from_.contains(contact.peer_id());
    const Message request = outline_of(ExamplesRequest{});
    const Message expected = outline_of(ExamplesCopy{{.count = peer.examples()}});
    const std::int64_t held = examples().count + (is_new ? peer.examples() : 0);
    const Time epoch =
        profile().computing_time(layout(), train_settings().batches().per_epoch(held), held);
    if (!contact.fits(later(
            epoch,
            is_new ? later(contact.time_to_send(request), contact.time_to_receive(expected)) : 0)))
      co_return declined("time");
    if (is_new) {
      const auto reply = co_await contact.ask<ExamplesCopy>(ExamplesRequest{});
      if (!reply) co_return kBrokenOff;
      if (copied_from_.insert(contact.peer_id()).second) keep_examples(reply->examples);
    }
    co_await own_steps(steps_per_epoch());
    co_return kCompleted;
  }

  double threshold_;
  std::set<DeviceId> copied_from_;
};

}  // namespace

void add_opportunistic_strategies(StrategyRegistry& registry) {
  using enum Type;
  const DelegationPolicy greedy{.size = SizeRule::kAny, .then_own_step = true};
  const auto gate = [](const char* threshold) {
    return Schema{{"threshold", kNumber, threshold,
                   "The largest Jensen-Shannon divergence, from 0 to ln 2, of a peer's labels from "
                   "its goal."}};
  };
  const Schema weighted =
      gate("0.5") + Schema{{"apply_rate", kNumber, "3",
                            "Multiplies each change, as does its labels' affinity, exp(-8 JS)."}};
  const auto by_labels = [](Strategy& strategy) { strategy.needs_labels = true; };
  const char* paper = kOpportunisticPaper;
  add_delegator(
      registry,
      {"greedy",
       "Asks every peer for a gradient of its whole model, then takes a step on its own data.",
       paper},
      greedy);
  add_delegator<Gated>(
      registry,
      {"opportunistic", "greedy, with only those peers whose labels are near its goal.", paper,
       gate("0.5")},
      greedy, by_labels);
  add_delegator<Gated>(
      registry,
      {"opportunistic (low thres.)", "opportunistic, with a lower threshold.", paper, gate("0.4")},
      greedy, by_labels);
  add_delegator<Weighted>(
      registry,
      {"opportunistic-weighted",
       "opportunistic, with each change weighted by how near its labels are to the goal.", paper,
       weighted},
      greedy, by_labels);
  add_delegator<GradientReplay>(
      registry,
      {"gradient replay",
       "opportunistic-weighted, but it caches a change for each set of labels that it meets, and "
       "applies them all, with decaying weights, at each step.",
       paper,
       weighted +
           Schema{
               {"decay", kNumber, "0.998",
                "Multiplies the cached weights at each step; those at 0.005 or less are dropped.",
                kShare},
               {"kappa", kNumber, kUnset,
                "If set, the rate is scaled by the least sigmoid(-kappa (d - offset)) so far, "
                "where d is the distance from the initial weights."},
               {"offset", kNumber, "0.96", "See kappa."}}},
      greedy, [](Strategy& strategy) {
        strategy.needs_labels = true;
        strategy.reads_values = [](const Settings& settings) { return settings.has("kappa"); };
        strategy.check = [others = strategy.check](const Settings& settings,
                                                   const StrategyScope& scope) {
          others(settings, scope);
          if (!settings.is_default("offset") && !settings.has("kappa"))
            settings.fail("offset", "has no effect without kappa");
        };
      });
  registry.add(
      {"federated (opportunistic)",
       "An upper bound, and the only strategy that moves data. It copies the examples of "
       "each peer that is near its goal once, and at each such contact trains for an "
       "epoch on all that it holds.",
       paper, Learner::parameters() + gate("0.5")},
      {.make_device = make<DataCollector>(),
       .kind = ContactStrategy{.sends_models = true},
       .needs_labels = true,
       .idle_codec = [](const Settings&, const std::string&) { return "sends only examples"; }});
}

}  // namespace starling

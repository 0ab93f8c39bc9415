#include "experiments/config/plan/idle_keys.h"

#include <algorithm>

#include "experiments/config/schemas.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// From the config's `train`, and from those of its groups.
void erase_from_train(Node& node, const std::string& key, bool is_inside = false) {
  if (is_inside) node.erase(key);
  for (Node& item : node.items) erase_from_train(item, key, is_inside || item.key == "train");
}

class IdleKeyFinder {
 public:
  explicit IdleKeyFinder(Plan& plan) : plan_(&plan), world_(&plan.world) {}

  void find() {
    const std::string strategy = joined(world_->strategy_names, " and ");
    const bool is_still = world_->stands_still();
    constexpr const char* kNoRounds = "only a server or permanent links make rounds";
    constexpr const char* kStill = "nothing takes virtual time here";
    in_section("stop", "rounds", world_->has_rounds(), kNoRounds);
    in_section("evaluate", "every_rounds", world_->has_rounds(), kNoRounds);
    in_section("stop", "time", !is_still, kStill);
    in_section("evaluate", "every", !is_still, kStill);
    for (const char* key : {"uplink", "downlink", "step_time", "speed"})
      in_section("server", key, world_->has_server(), strategy + " has no server");
    in_section("server", "edge", world_->has_tiers(), strategy + " has no edge servers");
    in_section("network", "backhaul", world_->has_tiers(), strategy + " has no edge servers");
    in_section("network", "radio", !world_->has_only_clients(),
               "the links to a server have network.bandwidth");
    if (plan_->resolved.find("faults") != nullptr)
      in_section("faults", "scale", world_->fault.kind != Fault::Kind::kFlipLabels,
                 "flip-labels has no scale");
    find_in_contacts(strategy);
    find_in_strategy(strategy);
    find_in_training(strategy);
  }

 private:
  /// Returns whether it is idle.
  bool note(const std::string& path, const Location& where, bool acts, const std::string& reason) {
    std::optional<std::string>& refusal = plan_->conditional_keys[path];
    if (!acts) refusal = where.say(text("{} has no effect, since {}; leave it out", path, reason));
    return !acts;
  }

  void in_map(Node& map, const std::string& key, bool acts, const std::string& reason) {
    const Node* given = map.find(key);
    if (given != nullptr && note(text("{}.{}", map.key, key), given->where, acts, reason))
      map.erase(key);
  }

  void in_section(const char* section, const char* key, bool acts, const std::string& reason) {
    Node& map = *plan_->resolved.find(section);
    if (!Settings(map, section_schema(section), section).is_default(key))
      in_map(map, key, acts, reason);
  }

  void find_in_contacts(const std::string& strategy) {
    Node& contacts = *plan_->resolved.find("contacts");
    const bool are_used = !world_->has_only_clients();
    if (world_->duration_knowledge.kind != DurationKnowledge().kind) {
      in_map(contacts, "duration_known", are_used && world_->has_timed_contacts,
             "no device plans for the end of a contact here");
    }
    if (world_->meeting_rules.hold_whole_contact)
      in_map(contacts, "hold", are_used && world_->has_timed_contacts,
             "no device meets another for a time here");
    if (world_->meeting_rules.when_busy != MeetingRules().when_busy)
      in_map(contacts, "when_busy", are_used && world_->pace == Pace::kContacts,
             "no contact finds a device busy here");
    if (!world_->has_links || contacts.find("kind")->is("star")) return;
    if (note("contacts", contacts.where, are_used,
             text("the clients of {} talk only to their server", strategy))) {
      Node star = Node::map(contacts.where);
      star.set("kind", Node::string("star"));
      plan_->resolved.set("contacts", std::move(star));
    }
  }

  /// Empty if a codec in this direction acts for some device.
  std::string why_idle(const std::string& direction) const {
    std::string reason;
    for (DeviceId id = 0; id < world_->devices->count(); ++id) {
      const Chosen<Strategy>& own = world_->devices->strategy(id);
      if (!own.settings.has(direction)) continue;
      reason = own.maker->idle_codec ? own.maker->idle_codec(own.settings, direction) : "";
      if (reason.empty()) break;
    }
    return reason;
  }

  void find_in_strategy(const std::string& strategy) {
    Node* common = plan_->resolved.find("strategy");
    if (common == nullptr) return;
    for (const char* key : {"uplink", "downlink"}) {
      const std::string reason = world_->has_senders() ? why_idle(key) : "sends nothing";
      in_map(*common, key, reason.empty(), text("{} {}", strategy, reason));
    }
    // The groups of a federation take their server's keys from it.
    const bool acts = world_->devices_by_strategy.contains(common->find("name")->text) ||
                      (world_->has_server() && common->find("name")->is("fedavg"));
    if (note("strategy", common->where, acts, "every group of devices has its own"))
      plan_->resolved.erase("strategy");
  }

  /// A key of `train` acts if any device that has it reads it.
  void in_train(const std::string& key, const auto& is_given, const auto& reads,
                const std::string& reason) {
    bool is_anywhere = false;
    bool acts = false;
    for (DeviceId id = 0; id < world_->devices->count() && !acts; ++id) {
      if (!is_given(world_->devices->train(id))) continue;
      is_anywhere = true;
      acts = reads(id);
    }
    const Node& train = *plan_->resolved.find("train");
    const Node* given = train.find(key);
    if (is_anywhere &&
        note("train." + key, (given != nullptr ? *given : train).where, acts, reason))
      erase_from_train(plan_->resolved, key);
  }

  void find_in_training(const std::string& strategy) {
    const auto uses_epochs = [this](DeviceId id) {
      const Strategy& own = *world_->devices->strategy(id).maker;
      return own.uses_epochs ||
             (own.has(&ContactStrategy::trains_alone) && world_->pace == Pace::kRounds);
    };
    const std::string own_steps = strategy + " has its own number of steps";
    in_train(
        "epochs", [](const TrainSettings& train) { return train.epochs > 1; }, uses_epochs,
        own_steps);
    in_train(
        "steps", [](const TrainSettings& train) { return train.steps.has_value(); }, uses_epochs,
        own_steps);
    in_train(
        "momentum", [](const TrainSettings& train) { return train.has_momentum_key; },
        [this](DeviceId id) {
          return world_->devices->train(id).rule.kind == UpdateRule::Kind::kSgd;
        },
        "it is for the optimizer sgd");
    in_train(
        "keep_optimizer", [](const TrainSettings& train) { return train.keeps_optimizer; },
        [this](DeviceId id) { return world_->devices->strategy(id).maker->may_keep_optimizer; },
        strategy + " decides by itself how long an optimizer lasts");
    find_in_eager_training(strategy);
  }

  void find_in_eager_training(const std::string& strategy) {
    const auto is_compiled = [this](DeviceId id) {
      return !world_->devices->strategy(id).maker->is_eager;
    };
    if (std::ranges::all_of(world_->federation.clients, is_compiled)) return;
    using Given = bool (*)(const TrainSettings&);
    const std::vector<std::pair<const char*, Given>> keys{
        {"optimizer",
         [](const TrainSettings& train) {
           return train.rule.kind != UpdateRule::Kind::kSgd || train.rule.nesterov;
         }},
        {"momentum", [](const TrainSettings& train) { return train.has_momentum_key; }},
        {"l2", [](const TrainSettings& train) { return train.l2 != 0; }},
        {"clip_norm", [](const TrainSettings& train) { return train.rule.clip_norm != 0; }},
        {"label_smoothing", [](const TrainSettings& train) { return train.label_smoothing != 0; }},
        {"class_weights",
         [](const TrainSettings& train) {
           return train.balances_classes || !train.class_weights.empty();
         }},
        {"loss", [](const TrainSettings& train) { return train.loss != nullptr; }}};
    for (const auto& [key, is_given] : keys)
      in_train(key, is_given, is_compiled,
               text("the fit of {} has its own loss and optimizer", strategy));
  }

  Plan* plan_;
  const WorldPlan* world_;
};

}  // namespace

void set_aside_keys_of_other_strategies(Node& strategy, const Names& strategies, Plan& plan) {
  const Node* name = strategy.find("name");
  const Description* own = name != nullptr ? strategies.find(name->text) : nullptr;
  if (own == nullptr) return;
  const Schema parameters = Schema{{.name = "name"}} + strategies.parameters_of(*own);
  for (const Node& item : std::vector(strategy.items)) {
    const auto has_it = [&](const Schema& schema) {
      return std::ranges::count(schema, item.key, &Parameter::name) > 0;
    };
    std::optional<std::string>& refusal = plan.conditional_keys["strategy." + item.key];
    if (has_it(parameters) ||
        std::ranges::none_of(strategies.descriptions(), has_it, &Description::parameters))
      continue;
    refusal = item.where.say(text(
        "strategy has no key {}, since {} does not read it; 'starling describe {}' lists its keys",
        quote(item.key), own->name, slug(own->name)));
    strategy.erase(item.key);
  }
}

void set_aside_idle_keys(Plan& plan) { IdleKeyFinder(plan).find(); }

void SharedKeys::add(const Plan& plan) {
  for (const auto& [key, refusal] : plan.conditional_keys) {
    refusals_.try_emplace(key, refusal);
    if (!refusal) refusals_[key].reset();
  }
}

void SharedKeys::require_each_to_act() const {
  for (const auto& [key, refusal] : refusals_) {
    if (refusal) throw InputError(*refusal);
  }
}

}  // namespace starling

#include "devices/federation/round_parameters.h"
#include "devices/privacy/protection_choice.h"
#include "experiments/config/checks/checks.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void check_needs(const Plan& plan, const Cohort& cohort) {
  const Strategy& strategy = *cohort.strategy->maker;
  const Settings& settings = cohort.strategy->settings;
  const auto refuse = [&](bool condition, const std::string& reason) {
    if (condition)
      throw InputError(settings.resolved().where, cohort.strategy->name() + " " + reason);
  };
  const int largest = plan.problem.architecture.largest_size();
  refuse(strategy.sends_sub_models() && largest == 1,
         "needs a model with several sizes, such as 2nn, cnn, or layers with 'sizes'");
  refuse(strategy.sends_sub_models() && plan.resolved.find("model")->find("freeze") != nullptr,
         "sends sub-models, whose units a frozen tensor cannot follow; leave out model.freeze");
  const Dataset& data = *plan.problem.data;
  refuse(strategy.needs_logits && data.task != TaskKind::kClassification,
         text("needs a logit for each class, which task: {} does not have", name_of(data.task)));
  refuse(strategy.needs_public_examples && !data.sets.contains(kPublicSet),
         "needs examples that all may use; give data.public, such as 0.1");
  refuse((strategy.sends_sub_models() || strategy.as<DelegatingStrategy>() != nullptr) &&
             plan.problem.architecture.last_size() > largest,
         "has others run the sizes of one model, so no group can have a model of its own");
  refuse(strategy.needs_labels && !has_class_labels(*plan.problem.data),
         text("chooses peers by the labels that they hold, and task: {} has none",
              name_of(plan.problem.data->task)));
  refuse(strategy.needs_sgd && !cohort.only_sgd, "is defined only for train.optimizer: sgd");
  refuse(
      cohort.scales_loss && plan.compute.number_bits() < 32,
      "has an optimizer with float32 master weights, so runtime.dtype must be float32 or float64");
  const bool needs_steady_links = strategy.has(&GraphStrategy::needs_steady_links);
  refuse(needs_steady_links && (plan.world.network.loss > 0 || plan.world.availability.open),
         "is wrong if a message does not arrive, so it needs network.loss: 0 and no availability");
  refuse(needs_steady_links && plan.world.has_batteries(),
         "is wrong if a message does not arrive, so no battery may run out");
  const bool needs_largest = strategy.make_server && strategy.sends_sub_models() &&
                             !strategy.has(&SynchronousStrategy::trains_leading_units);
  const int wanted = needs_largest ? largest : *cohort.sizes.rbegin();
  refuse(plan.problem.stored && plan.problem.stored->size < wanted && wanted <= largest,
         text("needs weights of size {}, but model.init has a smaller size", wanted));

  const std::optional<Compression>& uplink = cohort.choices->uplink;
  const std::optional<Compression>& downlink = cohort.choices->downlink;
  const auto feeds_back = [](const std::optional<Compression>& codec) {
    return codec && codec->error_feedback;
  };
  refuse(strategy.sends_sub_models() && (feeds_back(uplink) || feeds_back(downlink)),
         "sends other units each time, so error_feedback has nothing to add to");
  refuse(!strategy.is_like_fedavg() && feeds_back(downlink),
         "does not send all its clients one model, so error_feedback has nothing to add to");
  refuse(strategy.has(&SynchronousStrategy::has_several_models) && feeds_back(uplink),
         "has clients change models, so error_feedback could reach another one");
  refuse(!strategy.is_like_fedavg() && settings.is_on("partial_work"),
         "does work besides its steps, for which partial_work cannot plan");
  refuse(strategy.is_eager && settings.is_on("partial_work"),
         "runs a loop whose cost is known only afterwards, so partial_work cannot plan for it");
  refuse(strategy.has(&GraphStrategy::has_own_feedback) && feeds_back(uplink),
         "already sends later what its codec loses, so error_feedback would send it twice");
  refuse(strategy.has(&SynchronousStrategy::needs_mean) &&
             cohort.choices->aggregator.kind != AggregationRule::Kind::kMean,
         "converges only if its server keeps the exact mean of what clients send, so it takes no "
         "robust aggregator");
  refuse(feeds_back(downlink) && !strategy.make_server,
         "has no server, and a peer keeps no error for those who ask it; put error_feedback on the "
         "uplink");
  refuse(!cohort.choices->delivery.on_arrival.empty() && strategy.sends_models() && uplink &&
             uplink->base.is_sparse(),
         "sends models, in which a sparse codec leaves gaps that no stage can restore");
  refuse(downlink && !strategy.make_server && strategy.as<DelegatingStrategy>() == nullptr,
         "has no server and asks for no gradients, so it has no downlink; use uplink");
}

void check_selection(const Cohort& cohort) {
  const Settings& settings = cohort.strategy->settings;
  const SelectionRule& selection = cohort.choices->selection;
  const std::string& name = cohort.strategy->name();
  const std::optional<RoundParameters> rounds = rounds_of(*cohort.strategy);
  if (selection.is_poisson && rounds && rounds->over_selection > 0)
    settings.fail("over_selection",
                  "needs rounds of a fixed size, which poisson selection does not give");
  if (selection.make && cohort.strategy->maker->make_selector)
    settings.fail("selection",
                  text("cannot be set, since {} chooses clients in its own way", name));
  if (selection.is_poisson && !rounds)
    settings.fail("selection",
                  text("draws whole rounds, but {} replaces its clients one by one", name));
  if ((selection.sends_the_model || selection.wants_losses) &&
      !cohort.strategy->maker->is_like_fedavg())
    settings.fail("selection",
                  text("goes by the losses of one shared model, which {} does not send", name));
  if (selection.sends_the_model && cohort.strategy->maker->sends_sub_models())
    settings.fail("selection",
                  text("sends the whole model, which the clients of {} cannot run", name));
}

void check_private_parameters(const Plan& plan, const Cohort& cohort) {
  const Strategy& strategy = *cohort.strategy->maker;
  if (!strategy.private_parameters) return;
  const Settings& settings = cohort.strategy->settings;
  const Layout& layout = plan.problem.architecture.at(plan.world.devices->size(cohort.first));
  const auto refuse = [&](const std::string& reason) {
    throw InputError(settings.resolved().where, text("{} keeps some parameters private, but {}",
                                                     cohort.strategy->name(), reason));
  };
  const ParameterSet kept = private_parameters_of(plan, cohort.first);
  if (kept.empty()) return;
  if (kept.trained_outside(layout) == 0) refuse("this model has no others to send");
  if (strategy.sends_sub_models() || strategy.as<DelegatingStrategy>() != nullptr)
    refuse("sub-models and gradient requests need the whole model");
}

/// Nothing would read a part that its kind of strategy does not have.
void check_parts(const Chosen<Strategy>& chosen) {
  const Strategy& strategy = *chosen.maker;
  const bool wants_a_server = strategy.as<SynchronousStrategy>() != nullptr ||
                              strategy.as<AsynchronousStrategy>() != nullptr ||
                              strategy.as<ServerLoopStrategy>() != nullptr ||
                              strategy.make_selector || strategy.arrange_servers ||
                              strategy.takes_only_the_mean || strategy.is_personal;
  if (!strategy.make_device || (wants_a_server && !strategy.make_server)) {
    throw InputError(
        chosen.settings.resolved().where,
        text("{} {}", chosen.name(),
             strategy.make_device
                 ? "has the kind or the parts of a federated strategy, but no make_server"
                 : "has no make_device"));
  }
}

}  // namespace

void check_parameters(const Plan& plan, const Cohort& cohort) {
  const Strategy& strategy = *cohort.strategy->maker;
  const Settings& settings = cohort.strategy->settings;
  check_parts(*cohort.strategy);
  const int devices = strategy.make_server ? static_cast<int>(plan.world.federation.clients.size())
                                           : cohort.devices;
  if (strategy.as<SynchronousStrategy>() != nullptr) RoundParameters::check(settings, devices);
  if (strategy.as<AsynchronousStrategy>() != nullptr)
    AsynchronousParameters::check(settings, devices);
  check_needs(plan, cohort);
  check_training(plan, cohort);
  if (!strategy.check) return;
  const Node* init = plan.resolved.find("model")->find("init");
  try {
    strategy.check(
        settings,
        {devices, &plan.problem.architecture, plan.problem.data->task == TaskKind::kClassification,
         cohort.sizes, plan.world.pretraining || !(init->is("torch") || init->is("glorot"))});
  } catch (const std::invalid_argument& error) {
    throw InputError(settings.resolved().where, text("{} does not suit this model: {}",
                                                     cohort.strategy->name(), error.what()));
  }
}

void check_strategy(const Plan& plan, const Cohort& cohort) {
  const std::string& name = cohort.strategy->name();
  check_private_parameters(plan, cohort);
  check_selection(cohort);
  check_secure_aggregation(*cohort.strategy, *cohort.choices,
                           static_cast<int>(plan.world.federation.clients.size()));
  const auto* at_contacts = cohort.strategy->maker->as<ContactStrategy>();
  if (at_contacts == nullptr) return;
  if (!at_contacts->partner.empty() &&
      !plan.world.devices_by_strategy.contains(at_contacts->partner)) {
    throw InputError(
        place_of(plan, "devices"),
        text("{0} and {1} do nothing without each other; add a group with strategy: {1}", name,
             at_contacts->partner));
  }
  if (cohort.sizes.size() > 1 && at_contacts->needs_equal_sizes) {
    log_warning(cohort.strategy->settings.resolved().where.say(
        name + " devices decline peers whose size is not their own"));
  }
}

}  // namespace starling

#include "experiments/config/checks/checks.h"

#include "sim/io/strings.h"

namespace starling {
namespace {

[[noreturn]] void refuse_key(const Location& where, const std::string& key,
                             const std::string& cause) {
  throw InputError(where, text("train.{} {}", key, cause));
}

void check_task_loss(const Plan& plan, const TrainSettings& train) {
  const Dataset& data = *plan.problem.data;
  const auto refuse = [&](bool condition, const char* key, const std::string& cause) {
    if (condition) refuse_key(place_of(plan, "train", key), key, cause);
  };
  const bool is_weighted = train.balances_classes || !train.class_weights.empty();
  const bool has_classes = data.task != TaskKind::kRegression && data.task != TaskKind::kCustom;
  const std::string no_classes =
      text("is for classes, which task: {} does not have", name_of(data.task));
  refuse(train.label_smoothing > 0 && !has_classes, "label_smoothing", no_classes);
  refuse(is_weighted && !has_classes, "class_weights", no_classes);
  refuse(train.loss != nullptr && data.task == TaskKind::kCustom, "loss",
         "would have no effect, since under task: custom the module gives the loss");
  refuse(
      train.loss != nullptr && (is_weighted || train.label_smoothing > 0), "loss",
      "replaces the loss that label_smoothing and class_weights change; give those to it instead");
  refuse(is_weighted && data.task == TaskKind::kNextToken, "class_weights",
         "is for labels, and not for tokens; give train.loss instead");
  refuse(train.balances_classes && data.task != TaskKind::kClassification, "class_weights",
         "can be balanced only under task: classification; give a list");
  refuse(!train.class_weights.empty() && std::ssize(train.class_weights) != data.outputs(),
         "class_weights",
         text("has {} weights, but the data has {} classes", train.class_weights.size(),
              data.outputs()));
  const Privacy::Level level = plan.world.privacy.level;
  refuse(train.balances_classes && plan.accounting, "class_weights",
         "cannot be balanced under privacy, which hides how many examples a label has");
  refuse(is_weighted && data.task == TaskKind::kClassification && plan.accounting &&
             level == Privacy::Level::kExample,
         "class_weights",
         "would cancel out under privacy for each example, whose loss is its own mean");
  refuse(train.drops_last && plan.accounting && level == Privacy::Level::kExample, "drop_last",
         "has no effect under privacy for each example, whose batches are Poisson samples");
}

/// A tensor without a rate would silently never train.
void check_rates(const Plan& plan, const Cohort& cohort, const UpdateRule& rule) {
  if (rule.rate_shares.empty()) return;
  const Location where = place_of(plan, "train", "lr");
  const Strategy& strategy = *cohort.strategy->maker;
  if (strategy.needs_sgd || strategy.needs_one_rate || strategy.is_eager ||
      strategy.has(&DelegatingStrategy::gets_models_back))
    refuse_key(where, "lr",
               text("must be one number, since {} computes with it", cohort.strategy->name()));
  std::set<std::size_t> used;
  for (const int size : cohort.sizes) {
    const Layout& layout = plan.problem.architecture.at(size);
    for (const Block& block : layout.blocks) {
      if (block.offset >= layout.trainable) continue;
      const std::optional<std::size_t> rate = rule.rate_of(block.name);
      if (!rate)
        refuse_key(
            where, "lr",
            text("has no pattern for the tensor {}; add one such as '*'", quote(block.name)));
      used.insert(*rate);
    }
  }
  for (std::size_t place = 0; place < rule.rate_shares.size(); ++place) {
    if (!used.contains(place))
      refuse_key(where, "lr",
                 text("has the pattern {}, which sets the rate of no trained tensor",
                      quote(rule.rate_shares[place].pattern)));
  }
}

}  // namespace

void check_training(const Plan& plan, const Cohort& cohort) {
  const Strategy& strategy = *cohort.strategy->maker;
  for (const TrainSettings* train : cohort.trains) {
    check_task_loss(plan, *train);
    check_rates(plan, cohort, train->rule);
    if (train->balances_classes && strategy.as<ServerLoopStrategy>() != nullptr &&
        strategy.sends_only_tensors())
      refuse_key(place_of(plan, "train", "class_weights"), "class_weights",
                 text("cannot be balanced under {}, whose server computes the loss and has no "
                      "examples of its own; give a list",
                      cohort.strategy->name()));
    if (train->keeps_optimizer && strategy.needs_sgd)
      refuse_key(place_of(plan, "train", "keep_optimizer"), "keep_optimizer",
                 text("would break {}, whose formulas take each round to start afresh",
                      cohort.strategy->name()));
  }
  if (plan.world.pretraining) {
    const TrainSettings& train = plan.world.pretraining->train;
    if (train.balances_classes || train.keeps_optimizer || !train.rule.rate_shares.empty())
      throw InputError(
          place_of(plan, "model", "pretrain"),
          "model.pretrain takes no keep_optimizer, no balanced class_weights, and only one lr");
    check_task_loss(plan, train);
  }
  const std::vector<NamedInput>& columns = plan.problem.data->columns;
  const auto whole = std::ranges::count_if(columns, &NamedInput::is_whole);
  if (whole > 0 && whole < std::ssize(columns) &&
      (cohort.scales_loss || plan.compute.number_bits() < 32))
    throw InputError(
        place_of(plan, "data", "features"),
        "data.features has both whole numbers and fractions, which passes in 16 bits "
        "cannot keep apart; use runtime.dtype float32, and an optimizer of full precision");
}

}  // namespace starling

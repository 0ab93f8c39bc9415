#include "models/training/training.h"

#include <fnmatch.h>

#include <cmath>
#include "sim/io/strings.h"

namespace starling {

int UpdateRule::state_vectors() const {
  if (kind == Kind::kSgd) return momentum > 0 ? 1 : 0;
  return kind <= Kind::kRmsProp ? 2 : own_state_vectors;
}

double UpdateRule::moment_scale() const {
  // SGD's buffer is a decaying sum of gradients, where Adam's is already their mean.
  if (kind == Kind::kSgd) return momentum > 0 ? 1 - momentum : 0;
  if (kind == Kind::kAdadelta || kind == Kind::kRmsProp) return 0;
  return kind > Kind::kRmsProp ? own_moment_scale : 1;
}

std::optional<std::size_t> UpdateRule::rate_of(const std::string& tensor) const {
  std::optional<std::size_t> longest;
  for (std::size_t place = 0; place < rate_shares.size(); ++place) {
    const std::string& pattern = rate_shares[place].pattern;
    if (fnmatch(pattern.c_str(), tensor.c_str(), 0) == 0 &&
        (!longest || pattern.size() > rate_shares[*longest].pattern.size()))
      longest = place;
  }
  return longest;
}

UpdateRule UpdateRule::in_round(std::int64_t round) const {
  UpdateRule constant = *this;
  constant.lr = lr * schedule.at(round);
  constant.schedule = {};
  return constant;
}

double UpdateRule::effective_steps(std::int64_t steps) const {
  const auto count = static_cast<double>(steps);
  const double buffers =
      (count - (momentum * (1 - std::pow(momentum, count)) / (1 - momentum))) / (1 - momentum);
  return nesterov ? count + (momentum * buffers) : buffers;
}

OptimizerRegistry builtin_optimizers() {
  using enum Type;
  OptimizerRegistry registry("optimizer");
  registry.add(
      {.name = "sgd",
       .summary =
           "Stochastic gradient descent, with train.momentum if set. train.lr defaults to 0.01.",
       .parameters = {{"nesterov", kFlag, "false", "Nesterov's form of momentum."}}},
      [](const Settings& settings) {
        return UpdateRule{.lr = 0.01, .nesterov = settings.flag("nesterov")};
      });

  using enum UpdateRule::Precision;
  const Schema decay{{"weight_decay", kNumber, "0.01",
                      "Each step first multiplies the weights by 1 - lr x this."}};
  const Schema half{{"eps", kNumber, "1e-4",
                     "Added to the denominator. float16 would round the usual 1e-8 to 0.",
                     kPositive}};
  const Schema scaling{{"loss_scale", kNumber, "65536",
                        "At first. An overflow halves it and skips the step.", kPositive},
                       {"growth_interval", kInteger, "2000",
                        "This many steps without one double it.", from_to(1, 1e6)}};
  const char* adam = "Kingma and Ba, Adam: a method for stochastic optimization, ICLR 2015";
  const char* adamw = "Loshchilov and Hutter, Decoupled weight decay regularization, ICLR 2019";
  const char* mixed = "Micikevicius et al., Mixed precision training, ICLR 2018";
  const auto add_adam = [&](const char* name, const char* summary, const char* source,
                            UpdateRule::Precision precision, const Schema& more) {
    const Schema common{{"beta1", kNumber, "0.9", "Decay of the gradients' mean.", kBelowOne},
                        {"beta2", kNumber, "0.999", "Decay of their mean square.", kBelowOne},
                        {"eps", kNumber, "1e-8", "Added to the denominator.", kPositive}};
    registry.add(
        {name, std::string(summary) + " train.lr defaults to 0.001.", source, common + more},
        [=](const Settings& settings) {
          const auto number = [&](const char* key) {
            return settings.has(key) ? settings.number(key) : 0;
          };
          return UpdateRule{.kind = UpdateRule::Kind::kAdam,
                            .lr = 0.001,
                            .momentum = number("beta1"),
                            .square_decay = number("beta2"),
                            .epsilon = number("eps"),
                            .weight_decay = number("weight_decay"),
                            .precision = precision,
                            .first_scale = number("loss_scale"),
                            .growth_interval = number("growth_interval")};
        });
  };
  add_adam("adam", "Adam, as in PyTorch.", adam, kFull, {});
  add_adam("adamw", "Adam with decoupled weight decay, as in PyTorch.", adamw, kFull, decay);
  add_adam("adamfp16",
           "Adam on float16 weights and state, with float32 arithmetic. It stores the root of the "
           "mean square, which float16 can hold.",
           adam, kHalf, half);
  add_adam("adamwfp16", "adamfp16 with decoupled weight decay.", adamw, kHalf, half + decay);
  add_adam("ampadam",
           "Adam on full-precision weights, with float16 gradients under a dynamic loss scale.",
           mixed, kMixed, scaling);
  add_adam("ampadamw", "ampadam with decoupled weight decay.", mixed, kMixed, scaling + decay);

  registry.add({"adadelta",
                "Adadelta, as in PyTorch. train.lr defaults to 1.",
                "Zeiler, ADADELTA: an adaptive learning rate method, 2012",
                {{"rho", kNumber, "0.9", "Decay of both mean squares.", kBelowOne},
                 {"eps", kNumber, "1e-6", "Added under both roots.", kPositive}}},
               [](const Settings& settings) {
                 return UpdateRule{.kind = UpdateRule::Kind::kAdadelta,
                                   .lr = 1,
                                   .square_decay = settings.number("rho"),
                                   .epsilon = settings.number("eps")};
               });
  registry.add({"rmsprop",
                "RMSprop, as in PyTorch. train.lr defaults to 0.01.",
                "Tieleman and Hinton, Lecture 6.5 of Neural networks for machine learning, 2012",
                {{"alpha", kNumber, "0.99", "Decay of the gradients' mean square.", kBelowOne},
                 {"momentum", kNumber, "0", "Of the scaled gradients.", kBelowOne},
                 {"eps", kNumber, "1e-8", "Added to the denominator.", kPositive}}},
               [](const Settings& settings) {
                 return UpdateRule{.kind = UpdateRule::Kind::kRmsProp,
                                   .lr = 0.01,
                                   .momentum = settings.number("momentum"),
                                   .square_decay = settings.number("alpha"),
                                   .epsilon = settings.number("eps")};
               });
  return registry;
}

const Schema& train_schema() {
  using enum Type;
  static const Schema schema{
      {"optimizer", kStructure, "sgd", "A name, or a map of a name and its parameters."},
      {"lr", kStructure, kUnset,
       "The learning rate; each optimizer has its own default. Or give a map from patterns of "
       "tensors to rates, such as {'*': 0.01, 'fc.*': 0.1}, in which the longest match counts."},
      {"schedule", kStructure, "constant",
       "How the rate changes: a name, or a map of a name and its parameters."},
      {"momentum", kNumber, "0", "For sgd.", kBelowOne},
      {"l2", kNumber, "0", "The loss gains l2/2 times the sum of all squared parameters."},
      {"batch_size", kInteger, "32", "Examples in one gradient.", kCount, {"full"}},
      {"epochs", kInteger, "1", "Passes over its data that a federated client makes in a round.",
       from_to(1, 1e6)},
      {"steps", kInteger, kUnset, "Steps that it takes in a round, in place of epochs.", kCount},
      {"clip_norm", kNumber, kUnset, "Longer gradients are scaled down to this norm.", kPositive},
      {"drop_last", kFlag, kUnset,
       "Leave out the short last batch of each epoch, unless it is the device's only one."},
      {"keep_optimizer", kFlag, kUnset,
       "A federated client keeps its optimizer's state from round to round."},
      {"label_smoothing", kNumber, kUnset,
       "This share of each label is spread over all classes, in training.", kShare},
      {"class_weights", kStructure, kUnset,
       "A list with a weight for each class in the training loss, or 'balanced', by which each "
       "device weighs a class inversely to its own examples of it."},
      {"loss", kText, kUnset,
       "What devices train on in place of the task's loss. From Python, give a PyTorch loss, or a "
       "function of the output and the targets."}};
  return schema;
}

namespace {

/// `lr` becomes the largest of them.
void read_rates(const Settings& settings, UpdateRule& rule) {
  const Parameter rate{.type = Type::kNumber};
  const Node& given = settings.node("lr");
  if (!given.is_map()) {
    rule.lr = read_number(rate, given, settings.path("lr"));
    return;
  }
  rule.lr = 0;
  for (const Node& item : given.items) {
    rule.rate_shares.push_back({item.key, read_number(rate, item, settings.path("lr"))});
    rule.lr = std::max(rule.lr, rule.rate_shares.back().share);
  }
  if (rule.lr == 0) settings.fail("lr", "must give some pattern a rate above 0");
  for (UpdateRule::RateShare& each : rule.rate_shares) each.share /= rule.lr;
}

std::vector<double> read_class_weights(const Settings& settings) {
  std::vector<double> weights;
  if (!settings.has("class_weights") || settings.is("class_weights", "balanced")) return weights;
  for (const Node& item : settings.node("class_weights").items) {
    weights.push_back(read_number({.type = Type::kNumber, .range = kPositive}, item,
                                  settings.path("class_weights")));
  }
  if (weights.empty() || !settings.node("class_weights").is_list())
    settings.fail("class_weights", "must be balanced, or a list with a weight for each class");
  return weights;
}

}  // namespace

TrainSettings read_train(Settings& settings, const OptimizerRegistry& optimizers,
                         const ScheduleRegistry& schedules, const LossRegistry& losses) {
  const auto optimizer = optimizers.choose(settings.node("optimizer"), settings.path("optimizer"));
  settings.resolve("optimizer", optimizer.settings.resolved());
  UpdateRule rule = (*optimizer.maker)(optimizer.settings);
  if (!settings.has("lr")) settings.resolve("lr", Node::scalar(text("{}", rule.lr)));
  read_rates(settings, rule);
  const auto schedule = schedules.choose(settings.node("schedule"), settings.path("schedule"));
  settings.resolve("schedule", schedule.settings.resolved());
  rule.schedule = (*schedule.maker)(schedule.settings);
  if (settings.has("clip_norm")) rule.clip_norm = settings.number("clip_norm");
  if (rule.kind == UpdateRule::Kind::kSgd) {
    rule.momentum = settings.number("momentum");
    if (rule.nesterov && rule.momentum == 0)
      settings.fail("momentum", "must be above 0 for nesterov");
  }
  if (settings.has("steps") && settings.count("epochs") > 1)
    settings.fail("steps", "and epochs both say how long a round's training is; give one");
  return {
      .rule = rule,
      .l2 = settings.number("l2"),
      .batch_size = settings.is("batch_size", "full") ? kFullBatch : settings.integer("batch_size"),
      .epochs = settings.count("epochs"),
      .steps = settings.has("steps") ? std::optional(settings.integer("steps")) : std::nullopt,
      .has_momentum_key = settings.number("momentum") > 0,
      .drops_last = settings.is_on("drop_last"),
      .keeps_optimizer = settings.is_on("keep_optimizer"),
      .label_smoothing = settings.has("label_smoothing") ? settings.number("label_smoothing") : 0,
      .class_weights = read_class_weights(settings),
      .balances_classes = settings.is("class_weights", "balanced"),
      .loss = settings.has("loss")
                  ? losses.choose(settings.node("loss"), settings.path("loss")).maker
                  : nullptr};
}

}  // namespace starling

#include "models/training.h"

#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {

int UpdateRule::state_vectors() const {
  if (kind == Kind::kSgd) return momentum > 0 ? 1 : 0;
  return 2;
}

double UpdateRule::moment_scale() const {
  // SGD's buffer is a decaying sum of gradients, where Adam's is already their mean.
  if (kind == Kind::kSgd) return momentum > 0 ? 1 - momentum : 0;
  return 1;
}

OptimizerRegistry builtin_optimizers() {
  using enum Type;
  OptimizerRegistry registry("optimizer");
  registry.add({.name = "sgd",
                .summary = "Stochastic gradient descent, with train.momentum if set. train.lr "
                           "defaults to 0.01."},
               [](const Settings&) { return UpdateRule{.lr = 0.01}; });
  registry.add(
      {.name = "adam",
       .summary = "Adam, as in PyTorch. train.lr defaults to 0.001.",
       .source = "Kingma and Ba, Adam: a method for stochastic optimization, ICLR 2015",
       .parameters = {{"beta1", kNumber, "0.9", "Decay of the gradients' mean.", kBelowOne},
                      {"beta2", kNumber, "0.999", "Decay of their mean square.", kBelowOne},
                      {"eps", kNumber, "1e-8", "Added to the denominator.", kPositive}}},
      [](const Settings& settings) {
        return UpdateRule{.kind = UpdateRule::Kind::kAdam,
                          .lr = 0.001,
                          .momentum = settings.number("beta1"),
                          .square_decay = settings.number("beta2"),
                          .epsilon = settings.number("eps")};
      });
  return registry;
}

const Schema& train_schema() {
  using enum Type;
  static const Schema schema{
      {"optimizer", kStructure, "sgd", "A name, or a map of a name and its parameters."},
      {"lr", kNumber, kUnset, "The learning rate; each optimizer has its own default."},
      {"momentum", kNumber, "0", "For sgd.", kBelowOne},
      {"l2", kNumber, "0", "The loss gains l2/2 times the sum of all squared parameters."},
      {"batch_size", kInteger, "32", "Examples in one gradient.", kCount, {"full"}},
      {"epochs",
       kInteger,
       "1",
       "Passes over its data that a federated client makes in a round.",
       {.min = 1, .max = 1e6}},
      {"clip_norm", kNumber, kUnset, "Longer gradients are scaled down to this norm.", kPositive}};
  return schema;
}

TrainSettings read_train(Settings& settings, const OptimizerRegistry& optimizers) {
  const auto optimizer = optimizers.choose(settings.node("optimizer"), settings.path("optimizer"));
  settings.resolve("optimizer", optimizer.settings.resolved());
  UpdateRule rule = (*optimizer.maker)(optimizer.settings);
  if (!settings.has("lr")) settings.resolve("lr", Node::scalar(text("{}", rule.lr)));
  rule.lr = settings.number("lr");
  if (settings.has("clip_norm")) rule.clip_norm = settings.number("clip_norm");
  if (rule.kind == UpdateRule::Kind::kSgd) {
    rule.momentum = settings.number("momentum");
  } else if (settings.number("momentum") > 0) {
    log_warning(settings.node("momentum")
                    .where.say(text("{} is for sgd, and has no effect on {}",
                                    settings.path("momentum"), optimizer.name())));
  }
  return {
      .rule = rule,
      .l2 = settings.number("l2"),
      .batch_size = settings.is("batch_size", "full") ? kFullBatch : settings.integer("batch_size"),
      .epochs = settings.count("epochs")};
}

}  // namespace starling

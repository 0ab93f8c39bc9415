#include "models/architecture.h"

namespace starling {
namespace {

Architecture logistic(const Settings& /*settings*/, Shape input, int classes) {
  return Architecture({LayoutBuilder(input).classifier(classes)});
}

Architecture two_hidden_layers(const Settings& /*settings*/, Shape input, int classes) {
  std::vector<Layout> sizes;
  for (int units = 20; units <= 200; units += 20) {
    sizes.push_back(
        LayoutBuilder(input).dense(units).relu().dense(units).relu().classifier(classes));
  }
  return Architecture(std::move(sizes));
}

}  // namespace

ModelRegistry builtin_models() {
  ModelRegistry registry(
      "model", "name",
      {{.name = "init",
        .type = Type::kChoice,
        .fallback = "torch",
        .help = "Initial weights: PyTorch's default, or Glorot uniform with zero biases.",
        .words = {"torch", "glorot"}}});
  registry.add({.name = "2nn",
                .summary = "Two hidden ReLU layers of 20 x size units, at sizes 1 to 10. At size "
                           "10 it has 199,210 parameters on 28x28 images.",
                .source = "McMahan et al., Communication-efficient learning of deep networks from "
                          "decentralized data, AISTATS 2017"},
               two_hidden_layers);
  registry.add({.name = "logistic",
                .summary = "One dense layer, at one size: 7,850 parameters on 28x28 images."},
               logistic);
  return registry;
}

}  // namespace starling

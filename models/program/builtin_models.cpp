#include <algorithm>
#include "models/program/layout_builder.h"
#include "models/spec/architecture.h"
#include "sim/io/strings.h"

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

Architecture four_convolutions(const Settings& /*settings*/, Shape input, int classes) {
  std::vector<Layout> sizes;
  for (const auto& [channels, units] : {std::pair{32, 256}, {48, 512}, {64, 512}}) {
    LayoutBuilder model(input);
    for (const int width : {32, channels}) {
      // Small images would vanish, so they are padded more and pooled less.
      const auto shorter_side = [&] { return std::min(model.shape().height, model.shape().width); };
      model.convolution(width, 3, 1).relu();
      model.convolution(width, 3, shorter_side() < 3 ? 1 : 0).relu();
      model.max_pool(shorter_side() < 2 ? 1 : 2);
    }
    sizes.push_back(model.dense(units).relu().classifier(classes));
  }
  return Architecture(std::move(sizes));
}

Architecture lenet(const Settings& /*settings*/, Shape input, int classes) {
  LayoutBuilder model(input);
  for (const int channels : {6, 16}) model.convolution(channels, 5, 0).relu().max_pool(2);
  return Architecture({model.dense(120).relu().dense(84).relu().classifier(classes)});
}

Architecture mcmahan_cnn(const Settings& /*settings*/, Shape input, int classes) {
  LayoutBuilder model(input);
  for (const int channels : {32, 64}) model.convolution(channels, 5, 2).relu().max_pool(2);
  return Architecture({model.dense(512).relu().classifier(classes)});
}

Architecture resnet18(const Settings& settings, Shape input, int classes) {
  LayoutBuilder model(input);
  const auto normed = [&](const std::string& convolution, const std::string& norm, int channels,
                          int kernel, int stride) {
    model.named(convolution)
        .convolution(channels, {kernel, kernel, stride, kernel / 2}, false)
        .named(norm);
    return settings.is("norm", "batch") ? &model.batch_norm()
                                        : &model.group_norm(settings.count("groups"));
  };
  if (settings.is("stem", "imagenet")) {
    normed("conv1", "bn1", 64, 7, 2)->relu().max_pool({3, 3, 2, 1});
  } else {
    normed("conv1", "bn1", 64, 3, 1)->relu();
  }
  for (int stage = 1, channels = 64; stage <= 4; ++stage, channels *= 2) {
    for (const int block : {0, 1}) {
      const std::string name = text("layer{}.{}.", stage, block);
      const int stride = stage > 1 && block == 0 ? 2 : 1;
      model.fork();
      normed(name + "conv1", name + "bn1", channels, 3, stride)->relu();
      normed(name + "conv2", name + "bn2", channels, 3, 1)->switch_path();
      if (stride == 2) normed(name + "downsample.0", name + "downsample.1", channels, 1, 2);
      model.join().relu();
    }
  }
  return Architecture({model.average_pool().named("fc").classifier(classes)});
}

Architecture deep_conv_lstm(const Settings& settings, Shape input, int classes) {
  LayoutBuilder model(input);
  for (int layer = 1; layer <= 4; ++layer)
    model.named(text("conv{}", layer)).convolution(64, {5, 1}).relu();
  for (const int level : {0, 1})
    model.dropout(settings.number("dropout")).named("lstm").lstm(128, level);
  return Architecture(
      {model.last_step().dropout(settings.number("dropout")).named("fc").classifier(classes)});
}

Architecture character_lstm(const Settings& settings, const Dataset& data) {
  if (data.task != TaskKind::kNextToken)
    throw std::invalid_argument("char-lstm needs task: next-token");
  LayoutBuilder model(data.shape);
  model.named("embedding").embedding(data.vocabulary, settings.count("embedding"));
  for (int level = 0; level < settings.count("layers"); ++level)
    model.named("lstm").lstm(settings.count("units"), level);
  return Architecture({model.named("fc").next_token(data.vocabulary)});
}

}  // namespace

bool starts_from_a_file(const Settings& model) {
  return !model.is("init", "torch") && !model.is("init", "glorot") && !model.is("init", "saved");
}

ModelRegistry builtin_models() {
  using enum Type;
  ModelRegistry registry(
      "model", "name",
      {{"init", kPath, "torch",
        "Initial weights: PyTorch's default, Glorot uniform with zero biases, a module's own for "
        "every seed, or a safetensors file.",
        kNoRange, one_of("torch", "glorot", "saved")},
       {"pretrain", kStructure, kUnset,
        "Trains the initial weights first: {examples: 3600, epochs: 50, lr: "
        "0.01, batch_size: 50}."},
       {"freeze", kStructure, kUnset,
        "Patterns of tensor names, such as [encoder.*], that neither train nor travel."}});
  registry.add({.name = "2nn",
                .summary = "Two hidden ReLU layers of 20 x size units, at sizes 1 to 10. At size "
                           "10 it has 199,210 parameters on 28x28 images.",
                .source = "McMahan et al., Communication-efficient learning of deep networks from "
                          "decentralized data, AISTATS 2017"},
               two_hidden_layers);
  registry.add({.name = "logistic",
                .summary = "One dense layer, at one size: 7,850 parameters on 28x28 images."},
               logistic);
  registry.add({.name = "cnn",
                .summary = "Four 3x3 convolutions, with 2x2 pooling after each pair, and a hidden "
                           "dense layer. Sizes 1 to 3 have channels 32-32-32-32, 32-32-48-48 and "
                           "32-32-64-64, and 256, 512 and 512 units. It takes any image shape."},
               four_convolutions);
  registry.add(
      {.name = "lenet",
       .summary = "5x5 convolutions of 6 and 16 channels, each with ReLU and 2x2 pooling, then "
                  "dense layers of 120 and 84 units: 44,426 parameters on 28x28 images.",
       .source = "LeCun et al., Gradient-based learning applied to document recognition, 1998"},
      lenet);
  registry.add({.name = "mcmahan-cnn",
                .summary = "Padded 5x5 convolutions of 32 and 64 channels, each with ReLU and 2x2 "
                           "pooling, then 512 dense units: 1,663,370 parameters on 28x28 images.",
                .source = registry.find("2nn")->source},
               mcmahan_cnn);
  registry.add(
      {.name = "resnet18",
       .summary = "ResNet-18, with torchvision's tensor names.",
       .source = "He, Zhang, Ren and Sun, Deep residual learning for image recognition, CVPR 2016",
       .parameters =
           {{"norm", kChoice, "batch", "BatchNorm or GroupNorm.", {}, {"batch", "group"}},
            {"groups", kInteger, "2", "For GroupNorm.", {.min = 1, .max = 64}},
            {"stem", kChoice, "small",
             "One 3x3 convolution, as is usual for CIFAR, or a strided 7x7 one and pooling.",
             kNoRange, one_of("small", "imagenet")}}},
      resnet18);
  registry.add(
      {.name = "deepconvlstm",
       .summary = "For windows of sensor readings: four convolutions of 64 channels over 5 time "
                  "steps, two LSTM layers of 128 units, and a classifier on the last step.",
       .source = "Ordonez and Roggen, Deep convolutional and LSTM recurrent neural networks for "
                 "multimodal wearable activity recognition, Sensors 2016",
       .parameters = {{"dropout", kNumber, "0.5",
                       "On the inputs of the LSTM layers and the classifier.", kBelowOne}}},
      deep_conv_lstm);
  registry.add(
      {.name = "char-lstm",
       .summary = "For task: next-token. An embedding, LSTM layers, and a logit for each token at "
                  "every step.",
       .source = registry.find("2nn")->source,
       .parameters =
           {{"embedding", kInteger, "8", "Numbers for each token.", {.min = 1, .max = 10'000}},
            {"units", kInteger, "256", "Of each LSTM layer.", {.min = 1, .max = 10'000}},
            {"layers", kInteger, "2", "LSTM layers.", {.min = 1, .max = 100}}}},
      ModelMaker::of_data(character_lstm));
  add_layer_stack(registry);
  return registry;
}

}  // namespace starling

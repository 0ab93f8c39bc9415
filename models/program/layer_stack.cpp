#include "models/program/layout_builder.h"
#include "models/spec/architecture.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// One entry of `layers`: a bare word, or a map whose first key says what it is.
struct StackEntry {
  std::string kind;
  Settings settings;
};

StackEntry read_stack_entry(const Node& given, const std::string& path) {
  using enum Type;
  const auto whole = [](const char* name, const char* fallback, double least = 1) {
    return Parameter{
        name, kInteger, fallback, "Give a whole number.", {.min = least, .max = 100'000}};
  };
  const std::map<std::string, Schema> schemas{
      {"dense", {whole("dense", kRequired)}},
      {"conv",
       {whole("conv", kRequired), whole("kernel", "3"), whole("stride", "1"),
        whole("padding", "0", 0)}},
      {"max_pool", {whole("max_pool", "2"), whole("stride", kUnset)}},
      {"dropout", {{"dropout", kNumber, "0.5", "", kBelowOne}}},
      {"group_norm", {whole("group_norm", "2")}},
      {"batch_norm", {}},
      {"relu", {}},
      {"tanh", {}},
      {"average_pool", {}},
      {"flatten", {}}};
  std::vector<std::string> kinds;
  for (const auto& [kind, schema] : schemas) {
    if (given.is(kind)) return {kind, Settings({.where = given.where}, schema, path)};
    if (given.find(kind) != nullptr) return {kind, Settings(given, schema, path)};
    kinds.push_back(kind);
  }
  const std::string word =
      given.is_map() && !given.items.empty() ? given.items.front().key : given.text;
  throw InputError(given.where,
                   text("{}: there is no layer {}; {}", path, quote(word), suggest(word, kinds)));
}

void add_stack_entry(LayoutBuilder& model, const StackEntry& entry, int size, int sizes) {
  const Settings& given = entry.settings;
  const auto width = [&] { return ((given.count(entry.kind) * size) + sizes - 1) / sizes; };
  if (entry.kind == "dense") model.dense(width());
  if (entry.kind == "conv")
    model.convolution(width(), {given.count("kernel"), given.count("kernel"), given.count("stride"),
                                given.count("padding")});
  if (entry.kind == "max_pool") {
    const int side = given.count("max_pool");
    model.max_pool({side, side, given.has("stride") ? given.count("stride") : side});
  }
  if (entry.kind == "dropout") model.dropout(given.number("dropout"));
  if (entry.kind == "group_norm") model.group_norm(given.count("group_norm"));
  if (entry.kind == "batch_norm") model.batch_norm();
  if (entry.kind == "relu") model.relu();
  if (entry.kind == "tanh") model.tanh();
  if (entry.kind == "average_pool") model.average_pool();
  if (entry.kind == "flatten") model.flatten();
}

Architecture layer_stack(const Settings& settings, Shape input, int classes) {
  constexpr std::size_t kMostLayers = 100;
  const Node& layers = settings.node("layers");
  if (!layers.is_list() || layers.items.size() > kMostLayers) {
    settings.fail("layers", text("must be a list of up to {} layers, such as [{{dense: 64}}, relu]",
                                 kMostLayers));
  }
  std::vector<StackEntry> entries;
  for (const Node& layer : layers.items)
    entries.push_back(
        read_stack_entry(layer, text("{}.{}", settings.path("layers"), entries.size())));
  if (!entries.empty() && entries.back().kind == "dense") {
    if (entries.back().settings.count("dense") != classes) {
      entries.back().settings.fail(
          "dense",
          text("ends the model, so it must have {} units, one a class; or follow it with relu",
               classes));
    }
    entries.pop_back();
  }
  std::vector<Layout> sizes;
  for (int size = 1; size <= settings.count("sizes"); ++size) {
    LayoutBuilder model(input);
    for (const StackEntry& entry : entries) {
      try {
        add_stack_entry(model, entry, size, settings.count("sizes"));
      } catch (const std::invalid_argument& error) {
        throw InputError(
            entry.settings.resolved().where,
            text("the layer {} does not fit at size {}: {}", entry.kind, size, error.what()));
      }
    }
    sizes.push_back(model.classifier(classes));
  }
  return Architecture(std::move(sizes));
}

}  // namespace

void add_layer_stack(ModelRegistry& registry) {
  registry.add(
      {.name = "layers",
       .summary = "Your own stack of layers. A dense layer of one unit a class is added at the "
                  "end, unless the list ends with it.",
       .parameters =
           {{"layers", Type::kStructure, kRequired,
             "A list from {dense: UNITS}, {conv: CHANNELS, kernel: 3, stride: 1, "
             "padding: 0}, {max_pool: 2, stride: 2}, average_pool, flatten, relu, tanh, {dropout: "
             "0.5}, batch_norm and {group_norm: GROUPS}."},
            {"sizes", Type::kInteger, "1",
             "Width levels. Size s has s/sizes of each hidden layer, rounded up.",
             from_to(1, 100)}}},
      layer_stack);
}

}  // namespace starling

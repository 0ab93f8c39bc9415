#include "models/program/layer_graph.h"

#include <utility>

namespace starling {
namespace {

Sizes image_sizes(const Shape& shape) { return {shape.channels, shape.height, shape.width}; }

class LayerGraph {
 public:
  LayerGraph(const Layout& layout, const Sizes& input) : layout_(&layout) {
    // So a block's place is also its value.
    for (const Block& block : layout.blocks) program_.tensors[program_.add_value()] = block.name;
    current_ = program_.add_value(input);
    program_.inputs = {current_};
  }

  void add(const Layer& layer) {
    using enum Layer::Kind;
    name_ = name_of(layer);
    switch (layer.kind) {
      case kDense:
        reshape({layer.input.numbers()});
        weighted("linear", layer, {}, {layer.output.channels});
        break;
      case kConvolution:
        reshape(image_sizes(layer.input));
        weighted("conv2d", layer, sliding(layer.window), image_sizes(layer.output));
        break;
      case kRelu:
      case kTanh:
        call(layer.kind == kRelu ? "relu" : "tanh", {{"self", current()}}, shape());
        break;
      case kMaxPool:
        max_pool(layer);
        break;
      case kAveragePool:
        reshape(image_sizes(layer.input));
        call("mean", {{"self", current()}, {"dim", Operand::wholes({2, 3})}},
             Sizes{layer.output.channels})
            .overload = "dim";
        break;
      case kFlatten:
        break;  // A layer that needs rows asks for them itself.
      case kDropout:
        dropout(layer.rate);
        break;
      case kBatchNorm:
      case kGroupNorm:
        norm(layer);
        break;
      case kLstm:
        lstm(layer);
        break;
      case kLastStep:
        call("select",
             {{"self", current()}, {"dim", Operand::whole(2)}, {"index", Operand::whole(-1)}},
             Sizes{layer.output.channels, 1})
            .overload = "int";
        reshape({layer.output.channels});
        break;
      case kFork:
        set_aside_ = current_;
        break;
      case kSwitch:
        std::swap(set_aside_, current_);
        break;
      case kJoin:
        call("add", {{"self", current()}, {"other", Operand::value(set_aside_)}}, shape())
            .overload = "Tensor";
        break;
      case kEmbedding:
        call("embedding", {{"weight", Operand::value(layer.block)}, {"indices", current()}},
             Sizes{layer.output.height, layer.output.channels});
        from_steps(layer.output);
        break;
      case kDenseEachStep:
        to_steps(layer.input);
        weighted("linear", layer, {}, {layer.output.height, layer.output.channels});
        break;
    }
  }

  Program finish() {
    program_.outputs = {current_};
    return std::move(program_);
  }

 private:
  using Arguments = decltype(GraphNode::arguments);

  /// As in the same torch.nn model. Where layers have names, those without tensors have none.
  std::string name_of(const Layer& layer) const {
    using enum Layer::Kind;
    if (std::isdigit(layout_->blocks.front().name.front()) != 0)
      return std::to_string(&layer - layout_->layers.data());
    static const std::set with_tensors{kDense, kConvolution, kBatchNorm,    kGroupNorm,
                                       kLstm,  kEmbedding,   kDenseEachStep};
    const std::string& tensor = layout_->blocks[layer.block].name;
    return with_tensors.contains(layer.kind) ? tensor.substr(0, tensor.rfind('.')) : "";
  }

  Operand current() const { return Operand::value(current_); }
  Sizes shape() const { return *program_.example_shapes[current_]; }

  GraphNode& call(const std::string& op, Arguments arguments, std::optional<Sizes> result) {
    current_ = program_.add_value(std::move(result));
    return program_.nodes.emplace_back(GraphNode{.op = "aten::" + op,
                                                 .arguments = std::move(arguments),
                                                 .results = {current()},
                                                 .module = name_});
  }

  void reshape(const Sizes& wanted) {
    if (shape() == wanted) return;
    Sizes sizes = wanted;
    sizes.insert(sizes.begin(), -1);
    call("reshape", {{"self", current()}, {"shape", Operand::wholes(sizes)}}, wanted);
  }

  void swap_first_axes() {
    Sizes swapped = shape();
    std::swap(swapped[0], swapped[1]);
    call("transpose",
         {{"self", current()}, {"dim0", Operand::whole(1)}, {"dim1", Operand::whole(2)}}, swapped)
        .overload = "int";
  }

  // Between layers a sequence is an image whose height is time. ATen wants time first.
  void to_steps(const Shape& image) {
    reshape(image_sizes(image));
    swap_first_axes();
    reshape({image.height, std::int64_t{image.channels} * image.width});
  }
  void from_steps(const Shape& image) {
    swap_first_axes();
    reshape(image_sizes(image));
  }

  static Arguments sliding(const Window& window) {
    return {{"stride", Operand::wholes({window.stride, window.stride})},
            {"padding", Operand::wholes({window.padding, window.padding})}};
  }

  void weighted(const std::string& op, const Layer& layer, Arguments arguments,
                const Sizes& result) {
    arguments.insert({{"input", current()}, {"weight", Operand::value(layer.block)}});
    if (layer.has_bias) arguments["bias"] = Operand::value(layer.block + 1);
    call(op, std::move(arguments), result).flops =
        2 * layout_->blocks[layer.block].count() * layer.output.positions();
  }

  void max_pool(const Layer& layer) {
    reshape(image_sizes(layer.input));
    Arguments arguments = sliding(layer.window);
    arguments.insert({{"self", current()},
                      {"kernel_size", Operand::wholes({layer.window.height, layer.window.width})}});
    call("max_pool2d", std::move(arguments), image_sizes(layer.output));
  }

  void dropout(double rate) {
    if (rate == 0) return;
    call("dropout",
         {{"input", current()}, {"p", Operand::real(rate)}, {"train", Operand::flag(true)}},
         shape())
        .stream = ++streams_;
  }

  void norm(const Layer& layer) {
    Arguments arguments{{"input", current()},
                        {"weight", Operand::value(layer.block)},
                        {"bias", Operand::value(layer.block + 1)},
                        {"eps", Operand::real(1e-5)},
                        {"cudnn_enabled", Operand::flag(true)}};
    if (layer.kind == Layer::Kind::kGroupNorm) {
      arguments["num_groups"] = Operand::whole(layer.groups);
      call("group_norm", std::move(arguments), shape());
      return;
    }
    arguments.insert({{"running_mean", Operand::value(layer.statistics)},
                      {"running_var", Operand::value(layer.statistics + 1)},
                      {"training", Operand::flag(true)},
                      {"momentum", Operand::real(0.1)}});
    call("batch_norm", std::move(arguments), shape());
  }

  void lstm(const Layer& layer) {
    to_steps(layer.input);
    const Operand steps = current();
    call("sym_size", {{"self", steps}, {"dim", Operand::whole(0)}}, std::nullopt).overload = "int";
    Operand sizes = Operand::wholes({1, 0, layer.output.channels});
    sizes.items[1] = current();
    call("zeros", {{"size", sizes}, {"device", {Operand::Kind::kDevice}}}, std::nullopt);
    Operand parameters{Operand::Kind::kList};
    for (int i = 0; i < 4; ++i) parameters.items.push_back(Operand::value(layer.block + i));
    GraphNode& node = call("lstm",
                           {{"input", steps},
                            {"hx", {.kind = Operand::Kind::kList, .items = {current(), current()}}},
                            {"params", parameters},
                            {"has_biases", Operand::flag(true)},
                            {"num_layers", Operand::whole(1)},
                            {"dropout", Operand::real(0)},
                            {"train", Operand::flag(true)},
                            {"bidirectional", Operand::flag(false)},
                            {"batch_first", Operand::flag(true)}},
                           Sizes{layer.output.height, layer.output.channels});
    node.overload = "input";
    node.flops = std::int64_t{2} * layer.output.height *
                 (layout_->blocks[layer.block].count() + layout_->blocks[layer.block + 1].count());
    from_steps(layer.output);
  }

  const Layout* layout_;
  Program program_;
  std::string name_;
  int current_ = 0;
  int set_aside_ = 0;
  int streams_ = 0;
};

}  // namespace

ModelGraph graph_of_layers(const Layout& layout) {
  constexpr int kInt64 = 5;
  GraphInput input{image_sizes(layout.input)};
  if (layout.layers.front().kind == Layer::Kind::kEmbedding)
    input = {{layout.input.numbers()}, kInt64};
  LayerGraph builder(layout, input.shape);
  for (const Layer& layer : layout.layers) builder.add(layer);
  ModelGraph graph{.training = builder.finish(), .inputs = {input}};
  graph.evaluation = in_evaluation_mode(graph.training);
  return graph;
}

}  // namespace starling

#include <ATen/ATen.h>
#include <numeric>

#include "models/backend/torch/import/module_probe.h"
#include "models/backend/torch/import/rewriting.h"
#include "models/backend/torch/import/trials.h"
#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/backend/torch/runtime/device_examples.h"
#include "models/backend/torch/runtime/flop_counter.h"
#include "models/backend/torch/runtime/process_settings.h"
#include "models/program/export_fitting.h"
#include "models/program/model_flops.h"
#include "models/program/named_inputs.h"
#include "models/scoring/scores.h"
#include "models/spec/model_graph.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::int64_t kFewExamples = 3;
constexpr std::int64_t kMoreExamples = 5;

bool agree(const at::Tensor& one, const at::Tensor& other) {
  return (one - other).abs().max().item<double>() <= 1e-4 * other.abs().max().item<double>();
}

class Trial {
 public:
  Trial(const Layout& layout, const Dataset& data)
      : data_(&data),
        layout_(&layout),
        graph_(layout.graph.get()),
        runner_(layout, at::TensorOptions(at::kFloat)),
        weights_(trial_weights(layout)),
        inputs_(trial_inputs(*layout.graph, data)) {}

  /// Fills in what each node of one program costs for one more example, and gives the numbers that
  /// they all make for it.
  std::int64_t measure(Program& measured, bool is_training) {
    const std::vector<GraphNode>& nodes =
        (is_training ? graph_->training : graph_->evaluation).nodes;
    std::vector<std::int64_t> flops(nodes.size());
    std::int64_t activations = 0;
    FlopCounter counter;
    for (const std::int64_t examples : {kFewExamples, kMoreExamples}) {
      const std::int64_t sign = examples == kFewExamples ? -1 : 1;
      PassOptions options{.is_training = is_training};
      options.observer = [&](const GraphNode& node, const torch::jit::Stack& results) {
        flops[&node - nodes.data()] += sign * counter.take();
        for (const c10::IValue& result : results) {
          if (result.isTensor() && result.toTensor().defined() && !is_a_view(node))
            activations += sign * result.toTensor().numel();
        }
      };
      if (is_training && examples == kMoreExamples)
        options.mask = at::arange(kMoreExamples).lt(kFewExamples).to(at::kFloat).unsqueeze(1);
      (is_training ? training_outputs_ : evaluated_).push_back(run(examples, options));
    }
    for (std::size_t i = 0; i < nodes.size(); ++i)
      measured.nodes[i].flops = flops[i] / (kMoreExamples - kFewExamples);
    return std::max<std::int64_t>(activations / (kMoreExamples - kFewExamples), 1);
  }

  /// A module in Python may take another branch in each pass, so its cost is a mean over many.
  void measure_python(Program& training) const {
    constexpr std::int64_t kMostPasses = 200;
    constexpr std::int64_t kFewestPasses = 4;
    constexpr double kMostFlops = 1e11;
    std::int64_t passes = 0;
    std::int64_t forward = 0;
    std::int64_t backward = 0;
    FlopCounter counter;
    while (passes < kFewestPasses ||
           (passes < kMostPasses && static_cast<double>(forward + backward) < kMostFlops)) {
      const std::vector<at::Tensor> inputs = examples_from(passes++);
      runner_.gradient(weights_, inputs, {.is_training = true, .keys = {passes}},
                       [&](const GraphRunner::Outputs& outputs) {
                         forward += counter.take();
                         return outputs.front().sum();
                       });
      backward += counter.take();
    }
    GraphNode& call = *std::ranges::find(training.nodes, "starling::eager", &GraphNode::op);
    call.flops = forward / (passes * kMoreExamples);
    call.flops_of_both_passes = (forward + backward) / (passes * kMoreExamples);
  }

  /// Whether more padding leaves a sequence's outputs as they are.
  bool ignores_padding() const {
    constexpr std::int64_t kMorePlaces = 3;
    const at::Tensor first = inputs_.front().narrow(0, 0, 1).view({1, 1, data_->shape.height, -1});
    const std::int64_t more = std::min(kMorePlaces, data_->shape.width - first.size(3));
    const at::Tensor shorter = first.narrow(3, 0, first.size(3) - (kMorePlaces - more));
    if (shorter.size(3) < 2) return false;
    const auto output = [&](const at::Tensor& input) {
      return runner_.outputs(weights_, {input}, {}).front()[0];
    };
    const at::Tensor plain = output(shorter);
    const at::Tensor padded = output(at::constant_pad_nd(shorter, {0, kMorePlaces}));
    if (plain.dim() < 3) return plain.sizes() == padded.sizes() && agree(padded, plain);
    return agree(padded.narrow(1, 0, plain.size(1)), plain);
  }

  /// It follows measure(), and fills in what `graph` says of examples that are mixed.
  void find_mixing(ModelGraph& graph) const {
    const auto begin_alike = [](const std::vector<at::Tensor>& outputs) {
      return agree(outputs[1].narrow(0, 0, outputs[0].size(0)), outputs[0]);
    };
    if (data_->task == TaskKind::kCustom || !begin_alike(evaluated_))
      graph.stages = stages_of(*layout_, weights_, inputs_);
    // It divides a row's gradient by how often the whole minibatch has that row.
    const auto counts_tokens = [](const GraphNode& node) {
      return node.argument("scale_grad_by_freq").integer != 0;
    };
    // What runs in Python draws by itself, and so cannot be compared from one length to the next.
    graph.mixes_examples = graph.stages || !graph.training.why_eager().empty() ||
                           !begin_alike(training_outputs_) ||
                           std::ranges::any_of(graph_->training.nodes, counts_tokens) ||
                           std::ranges::any_of(graph_->evaluation.nodes, always_draws);
    graph.draws_by_example = std::ranges::all_of(graph.training.nodes, [&](const GraphNode& node) {
      const int made = node.stream > 0 ? node.values_made().front() : -1;
      return made < 0 || graph.training.example_shapes[made] ||
             graph.training.sequence_shapes.contains(made);
    });
  }

  void require_gradient() const {
    runner_.gradient(weights_, first_examples(inputs_, kFewExamples), {.is_training = true},
                     [](const GraphRunner::Outputs& outputs) {
                       if (!outputs.front().requires_grad())
                         throw std::invalid_argument("its output depends on no trained parameter");
                       return outputs.front().sum();
                     });
  }

  /// A model that sees the token which it is to predict would get a perplexity near 1.
  void require_causality() {
    const std::int64_t window = this->window();
    const at::Tensor& before = evaluated_.front();
    if (before.numel() / before.size(-1) == kFewExamples || window == 1) return;
    const at::Tensor last = inputs_.front().select(2, window - 1);
    last.copy_((last + 1).remainder(data_->vocabulary));
    const auto earlier = [&](const at::Tensor& logits) {
      return logits.reshape({kFewExamples, window, -1}).narrow(1, 0, window - 1);
    };
    if (agree(earlier(run(kFewExamples, {})), earlier(before))) return;
    throw std::invalid_argument(
        "its logits at one place change with later tokens, so it sees what it must predict; give "
        "its attention a causal mask, and its recurrent layers one direction");
  }

 private:
  static bool is_a_view(const GraphNode& node) {
    const std::optional<c10::OperatorHandle> op = find_op(node);
    return op && !op->schema().returns().empty() &&
           op->schema().returns()[0].alias_info() != nullptr;
  }

  /// A few of the trial's examples, from that one on and round again.
  std::vector<at::Tensor> examples_from(std::int64_t first) const {
    std::vector<at::Tensor> rolled;
    for (const at::Tensor& input : inputs_) rolled.push_back(input.roll({-first}, {0}));
    return first_examples(rolled, kMoreExamples);
  }

  std::int64_t window() const {
    return inputs_.front().size(2) * data_->window() / data_->shape.numbers();
  }

  /// Gives the first output.
  at::Tensor run(std::int64_t examples, const PassOptions& options) const {
    const GraphRunner::Outputs outputs =
        runner_.outputs(weights_, first_examples(inputs_, examples), options);
    for (const at::Tensor& output : outputs)
      check_output(output[0].sizes().vec(), examples, window(), *data_);
    return outputs.front()[0];
  }

  const Dataset* data_;
  const Layout* layout_;
  const ModelGraph* graph_;
  GraphRunner runner_;
  at::Tensor weights_;
  std::vector<at::Tensor> inputs_;
  std::vector<at::Tensor> training_outputs_, evaluated_;
};

ExampleRows stored_rows(const Split& split) {
  const auto* pixels = split.pixels.data();
  const at::Tensor stored =
      split.pixels.empty()
          ? at::from_blob(const_cast<float*>(split.numbers.data()), {std::ssize(split.numbers)})
          : at::from_blob(const_cast<std::uint8_t*>(pixels), {std::ssize(split.pixels)}, at::kByte);
  return {stored, split, !split.windows.starts.empty()};
}

/// Equal or absent targets would hide what a module's own loss does with them, so each example has
/// some, and others than the one before, as far as the data allows.
at::Tensor trial_examples(const Dataset& data) {
  const at::Tensor first_ones = at::arange(kTrialExamples).remainder(data.train.size());
  if (data.task != TaskKind::kCustom) return first_ones;
  std::span<const float> before;
  std::int64_t found = 0;
  for (ExampleId example = 0; example < data.train.size() && found < kTrialExamples; ++example) {
    const std::span<const float> targets = targets_of(data, data.train, example);
    if (std::ranges::equal(targets, before) || counted_targets(targets) == 0) continue;
    first_ones[found++].fill_(example);
    before = targets;
  }
  return first_ones;
}

}  // namespace

void try_out(Layout& layout, const Dataset& data) {
  ModelGraph graph = *layout.graph;
  try {
    turn_probabilities_into_logits(layout, data);
    graph = *layout.graph;
    auto tried = std::make_unique<Trial>(layout, data);
    if (graph.inputs.front().is_trimmed() && !tried->ignores_padding()) {
      tried.reset();
      graph.inputs.front().shape.back() = data.shape.width;
      layout.graph = std::make_shared<const ModelGraph>(graph);
      tried = std::make_unique<Trial>(layout, data);
    }
    Trial& trial = *tried;
    layout.activations = trial.measure(graph.training, true);
    trial.measure(graph.evaluation, false);
    trial.find_mixing(graph);
    trial.require_gradient();
    if (!graph.training.why_eager().empty()) trial.measure_python(graph.training);
    if (data.task == TaskKind::kNextToken) trial.require_causality();
    if (data.task == TaskKind::kNextToken) mark_head(graph);
  } catch (const NodeError& error) {
    throw std::invalid_argument(text("on examples of this data, {}", error.what()));
  } catch (const c10::Error& error) {
    throw std::invalid_argument(text("its gradient cannot be computed: {}",
                                     split(error.what_without_backtrace(), '\n').front()));
  }
  layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
  count_flops(layout);
}

std::vector<at::Tensor> trial_inputs(const ModelGraph& graph, const Dataset& data) {
  const at::Tensor chosen = trial_examples(data);
  const ExampleRows train = stored_rows(data.train);
  at::Tensor features = train.of(chosen).to(at::kFloat);
  if (!data.columns.empty()) {
    if (graph.inputs.front().is_trimmed()) {
      const std::vector<int>& lengths = data.train.lengths;
      const double mean = std::accumulate(lengths.begin(), lengths.end(), 0.0) /
                          static_cast<double>(lengths.size());
      features = features.view({kTrialExamples, data.shape.height, -1})
                     .slice(2, 0, std::max<std::int64_t>(std::llround(mean), 2))
                     .reshape({kTrialExamples, -1});
    }
  } else if (graph.inputs.front().is_integer()) {
    const ExampleRows test = stored_rows(data.test);
    features[0] = at::maximum(train.all().amax(0), test.all().amax(0));
    features[1] = at::minimum(train.all().amin(0), test.all().amin(0));
  } else {
    features =
        (at::arange(features.numel(), at::kFloat).square().sin() + 1).view(features.sizes()) / 2;
  }
  std::vector<at::Tensor> inputs{features.unsqueeze(1)};
  if (data.task == TaskKind::kCustom) {
    const at::Tensor stored = at::from_blob(const_cast<float*>(data.train.targets.data()),
                                            {std::ssize(data.train.targets)});
    const ExampleRows targets(stored, data.train, data.train.windows.have_targets);
    inputs.push_back(targets.of(chosen).unsqueeze(1));
  }
  return inputs;
}

std::vector<at::Tensor> first_examples(const std::vector<at::Tensor>& inputs, std::int64_t count) {
  std::vector<at::Tensor> few;
  for (const at::Tensor& input : inputs) few.push_back(input.narrow(0, 0, count).clone());
  return few;
}

at::Tensor trial_weights(const Layout& layout) {
  const at::Tensor weights = Runtime::upload_to(at::kCPU, *layout.start, at::kFloat).unsqueeze(0);
  // Sines take long, so a large model gets the same ones again and again.
  constexpr std::int64_t kPeriod = 65521;
  const at::Tensor noise = at::arange(std::min(kPeriod, layout.trainable), at::kFloat).sin_();
  for (const at::Tensor& part : weights[0].narrow(0, 0, layout.trainable).split(kPeriod))
    part.add_(noise.narrow(0, 0, part.size(0)), 0.01);
  return weights;
}

TrialRows trial_rows(const Dataset& data) {
  prepare_thread();
  const std::vector<double> chosen = Runtime::to_host(trial_examples(data));
  const ExampleIds examples(chosen.begin(), chosen.end());
  const Runtime runtime(ComputeSettings{.device = "cpu"});
  const DeviceExamples::Chunk chunk =
      DeviceExamples(runtime, data, data.train).for_evaluation({examples}, {0, kTrialExamples});
  return {Runtime::to_host(chunk.features),
          chunk.targets.defined() ? Runtime::to_host(chunk.targets) : std::vector<double>()};
}

}  // namespace starling

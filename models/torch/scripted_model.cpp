#include "models/torch/scripted_model.h"

#include <ATen/record_function.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>
#include <sstream>
#include "models/torch/runtime.h"
#include "models/training.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

bool draws_numbers(const torch::jit::Block& block) {
  for (const torch::jit::Node* node : block.nodes()) {
    if (node->isNondeterministic() || node->kind() == c10::aten::lstm ||
        node->kind() == c10::aten::gru)
      return true;
    if (std::string_view(node->kind().toUnqualString()).find("dropout") != std::string_view::npos)
      return true;
    for (const torch::jit::Block* inner : node->blocks()) {
      if (draws_numbers(*inner)) return true;
    }
  }
  return false;
}

/// How many products an op sums for each number that it gives.
struct Depth final : at::ObserverContext {
  std::int64_t numbers = 0;
};

/// Counts the multiply-adds of the matrix products and convolutions in `body`, twice each.
std::int64_t count_flops(const std::function<void()>& body) {
  static thread_local std::int64_t flops = 0;
  flops = 0;
  const auto on_end = [](const at::RecordFunction& op, at::ObserverContext* context) {
    if (context != nullptr)
      flops += 2 * op.outputs().at(0).toTensor().numel() * dynamic_cast<Depth&>(*context).numbers;
  };
  const auto on_start = [](const at::RecordFunction& op) -> std::unique_ptr<at::ObserverContext> {
    const std::string_view name = op.name();
    auto depth = std::make_unique<Depth>();
    if (name == "aten::mm" || name == "aten::bmm")
      depth->numbers = op.inputs()[0].toTensor().size(-1);
    if (name == "aten::addmm" || name == "aten::baddbmm")
      depth->numbers = op.inputs()[1].toTensor().size(-1);
    if (name == "aten::_convolution")
      depth->numbers = op.inputs()[1].toTensor().numel() / op.inputs()[1].toTensor().size(0);
    return depth->numbers > 0 ? std::move(depth) : nullptr;
  };
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  const std::shared_ptr<void> remover(nullptr, [&](void*) { at::removeCallback(handle); });
  body();
  return flops;
}

/// The cause in one of LibTorch's long messages.
std::string last_line(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return split(
             trimmed(torch_error != nullptr ? torch_error->what_without_backtrace() : error.what()),
             '\n')
      .back();
}

}  // namespace

struct ScriptedModel::Copy {
  torch::jit::Module module;
  std::vector<std::string> names;
  std::vector<at::Tensor> tensors;  ///< Those that are trained, then the others.
  std::size_t trained = 0;
  std::vector<std::string> counters;
};

ScriptedModel::ScriptedModel() = default;
ScriptedModel::~ScriptedModel() = default;

std::unique_ptr<ScriptedModel::Copy> ScriptedModel::new_copy() const {
  std::istringstream stream(file_);
  auto copy = std::make_unique<Copy>(torch::jit::load(stream, at::kCPU));
  const auto add = [&](const auto& named) {
    if (named.name.ends_with("num_batches_tracked")) copy->counters.push_back(named.name);
    const bool is_tied = std::ranges::any_of(
        copy->tensors, [&](const at::Tensor& known) { return known.is_same(named.value); });
    if (is_tied || !named.value.is_floating_point()) return;
    copy->names.push_back(named.name);
    copy->tensors.push_back(named.value);
  };
  for (const auto& parameter : copy->module.named_parameters()) {
    if (parameter.value.requires_grad()) add(parameter);
  }
  copy->trained = copy->tensors.size();
  for (const auto& parameter : copy->module.named_parameters()) add(parameter);
  for (const auto& buffer : copy->module.named_buffers()) add(buffer);
  return copy;
}

std::shared_ptr<ScriptedModel::Copy> ScriptedModel::borrow(const at::Tensor& weights,
                                                           bool training) const {
  std::unique_ptr<Copy> copy;
  {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(new_copy());
    copy = std::move(idle_.back());
    idle_.pop_back();
  }
  const c10::NoGradGuard no_graph;
  if (copy->tensors.front().device() != weights.device()) copy->module.to(weights.device());
  std::int64_t offset = 0;
  for (const at::Tensor& tensor : copy->tensors) {
    tensor.set_data(
        weights.view(-1).narrow(0, offset, tensor.numel()).view(tensor.sizes()).clone());
    offset += tensor.numel();
  }
  copy->module.train(training);
  return {copy.release(), [this](Copy* used) {
            const std::scoped_lock lock(mutex_);
            idle_.emplace_back(used);
          }};
}

at::Tensor ScriptedModel::call(Copy& copy, const at::Tensor& input, RandomKey key) const {
  // The optimizer would change the arithmetic once a copy has run a few times.
  const torch::jit::GraphOptimizerEnabledGuard as_written(false);
  const auto run = [&] { return copy.module.forward({input.reshape(input_shape_)}).toTensor(); };
  if (!is_random_) return run();

  // A script can only draw from the global generator, so threads take turns with it.
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  at::Generator generator = at::globalContext().defaultGenerator(input.device());
  const std::shared_ptr<void> restorer(
      nullptr, [&, state = generator.get_state()](void*) { generator.set_state(state); });
  generator.set_current_seed(key);
  return run();
}

at::Tensor ScriptedModel::logits(const at::Tensor& weights, const at::Tensor& input) const {
  return call(*borrow(weights, false), input, 0).unsqueeze(1);
}

at::Tensor ScriptedModel::gradient(const at::Tensor& weights, const at::Tensor& input,
                                   RandomKey key,
                                   const std::function<at::Tensor(const at::Tensor&)>& loss) const {
  const std::shared_ptr<Copy> copy = borrow(weights, true);
  std::vector<at::Tensor> parts(copy->tensors.begin(),
                                copy->tensors.begin() + static_cast<std::ptrdiff_t>(copy->trained));
  {
    const c10::AutoGradMode recording(true);
    parts = torch::autograd::grad({loss(call(*copy, input, key).unsqueeze(1))}, parts, {}, false,
                                  false, /*allow_unused=*/true);
  }
  parts.resize(copy->tensors.size());
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const at::Tensor now = copy->tensors[i].reshape(-1);
    parts[i] = parts[i].defined() ? parts[i].reshape(-1)
                                  : (weights.view(-1).narrow(0, offset, now.numel()) - now) /
                                        UpdateRule().statistics_rate;
    offset += now.numel();
  }
  return at::cat(parts).unsqueeze(0);
}

void ScriptedModel::probe(Layout& layout, int classes) {
  const Shape& shape = layout.input;
  const at::Tensor weights = at::tensor(weights_).to(at::kFloat);
  constexpr std::int64_t kExamples = 3;
  std::string faults;
  for (const std::vector<std::int64_t>& tried :
       {std::vector<std::int64_t>{-1, shape.channels, shape.height, shape.width},
        {-1, shape.numbers()}}) {
    input_shape_ = tried;
    at::Tensor output;
    try {
      layout.forward_flops =
          count_flops([&] {
            output = logits(weights, at::zeros({kExamples, shape.numbers()})).squeeze(1);
          }) /
          kExamples;
      if (output.sizes() == at::IntArrayRef{kExamples, classes}) return;
      faults += text("\n  for {}, 3 examples give {}", c10::str(at::IntArrayRef(tried)),
                     c10::str(output.sizes()));
    } catch (const std::exception& error) {
      faults += text("\n  for {}: {}", c10::str(at::IntArrayRef(tried)), last_line(error));
    }
  }
  throw std::invalid_argument(text("it must give {} logits for each example{}", classes, faults));
}

Layout ScriptedModel::load(const Settings& settings, Shape input, int classes) {
  if (settings.is("init", "glorot"))
    settings.fail("init", "cannot be glorot: the file has the initial weights");
  const std::string& path = settings.text("path");
  const auto model = std::make_shared<ScriptedModel>();
  model->file_ = read_bytes(path, std::size_t{2} << 30U);
  std::unique_ptr<Copy> copy;
  try {
    copy = model->new_copy();
    const std::shared_ptr<torch::jit::Graph> graph =
        copy->module.get_method("forward").graph()->copy();
    torch::jit::Inline(*graph);
    model->is_random_ = draws_numbers(*graph->block());
  } catch (const std::exception& error) {
    throw InputError({path}, text("this is not a TorchScript module ({}). Save one with "
                                  "torch.jit.script(model).save('model.pt')",
                                  last_line(error)));
  }
  if (copy->trained == 0) throw InputError({path}, "this module has no parameters to train");

  const c10::NoGradGuard no_graph;
  Layout layout{.input = input, .counters = copy->counters, .script = model};
  for (const at::Tensor& tensor : copy->tensors) {
    layout.blocks.push_back({.name = copy->names[layout.blocks.size()],
                             .shape = tensor.sizes().vec(),
                             .offset = layout.count,
                             .inner = tensor.numel()});
    layout.count += tensor.numel();
    if (layout.blocks.size() == copy->trained) layout.trainable = layout.count;
    std::ranges::copy(Runtime::to_host(tensor), std::back_inserter(model->weights_));
  }
  model->probe(layout, classes);
  layout.gradient_flops = 3 * layout.forward_flops;
  layout.activations = 64 * input.numbers();  // A guess, which only sizes the pieces of a batch.
  return layout;
}

}  // namespace starling

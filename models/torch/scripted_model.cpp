#include "models/torch/scripted_model.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>
#include <sstream>
#include "models/architecture.h"
#include "models/graph/zip_checksums.h"
#include "models/torch/flop_counter.h"
#include "models/torch/module_tensors.h"
#include "models/torch/runtime.h"
#include "models/torch/saved_tensors.h"
#include "models/training.h"
#include "sim/log.h"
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

/// The cause in one of LibTorch's long messages.
std::string last_line(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return split(
             trimmed(torch_error != nullptr ? torch_error->what_without_backtrace() : error.what()),
             '\n')
      .back();
}

/// Trained parameters do, and floating-point buffers, which hold the running statistics.
bool always_travels(const ModuleTensor& tensor) {
  return tensor.is_trained() || (!tensor.is_parameter() && tensor.leaf().is_floating_point());
}

bool same_values(const at::Tensor& one, const at::Tensor& other) {
  return one.sizes() == other.sizes() && one.dtype() == other.dtype() &&
         at::allclose(one, other, 0, 0, /*equal_nan=*/true);
}

}  // namespace

struct ScriptedModel::Copy {
  torch::jit::Module module;
  std::vector<ModuleTensor> tensors;
  std::vector<at::Tensor> kept;  ///< The stored values, where and as the last call needed them.
};

ScriptedModel::ScriptedModel() = default;
ScriptedModel::~ScriptedModel() = default;

std::unique_ptr<ScriptedModel::Copy> ScriptedModel::new_copy() const {
  std::istringstream stream(file_);
  auto copy = std::make_unique<Copy>(torch::jit::load(stream, at::kCPU));
  copy->tensors = ModuleTensor::all_of(copy->module);
  copy->kept.resize(copy->tensors.size());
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
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < stored_.size(); ++i) {
    const at::Tensor& stored = stored_[i];
    const at::ScalarType type =
        stored.is_floating_point() ? weights.scalar_type() : stored.scalar_type();
    if (std::ranges::binary_search(carried_, i)) {
      const at::Tensor part =
          weights.view(-1).narrow(0, offset, stored.numel()).view(stored.sizes());
      copy->tensors[i].set(stored.is_floating_point() ? part.clone() : part.round().to(type));
      offset += stored.numel();
      continue;
    }
    at::Tensor& kept = copy->kept[i];
    if (!kept.defined() || kept.scalar_type() != type || kept.device() != weights.device())
      kept = stored.to(weights.device(), type);
    copy->tensors[i].set(kept.clone());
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
  std::vector<at::Tensor> parts;
  for (std::size_t i = 0; i < trained_; ++i) parts.push_back(copy->tensors[i].leaf());
  {
    const c10::AutoGradMode recording(true);
    parts = torch::autograd::grad({loss(call(*copy, input, key).unsqueeze(1))}, parts, {}, false,
                                  false, /*allow_unused=*/true);
  }
  parts.resize(carried_.size());
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const at::Tensor now = copy->tensors[carried_[i]].now().reshape(-1).to(weights.dtype());
    parts[i] = parts[i].defined() ? parts[i].reshape(-1)
                                  : (weights.view(-1).narrow(0, offset, now.numel()) - now) /
                                        UpdateRule().statistics_rate;
    offset += now.numel();
  }
  return at::cat(parts).unsqueeze(0);
}

void ScriptedModel::carry(const std::function<bool(std::size_t)>& is_carried) {
  carried_.clear();
  weights_.clear();
  for (std::size_t i = 0; i < stored_.size(); ++i) {
    if (!is_carried(i)) continue;
    carried_.push_back(i);
    std::ranges::copy(Runtime::to_host(stored_[i]), std::back_inserter(weights_));
  }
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
      FlopCounter counter;
      output = logits(weights, at::zeros({kExamples, shape.numbers()})).squeeze(1);
      layout.forward_flops = counter.take() / kExamples;
      if (output.sizes() == at::IntArrayRef{kExamples, classes}) return;
      faults += text("\n  for {}, 3 examples give {}", c10::str(at::IntArrayRef(tried)),
                     c10::str(output.sizes()));
    } catch (const std::exception& error) {
      faults += text("\n  for {}: {}", c10::str(at::IntArrayRef(tried)), last_line(error));
    }
  }
  throw std::invalid_argument(text("it must give {} logits for each example{}", classes, faults));
}

/// Batch counters are left out unless the statistics depend on them, as they do with momentum=None.
std::vector<bool> ScriptedModel::changed_by_training(const Shape& input) {
  const at::Tensor weights = at::tensor(weights_).to(at::kFloat);
  const at::Tensor examples = at::arange(3 * input.numbers(), at::kFloat).sin().abs().view({3, -1});
  std::vector<bool> changed(stored_.size());
  const auto after_a_pass = [&](std::int64_t batches_before) {
    const std::shared_ptr<Copy> copy = borrow(weights, true);
    std::vector<std::pair<at::Tensor, std::int64_t>> before;
    for (const ModuleTensor& tensor : copy->tensors) {
      if (tensor.is_batch_counter()) tensor.leaf().fill_(batches_before);
      before.emplace_back(tensor.now().clone(), tensor.leaf()._version());
    }
    call(*copy, examples, 0);
    std::vector<at::Tensor> others;
    for (std::size_t i = 0; i < changed.size(); ++i) {
      const ModuleTensor& tensor = copy->tensors[i];
      changed[i] = tensor.leaf()._version() != before[i].second ||
                   !tensor.now().is_alias_of(tensor.leaf()) ||
                   !same_values(tensor.now(), before[i].first);
      if (changed[i] && !tensor.is_batch_counter()) others.push_back(tensor.now().clone());
    }
    return others;
  };
  const std::vector<at::Tensor> at_first = after_a_pass(0);
  const bool reads_counters = !std::ranges::equal(at_first, after_a_pass(1), same_values);
  const std::shared_ptr<Copy> copy = borrow(weights, true);
  for (std::size_t i = 0; i < changed.size(); ++i) {
    if (copy->tensors[i].is_batch_counter() && !reads_counters) changed[i] = false;
  }
  return changed;
}

/// Fills in the layout's tensors. A file of initial weights also replaces those that never change.
void ScriptedModel::describe(const Copy& copy, const Settings& settings, Layout& layout) {
  const auto state = std::make_shared<ModuleState>();
  for (std::size_t i = 0; i < stored_.size(); ++i) {
    const ModuleTensor& tensor = copy.tensors[i];
    const std::string& name = tensor.names().front();
    if (std::ranges::binary_search(carried_, i)) {
      layout.blocks.push_back({.name = name,
                               .shape = stored_[i].sizes().vec(),
                               .offset = layout.count,
                               .inner = stored_[i].numel()});
      layout.count += stored_[i].numel();
      if (i < trained_) layout.trainable = layout.count;
    } else if (tensor.is_batch_counter()) {
      std::ranges::copy(tensor.names(), std::back_inserter(layout.counters));
      continue;
    }
    if (!always_travels(tensor)) {
      std::optional<SavedTensor> saved = to_saved(stored_[i]);
      if (!saved) {
        log_warning(text("saved models lack {}, since safetensors has no type for it", name));
        continue;
      }
      state->kept[name] = std::move(*saved);
    }
    for (std::size_t other = 1; other < tensor.names().size(); ++other)
      state->aliases[tensor.names()[other]] = name;
  }
  layout.module_state = state;
  if (state->kept.empty() || !starts_from_a_file(settings)) return;

  const std::string& path = settings.text("init");
  const std::map<std::string, SavedTensor> given =
      kept_in_safetensors(read_bytes(path, std::size_t{8} << 30U), *state, path);
  for (std::size_t i = 0; i < stored_.size(); ++i) {
    const auto found = given.find(copy.tensors[i].names().front());
    if (found == given.end()) continue;
    const at::Tensor values = view_of(found->second).clone();
    stored_[i] = values.is_floating_point() ? values : values.to(stored_[i].scalar_type());
    state->kept[found->first] = *to_saved(stored_[i]);
  }
}

Layout ScriptedModel::load(const Settings& settings, Shape input, int classes) {
  if (settings.is("init", "glorot"))
    settings.fail("init", "cannot be glorot: the file has the initial weights");
  if (settings.has("freeze")) {
    settings.fail("freeze",
                  "is not for torchscript; set requires_grad to False before saving the module, or "
                  "use an exported one");
  }
  const std::string& path = settings.text("path");
  const auto model = std::make_shared<ScriptedModel>();
  model->file_ = read_bytes(path, std::size_t{2} << 30U);
  if (model->file_.starts_with("PK")) require_zip_checksums(model->file_, path);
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
  const c10::NoGradGuard no_graph;
  for (const ModuleTensor& tensor : copy->tensors) {
    if (tensor.is_trained() && !tensor.leaf().is_floating_point())
      throw InputError({path}, "cannot train the complex parameter " + tensor.names().front());
    model->stored_.push_back(tensor.now());
    model->trained_ += tensor.is_trained() ? 1 : 0;
  }
  if (model->trained_ == 0) throw InputError({path}, "this module has no parameters to train");

  Layout layout{.input = input, .script = model};
  model->carry([&](std::size_t i) { return always_travels(copy->tensors[i]); });
  model->probe(layout, classes);
  std::vector<bool> changed;
  try {
    changed = model->changed_by_training(input);
  } catch (const std::exception& error) {
    throw InputError({path}, "this module fails in training mode: " + last_line(error));
  }
  model->carry([&](std::size_t i) { return always_travels(copy->tensors[i]) || changed[i]; });
  model->describe(*copy, settings, layout);
  model->idle_.clear();  // They may keep values that the initial weights replaced.
  layout.start = std::make_shared<const std::vector<double>>(std::move(model->weights_));
  layout.gradient_flops = 3 * layout.forward_flops;
  layout.activations = 64 * input.numbers();  // A guess, which only sizes the pieces of a batch.
  return layout;
}

}  // namespace starling

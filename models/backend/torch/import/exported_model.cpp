#include "models/backend/torch/import/exported_model.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include "models/backend/torch/import/rewriting.h"
#include "models/backend/torch/import/trials.h"
#include "models/backend/torch/runtime/process_settings.h"
#include "models/backend/torch/runtime/runtime.h"
#include "models/backend/torch/runtime/saved_tensors.h"
#include "models/data/formats/mapped_file.h"
#include "models/program/export_archive.h"
#include "models/program/export_fitting.h"
#include "models/program/layout_builder.h"
#include "models/spec/architecture.h"
#include "models/spec/model_graph.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using Role = ExportedTensor::Role;

ExportArchive read_archive(const std::string& path) {
  ArchiveFiles files;
  try {
    const auto zip = std::make_shared<caffe2::serialize::PyTorchStreamReader>(path);
    require_zip_checksums(map_file(path).view, path);
    for (const std::string& name : zip->getAllRecords()) files.names.insert(name);
    files.read = [zip](const std::string& name) {
      TensorBytes bytes(zip->getRecordSize(name), '\0');
      if (!bytes.empty()) zip->getRecord(name, bytes.data(), bytes.size());
      return bytes;
    };
    return read_export_archive(files);
  } catch (const c10::Error&) {
    throw std::invalid_argument(
        text("it is cut short, damaged, or not a file of PyTorch's. {}", kHowToExport));
  }
}

/// Where the module may have branched on self.training, the flags alone cannot switch it.
void require_no_hidden_mode(const Program& program) {
  const auto random = std::ranges::find_if(program.nodes, always_draws);
  if (random == program.nodes.end() && program.overwritten_tensors.empty()) return;
  throw std::invalid_argument(text(
      "{}, and its graph does not say whether evaluation should too. Export it in both modes with "
      "starling.export, or save them with "
      "torch.export.pt2_archive._package.package_pt2('model.pt2', "
      "exported_programs={{'train': in_training, 'eval': in_evaluation}})",
      random != program.nodes.end()
          ? random->description() + " draws random numbers"
          : "it changes its tensor " +
                quote(program.tensors.at(*program.overwritten_tensors.begin()))));
}

/// A graph does not show where Python looked at self.training, and torch.nn's own classes do so
/// only in ways that their ops' flags show.
void require_consent_to_one_graph(const ExportArchive& archive, const Settings& settings) {
  const bool has_consent = settings.is_on("one_graph");
  if (archive.evaluation && has_consent)
    settings.fail("one_graph", "has no effect, since the file has a graph for each mode");
  if (archive.evaluation || has_consent || archive.first.foreign_class.empty()) return;
  throw std::invalid_argument(
      text("it has one graph, which cannot show whether a class ({}) acts differently in training "
           "and in evaluation. Save both with starling.export(module, batch, 'model.pt2'). If no "
           "class of yours looks at self.training, you may set model.one_graph: true instead",
           archive.first.foreign_class));
}

/// A cast to 16 bits is part of what a wider module computes. In a module that is itself stored in
/// 16 bits, runtime.dtype decides all types.
void settle_rounding(ExportArchive& archive) {
  const auto is_narrow = [](const ExportedTensor& tensor) {
    return (tensor.role == Role::kTrained || tensor.role == Role::kFrozen) &&
           is_floating_type(tensor.saved.type) && bytes_a_number(tensor.saved.type) == 2;
  };
  if (std::ranges::none_of(archive.tensors, is_narrow)) return;
  for (GraphNode& node : archive.first.program.nodes) node.rounds_to.reset();
  if (!archive.evaluation) return;
  for (GraphNode& node : archive.evaluation->program.nodes) node.rounds_to.reset();
}

/// The names of the tensors that neither train nor travel, however training would treat them.
std::set<std::string> frozen_names(const Settings& settings, const ExportArchive& archive) {
  std::vector<std::string> names;
  for (const ExportedTensor& tensor : archive.tensors) {
    if (tensor.role != Role::kConstant) std::ranges::copy(tensor.names, std::back_inserter(names));
  }
  std::set<std::string> frozen = names_to_freeze(settings, names);
  for (const ExportedTensor& tensor : archive.tensors) {
    const auto is_matched = [&](const std::string& name) { return frozen.contains(name); };
    if (tensor.role == Role::kFrozen || std::ranges::any_of(tensor.names, is_matched))
      frozen.insert(tensor.names.front());
  }
  return frozen;
}

/// The buffers that a training pass changes.
std::set<std::string> changed_buffers(const Program& training) {
  std::set<std::string> changed;
  for (const int value : training.overwritten_tensors) changed.insert(training.tensors.at(value));
  for (const GraphNode& node : training.nodes) {
    if (node.op != "aten::batch_norm" || node.argument("training").integer == 0) continue;
    for (const char* name : {"running_mean", "running_var"}) {
      if (!node.argument(name).is_value()) continue;
      const auto found = training.tensors.find(node.argument(name).id());
      if (found == training.tensors.end())
        throw std::invalid_argument(node.description() +
                                    " cannot run: its statistics are not buffers");
      changed.insert(found->second);
    }
  }
  return changed;
}

void add_block(const ExportedTensor& tensor, Layout& layout, std::vector<double>& start) {
  const at::Tensor numbers = view_of(tensor.saved);
  if (numbers.is_complex())
    throw std::invalid_argument("cannot train the complex tensor " + quote(tensor.names.front()));
  if (layout.count + numbers.numel() > LayoutBuilder::kMostNumbers)
    throw std::invalid_argument("it is past the limit of a billion trained parameters");
  layout.blocks.push_back({.name = tensor.names.front(),
                           .shape = tensor.saved.shape,
                           .offset = layout.count,
                           .inner = numbers.numel()});
  layout.count += numbers.numel();
  start.resize(layout.count);
  at::from_blob(start.data() + layout.blocks.back().offset, numbers.sizes(), at::kDouble)
      .copy_(numbers);
  if (!std::all_of(start.end() - numbers.numel(), start.end(),
                   [](double x) { return std::isfinite(x); }))
    throw std::invalid_argument(
        text("its tensor {} holds NaN or infinity", quote(tensor.names.front())));
}

/// The model's vector gets the trained parameters and then the buffers that change. All devices
/// share the rest.
ModuleState divide_tensors(std::vector<ExportedTensor> tensors, const std::set<std::string>& frozen,
                           const std::set<std::string>& changed, Layout& layout) {
  const auto is_trained = [&](const ExportedTensor& tensor) {
    return tensor.role == Role::kTrained && !frozen.contains(tensor.names.front());
  };
  std::ranges::stable_partition(tensors, is_trained);
  ModuleState state;
  std::vector<double> start;
  std::int64_t trained = 0;
  for (const ExportedTensor& tensor : tensors | std::views::filter(is_trained))
    trained += c10::multiply_integers(tensor.saved.shape);
  start.reserve(std::clamp<std::int64_t>(trained, 0, LayoutBuilder::kMostNumbers));
  for (ExportedTensor& tensor : tensors) {
    const std::string& name = tensor.names.front();
    const bool changes = changed.contains(name) && !frozen.contains(name);
    if (changes && tensor.role != Role::kBuffer) {
      throw std::invalid_argument(text(
          "it changes {} in place, which works only for a buffer of its state_dict", quote(name)));
    }
    const bool travels = is_trained(tensor) || changes;
    if (travels) add_block(tensor, layout, start);
    if (is_trained(tensor)) layout.trainable = layout.count;
    if (tensor.role == Role::kConstant) {
      state.constants[name] = std::move(tensor.saved);
      continue;
    }
    if (!travels || !is_floating_type(tensor.saved.type))
      state.kept[name] = std::move(tensor.saved);
    for (std::size_t other = 1; other < tensor.names.size(); ++other)
      state.aliases[tensor.names[other]] = name;
  }
  if (layout.trainable == 0) throw std::invalid_argument("it has no parameter to train");
  layout.start = std::make_shared<const std::vector<double>>(std::move(start));
  return state;
}

Layout layout_of(ExportArchive archive, const std::string& source, const Settings& settings,
                 const Dataset& data) {
  Layout layout{.input = data.shape};
  std::set<std::string> frozen = frozen_names(settings, archive);
  settle_rounding(archive);
  ModelGraph graph{.inputs = fit_inputs(archive.first, data),
                   .sizes_by_data = archive.first.sizes_by_data,
                   .is_imported = true};
  layout.metric_names =
      choose_outputs(archive.evaluation ? *archive.evaluation : archive.first, data);
  make_runnable(archive.evaluation ? archive.evaluation->program : archive.first.program);
  if (archive.evaluation) {
    fit_inputs(*archive.evaluation, data);
    choose_outputs(archive.first, data);
    make_runnable(archive.first.program);
    require_any_batch_size(*archive.evaluation);
    if (graph.sizes_by_data.empty()) graph.sizes_by_data = archive.evaluation->sizes_by_data;
    graph.evaluation = std::move(archive.evaluation->program);
  } else {
    require_no_hidden_mode(archive.first.program);
    graph.evaluation = in_evaluation_mode(archive.first.program);
    switch_to_training(archive.first.program, frozen, source);
  }
  require_consent_to_one_graph(archive, settings);
  require_any_batch_size(archive.first);
  graph.training = std::move(archive.first.program);
  // A frozen parameter of a batch norm does not freeze its statistics, as it does not in PyTorch.
  freeze_batch_norms(graph.training, frozen);

  ModuleState state =
      divide_tensors(std::move(archive.tensors), frozen, changed_buffers(graph.training), layout);
  if (!state.kept.empty() && starts_from_a_file(settings)) {
    const std::string& path = settings.text("init");
    for (auto& [name, given] :
         kept_in_safetensors(read_bytes(path, std::size_t{8} << 30U), state, path))
      state.kept[name] = std::move(given);
  }
  layout.module_state = std::make_shared<const ModuleState>(std::move(state));
  layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
  try_out(layout, data);
  return layout;
}

Layout load_from(const std::function<ExportArchive()>& read, const std::string& source,
                 const Settings& settings, const Dataset& data) {
  if (settings.is("init", "glorot"))
    settings.fail("init", "cannot be glorot: the file has the initial weights");
  prepare_thread();
  const c10::NoGradGuard no_graph;
  try {
    return layout_of(read(), source, settings, data);
  } catch (const std::invalid_argument& error) {
    throw InputError({source}, text("this exported module cannot be used: {}", error.what()));
  }
}

}  // namespace

Layout layout_as_exported(const ArchiveFiles& files) {
  ExportArchive archive = read_export_archive(files);
  if (!archive.evaluation) throw std::invalid_argument("it has only one graph");
  settle_rounding(archive);
  ModelGraph graph{.training = std::move(archive.first.program),
                   .evaluation = std::move(archive.evaluation->program),
                   .inputs = archive.first.inputs};
  make_runnable(graph.evaluation);
  make_runnable(graph.training);
  Layout layout;
  layout.module_state = std::make_shared<const ModuleState>(
      divide_tensors(std::move(archive.tensors), {}, changed_buffers(graph.training), layout));
  layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
  return layout;
}

Layout load_exported_model(const Settings& settings, const Dataset& data) {
  const std::string& path = settings.text("path");
  return load_from([&] { return read_archive(path); }, path, settings, data);
}

Layout load_exported_model(const ArchiveFiles& files, const std::string& source,
                           const Settings& settings, const Dataset& data) {
  return load_from([&] { return read_export_archive(files); }, source, settings, data);
}

}  // namespace starling

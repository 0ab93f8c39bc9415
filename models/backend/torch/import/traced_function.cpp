#include "models/backend/torch/import/traced_function.h"

#include <ATen/ATen.h>
#include "models/backend/torch/import/rewriting.h"
#include "models/backend/torch/interpreter/graph_pass.h"
#include "models/backend/torch/interpreter/interpreter.h"
#include "models/backend/torch/kernels/kernels.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// All that another process needs to load a function.
struct FunctionSource {
  struct File {
    std::string name;
    std::string bytes;  ///< Empty if loading does not read it.
  };

  std::uint64_t id = 0;
  std::string name;
  std::vector<std::uint8_t> gives_number;
  std::vector<File> files;

  std::string& bytes_of(const std::string& file) {
    return std::ranges::find(files, file, &File::name)->bytes;
  }
};

class LoadedFunction : public TracedFunction {
 public:
  LoadedFunction(TracedFunction described, ExportArchive archive, FunctionSource source)
      : TracedFunction(std::move(described)),
        source_(std::move(source)),
        if_not_finite_(text("its op {} gave infinity or NaN", source_.name)),
        program_(std::move(archive.first.program)) {
    make_runnable(program_);
    if (!program_.overwritten_tensors.empty())
      throw std::invalid_argument("it changes a tensor that outlasts the call");
    draws = std::ranges::any_of(program_.nodes, &GraphNode::stream);
    may_batch_ = program_.writes_in_place.empty() && archive.first.sizes_by_data.empty();
    for (ExportedTensor& tensor : archive.tensors)
      state_.constants[tensor.names.front()] = std::move(tensor.saved);
  }

  const FunctionSource& source() const { return source_; }

  Batching::Kind kind(const KernelContext& context, const TracedOp& op) const {
    const std::int64_t vectors = std::ssize(program_.inputs) + std::ssize(program_.nodes);
    Batching::Kind kind = context.kind_holding(id, vectors * context.layout(op.size).count);
    if (!may_batch_) kind.most = 1;
    if (std::ranges::count(gives_number, true) > 0) kind.priority = Batching::Priority::kReadOut;
    return kind;
  }

  std::vector<Outputs> run(const KernelContext& context, const Calls& calls) const {
    std::vector<Outputs> outputs(calls.size());
    const std::vector<at::Tensor> results = compute(context, calls);
    for (std::size_t place = 0; place < results.size(); ++place) {
      // A copy, since a result may be one of the inputs and will later be overwritten.
      const at::Tensor rows = results[place].to(
          gives_number[place] ? results[place].options().dtype(context.runtime->arithmetic())
                              : context.runtime->options(),
          false, /*copy=*/true, at::MemoryFormat::Contiguous);
      context.divergence->require_finite(calls, rows, if_not_finite_.c_str());
      if (gives_number[place]) {
        const std::vector<double> numbers = Runtime::to_host(rows);
        for (std::size_t member = 0; member < calls.size(); ++member)
          outputs[member].emplace_back(std::vector{numbers[member]});
      } else {
        std::vector<Outputs> own = calls.results({with_statistics_of_first(context, calls, rows)});
        for (std::size_t member = 0; member < calls.size(); ++member)
          outputs[member].push_back(std::move(own[member].front()));
      }
    }
    return outputs;
  }

 private:
  /// For one device and type.
  struct Runner {
    Runner(const Program& program, const ModuleState& state, const at::TensorOptions& options)
        : interpreter(program, options, {}), constants(shared_tensors(state, options)) {}

    Interpreter interpreter;
    std::shared_ptr<const SharedTensors> constants;
  };

  const Runner& runner_for(const at::Tensor& like) const {
    const std::scoped_lock lock(mutex_);
    const at::Device device = like.device();
    return runners_
        .try_emplace({device.type(), device.index(), like.scalar_type()}, program_, state_,
                     like.options())
        .first->second;
  }

  static bool is_weights(const OpCall::Input& input) {
    return input.data.type() == typeid(at::Tensor);
  }

  static at::Tensor with_statistics_of_first(const KernelContext& context, const Calls& calls,
                                             const at::Tensor& rows) {
    if (!context.layout(1).has_statistics()) return rows;
    const std::vector<OpCall::Input>& inputs = calls[0].inputs;
    return with_statistics_from(
        rows, calls.rows(std::ranges::find_if(inputs, is_weights) - inputs.begin()));
  }

  /// Each has a row for each member of the batch.
  static std::vector<at::Tensor> inputs_of(const KernelContext& context, const Calls& calls,
                                           const std::vector<TracedOp>& ops) {
    const Runtime& runtime = *context.runtime;
    const auto from_host = [&](const auto& numbers_of) {
      std::vector<double> all;
      for (std::size_t member = 0; member < calls.size(); ++member)
        std::ranges::copy(numbers_of(member), std::back_inserter(all));
      return runtime.upload(all, runtime.arithmetic()).view({std::ssize(ops), -1});
    };
    std::vector<at::Tensor> inputs;
    for (std::size_t index = 0; index < calls.inputs(); ++index) {
      inputs.push_back(is_weights(calls[0].inputs[index])
                           ? trained_part(context, calls.rows(index)).to(runtime.arithmetic())
                           : from_host([&](std::size_t member) {
                               return calls.input<std::vector<double>>(index, member);
                             }));
    }
    if (!ops.front().numbers.empty())
      inputs.push_back(from_host([&](std::size_t member) { return ops[member].numbers; }));
    return inputs;
  }

  std::vector<at::Tensor> compute(const KernelContext& context, const Calls& calls) const {
    const std::vector<TracedOp> ops = calls.all_arguments<TracedOp>();
    const std::vector<at::Tensor> inputs = inputs_of(context, calls, ops);
    const Runner& runner = runner_for(inputs.front());
    PassOptions options{.is_training = true};
    for (const TracedOp& op : ops) options.keys.push_back(static_cast<std::int64_t>(op.key));

    GraphPass pass(options, inputs.front(), 1, false);
    std::vector<c10::IValue> values(program_.example_shapes.size());
    for (const auto& [value, name] : program_.tensors) values[value] = runner.constants->at(name);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      values[program_.inputs.at(i)] =
          pass.hide_models(program_.writes_in_place.empty() ? inputs[i] : inputs[i].clone());
    }
    try {
      Interpreter::Workspace none;
      runner.interpreter.run(pass, values, none, {});
    } catch (const NodeError& error) {
      throw NodeError(text("in its op {}, {}", source_.name, error.what()));
    }
    std::vector<at::Tensor> results;
    for (const int value : program_.outputs)
      results.push_back(pass.show_models(values[value].toTensor()).reshape({std::ssize(ops), -1}));
    return results;
  }

  FunctionSource source_;
  std::string if_not_finite_;
  Program program_;
  ModuleState state_;
  bool may_batch_ = true;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<at::DeviceType, at::DeviceIndex, at::ScalarType>, Runner> runners_;
};

/// Functions are added while other runs compute.
struct LoadedFunctions {
  static std::shared_ptr<const LoadedFunction> at(std::uint64_t id) {
    const std::scoped_lock lock(mutex);
    return std::shared_ptr(by_id.at(id));
  }

  static inline std::mutex mutex;
  static inline std::map<std::uint64_t, std::weak_ptr<const LoadedFunction>> by_id;
};

}  // namespace

std::shared_ptr<const TracedFunction> TracedFunction::load(const ArchiveFiles& files,
                                                           std::uint64_t id,
                                                           const std::string& name,
                                                           std::vector<bool> gives_number) {
  const std::scoped_lock lock(LoadedFunctions::mutex);
  std::erase_if(LoadedFunctions::by_id, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const LoadedFunction>& entry = LoadedFunctions::by_id[id];
  std::shared_ptr<const LoadedFunction> function = entry.lock();
  if (function) return function;
  FunctionSource source{id, name, {gives_number.begin(), gives_number.end()}};
  for (const std::string& file : files.names) source.files.push_back({file});
  ExportArchive archive = read_export_archive({files.names, [&](const std::string& file) {
                                                 TensorBytes bytes = files.read(file);
                                                 source.bytes_of(file) = std::string_view(bytes);
                                                 return bytes;
                                               }});
  entry = function = std::make_shared<const LoadedFunction>(
      TracedFunction{id, std::move(gives_number)}, std::move(archive), std::move(source));
  return function;
}

std::vector<std::string> TracedFunction::pack_all_but(std::set<std::uint64_t>& known) {
  const std::scoped_lock lock(LoadedFunctions::mutex);
  std::vector<std::string> packed;
  for (const auto& [function_id, entry] : LoadedFunctions::by_id) {
    const std::shared_ptr<const LoadedFunction> function = entry.lock();
    if (!function || !known.insert(function_id).second) continue;
    const OpArguments source = OpArguments::of(function->source());
    packed.emplace_back(reinterpret_cast<const char*>(source.words().data()),
                        std::span(source.words()).size_bytes());
  }
  return packed;
}

std::shared_ptr<const TracedFunction> TracedFunction::unpack(std::string_view bytes) {
  std::vector<std::uint64_t> words(bytes.size() / sizeof(std::uint64_t));
  bytes.copy(reinterpret_cast<char*>(words.data()), bytes.size());
  auto source = OpArguments(std::move(words)).as<FunctionSource>();
  ArchiveFiles files{.read = [&](const std::string& file) {
    return TensorBytes(std::string_view(source.bytes_of(file)));
  }};
  for (const FunctionSource::File& file : source.files) files.names.insert(file.name);
  return load(files, source.id, source.name,
              {source.gives_number.begin(), source.gives_number.end()});
}

void add_traced_kernel(std::map<OpCode, Kernel>& table) {
  table[TracedOp::kOp.code] = {
      [](const KernelContext& context, const Calls& calls) {
        return LoadedFunctions::at(calls.arguments<TracedOp>().function)->run(context, calls);
      },
      [](const KernelContext& context, const Op& given) {
        const auto op = given.arguments.as<TracedOp>();
        return LoadedFunctions::at(op.function)->kind(context, op);
      }};
}

}  // namespace starling

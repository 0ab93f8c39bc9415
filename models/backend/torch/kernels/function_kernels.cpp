#include <ATen/ATen.h>

#include "models/backend/torch/kernels/kernels.h"
#include "models/backend/torch/training/model_passes.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using FunctionInput = Function::Input;

bool is_a_handle(const FunctionInput& input) {
  return input.kind > FunctionInput::Kind::kPlaces && input.kind != FunctionInput::Kind::kNumbers;
}

/// `numbers_of(member)` gives each row.
at::Tensor rows_from_host(const Runtime& runtime, std::size_t members, const auto& numbers_of) {
  std::vector<double> all;
  for (std::size_t member = 0; member < members; ++member)
    std::ranges::copy(numbers_of(member), std::back_inserter(all));
  return runtime.upload(all, runtime.arithmetic()).view({static_cast<std::int64_t>(members), -1});
}

/// A DivergenceWatch keeps only a pointer to its cause.
const char* lasting(std::string cause) {
  static std::mutex mutex;
  static std::set<std::string> all;
  const std::scoped_lock lock(mutex);
  return all.insert(std::move(cause)).first->c_str();
}

at::Tensor checked_result(const KernelContext& context, const Calls& calls, const at::Tensor& rows,
                          const char* cause, at::ScalarType type) {
  // A copy, since a result may be one of the inputs and will later be overwritten.
  at::Tensor stored = rows.to(type, false, /*copy=*/true, at::MemoryFormat::Contiguous);
  context.divergence->require_finite(calls, stored, cause);
  if (!rows.is_floating_point() && stored.element_size() < 4 &&
      !stored.to(rows.dtype()).equal(rows))
    throw std::invalid_argument(
        "it makes whole numbers that are too large for 16 bits; set runtime.dtype to float32");
  if (!rows.is_floating_point()) {
    constexpr std::int64_t kLargestExact = 1 << 24;
    const at::Tensor is_beyond = rows.to(at::kLong).abs().gt(kLargestExact);
    context.divergence->require_finite(
        calls, stored.masked_fill(is_beyond, INFINITY),
        "it made a whole number beyond 2^24, which a Tensor cannot hold");
  }
  return stored;
}

std::vector<Outputs> traced_kernel(const KernelContext& context, const Calls& calls) {
  const Runtime& runtime = *context.runtime;
  MinibatchPerModel none{.examples = ExamplesPerModel(calls.size())};
  for (const TracedOp& op : calls.all_arguments<TracedOp>()) {
    none.losses.push_back({.objective = Objective{op.function, op.numbers}});
    none.keys.push_back(static_cast<std::int64_t>(op.key));
  }
  const SharedFunction function = published_function(none.losses.front().objective->function);
  const at::Tensor no_weights =
      at::empty({std::ssize(none.keys), 0}, runtime.options().dtype(runtime.arithmetic()));
  const FunctionPasses& functions = context.train->functions();
  const FunctionInputs inputs = function_inputs(context, calls, 0, none.losses);
  const std::vector<at::Tensor> results =
      functions.results(functions.pass_on(none, no_weights, inputs, true), inputs, true);
  const char* cause = lasting(text("its op {} gave infinity or NaN", function->name));
  std::vector<Outputs> outputs(calls.size());
  for (std::size_t place = 0; place < results.size(); ++place) {
    const Function::Result::Kind kind = function->results[place].kind;
    const bool is_number = kind == Function::Result::Kind::kNumber;
    at::Tensor rows =
        checked_result(context, calls, results[place], cause,
                       is_number ? runtime.arithmetic() : runtime.options().dtype().toScalarType());
    if (is_number) {
      const std::vector<double> numbers = Runtime::to_host(rows);
      for (std::size_t member = 0; member < calls.size(); ++member)
        outputs[member].emplace_back(std::vector{numbers[member]});
      continue;
    }
    if (kind == Function::Result::Kind::kWeights) {
      // Such a function has no batch, and its plain numbers come last.
      const auto first =
          std::ranges::find(function->inputs, FunctionInput::Kind::kWeights, &FunctionInput::kind);
      if (context.layout(first->size).has_statistics())
        rows = with_statistics_from(rows, calls.rows(first - function->inputs.begin()));
    }
    std::vector<Outputs> own = calls.results({rows});
    for (std::size_t member = 0; member < calls.size(); ++member)
      outputs[member].push_back(std::move(own[member].front()));
  }
  return outputs;
}

Batching::Kind traced_kind(const KernelContext& context, const Op& given) {
  const LinkedFunction& linked =
      context.train->functions().linked({given.arguments.as<TracedOp>().function}, true);
  const Function& function = *linked.function;
  std::int64_t longest = 1;
  for (const FunctionInput& input : function.inputs)
    longest = std::max(longest, c10::multiply_integers(input.shape));
  Batching::Kind kind = context.kind_holding(
      function.id, (std::ssize(function.inputs) + std::ssize(function.program.nodes)) * longest);
  if (!linked.why_alone.empty()) kind.most = 1;
  if (std::ranges::count(function.results, Function::Result::Kind::kNumber,
                         &Function::Result::kind) > 0)
    kind.priority = Batching::Priority::kReadOut;
  return kind;
}

std::vector<Outputs> forward_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<ForwardOp> ops = calls.all_arguments<ForwardOp>();
  MinibatchSchedule schedule;
  for (std::size_t member = 0; member < calls.size(); ++member)
    schedule.add(ops[member].pass, calls.input<SharedExamples>(1, member)->ids);
  const MinibatchPerModel& whole = schedule.at(0);
  const FunctionInputs inputs = function_inputs(context, calls, 2, whole.losses);
  const at::Tensor weights = context.runtime->for_training(calls.rows(0));
  const std::int64_t length = std::ssize(whole.examples.front());
  const std::int64_t count = ops.front().is_per_example
                                 ? context.runtime->pass_sizes().evaluation_chunk(
                                       context.layout(whole.size), weights.size(0))
                                 : std::max<std::int64_t>(length, 1);
  std::vector<std::vector<at::Tensor>> parts;
  for (std::int64_t first = 0; first == 0 || first < length; first += count) {
    MinibatchPerModel some = whole;
    for (std::span<const ExampleId>& own : some.examples)
      own = own.subspan(first, std::min(count, length - first));
    const std::vector<at::Tensor> made =
        context.train->results(some, weights, inputs, ops.front().is_training);
    parts.resize(made.size());
    for (std::size_t i = 0; i < made.size(); ++i) parts[i].push_back(made[i]);
  }
  std::vector<at::Tensor> results;
  for (const std::vector<at::Tensor>& own : parts)
    results.push_back(stored_result(context, calls, at::cat(own, 1)));
  return calls.results(results);
}

Batching::Kind forward_kind(const KernelContext& context, const Op& given) {
  const auto op = given.arguments.as<ForwardOp>();
  ForwardOp key = op;
  key.pass = shared_part(op.pass);
  key.pass.examples = op.pass.batches.examples_seen(op.pass.examples);
  Batching::Kind kind = training_kind(context, op.pass, OpArguments::of(key));
  const SharedPass mode = op.is_training ? SharedPass::kGradients : SharedPass::kEvaluations;
  if (context.runtime->is_batched() &&
      context.train->passes_for(op.pass.size, ExamplesPerModel(2), op.pass.loss, mode).size() > 1)
    kind.most = 1;
  return kind;
}

}  // namespace

std::size_t handles_of(const Loss& loss) {
  if (!loss.objective) return 0;
  const SharedFunction function = published_function(loss.objective->function);
  return function->models.size() - 1 + std::ranges::count_if(function->inputs, is_a_handle);
}

FunctionInputs function_inputs(const KernelContext& context, const Calls& calls, std::size_t first,
                               const std::vector<Loss>& losses) {
  if (!losses.front().objective) return {};
  const Runtime& runtime = *context.runtime;
  const Objective& objective = *losses.front().objective;
  const SharedFunction function = published_function(objective.function);
  const auto from_host = [&](const auto& numbers_of) {
    return rows_from_host(runtime, calls.size(), numbers_of);
  };
  FunctionInputs inputs;
  const auto next_rows = [&] { return calls.rows(first++); };
  for (std::size_t model = 1; model < function->models.size(); ++model)
    inputs.frozen.push_back(runtime.for_training(next_rows()));
  for (const FunctionInput& input : function->inputs) {
    using enum FunctionInput::Kind;
    at::Tensor& given = inputs.given.emplace_back();
    if (input.kind == kTensor) given = next_rows();
    if (input.kind == kWeights)
      given = next_rows().narrow(1, 0, context.layout(input.size).trainable);
    if (input.kind == kNumbers)
      given = from_host([&](std::size_t member) { return losses[member].objective->numbers; });
    if (input.kind != kNumber) continue;
    given = from_host(
        [&](std::size_t member) { return calls.input<std::vector<double>>(first, member); });
    ++first;
  }
  if (!objective.task_loss.class_weights.empty()) {
    inputs.given.push_back(from_host(
        [&](std::size_t member) { return losses[member].objective->task_loss.class_weights; }));
  }
  if (objective.task_loss.masks_logits) {
    inputs.given.push_back(from_host([&](std::size_t member) {
      std::vector<double> mask(context.problem->data->classes);
      for (const Label label : losses[member].only_labels) mask.at(label) = 1;
      return mask;
    }));
  }
  for (std::size_t member = 0;
       member < calls.size() && function->reads(FunctionInput::Kind::kPlaces); ++member) {
    auto places = std::make_shared<std::unordered_map<ExampleId, std::int64_t>>();
    const ExampleIds& all = calls.input<SharedExamples>(1, member)->ids;
    for (std::int64_t place = 0; place < std::ssize(all); ++place)
      places->emplace(all[place], place);
    inputs.places.push_back(std::move(places));
  }
  return inputs;
}

at::Tensor stored_result(const KernelContext& context, const Calls& calls, const at::Tensor& rows) {
  return checked_result(context, calls, rows, "a tensor that it computed is not finite",
                        context.runtime->options().dtype().toScalarType());
}

void add_function_kernels(std::map<OpCode, Kernel>& table) {
  table[TracedOp::kOp.code] = {traced_kernel, traced_kind};
  table[ForwardOp::kOp.code] = {forward_kernel, forward_kind};
}

}  // namespace starling

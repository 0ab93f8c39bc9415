#include "models/backend/torch/tracing/recorder.h"

#include <ATen/ATen.h>
#include <ATen/InferSize.h>
#include <torch/library.h>

#include "models/backend/torch/tracing/library_calls.h"
#include "models/backend/torch/tracing/lowerings.h"
#include "sim/io/strings.h"

namespace starling::compiler {
namespace {

/// It lies below autograd and above the back ends, and PyTorch itself leaves it unused.
constexpr c10::DispatchKey kRecordingKey = c10::DispatchKey::Fake;
constexpr c10::DispatchKeySet kBelowRecording(c10::DispatchKeySet::FULL_AFTER, kRecordingKey);

thread_local Recorder* recorder_of_thread = nullptr;

void record_call(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                 torch::jit::Stack* stack) {
  if (recorder_of_thread == nullptr) {
    op.redispatchBoxed(keys & kBelowRecording, stack);
    return;
  }
  const c10::impl::ExcludeDispatchKeyGuard once(kRecordingKey);
  recorder_of_thread->record(op, keys & kBelowRecording, *stack);
}

c10::DispatchKey recording_key() {
  // It is never freed, since LibTorch's dispatcher may be gone by then.
  [[maybe_unused]] static const auto* const library = [] {
    auto* made = new torch::Library(torch::Library::IMPL, "_", kRecordingKey, __FILE__, __LINE__);
    made->fallback(torch::CppFunction::makeFromBoxedFunction<record_call>());
    return made;
  }();
  return kRecordingKey;
}

void forbid_reading(const c10::Storage& storage) {
  storage.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_(
      "an op looks at its numbers to decide what to do");
}

bool gives_only_views(const c10::OperatorHandle& op) {
  const std::string& name = op.schema().name();
  const std::vector<c10::Argument>& results = op.schema().returns();
  return op.hasTag(at::Tag::inplace_view) || name == "aten::_unsafe_view" ||
         name.starts_with("aten::unsafe_split") ||
         (!results.empty() && results[0].alias_info() != nullptr &&
          !results[0].alias_info()->isWrite());
}

bool gives_tensors(const c10::FunctionSchema& schema) {
  return std::ranges::all_of(schema.returns(), [](const c10::Argument& result) {
    return result.type()->isSubtypeOf(*c10::TensorType::get()) ||
           result.type()->isSubtypeOf(*c10::ListType::ofTensors());
  });
}

}  // namespace

Recorder::Recorder(at::ScalarType type, int first_constant, bool keeps_strides)
    : type_(type),
      first_constant_(first_constant),
      keeps_strides_(keeps_strides),
      recording_(recording_key()) {
  recorder_of_thread = this;
}

Recorder::~Recorder() { recorder_of_thread = nullptr; }

Recorder* Recorder::active() { return recorder_of_thread; }

at::Tensor Recorder::hollow(const View& whole, at::ScalarType type) {
  const c10::Storage storage(c10::Storage::use_byte_size_t(),
                             whole.count() * c10::elementSize(type),
                             c10::DataPtr(nullptr, at::kCPU));
  forbid_reading(storage);
  bindings_[storage.unsafeGetStorageImpl()] = {storage, type, whole.buffer};
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKey::CPU, c10::scalarTypeToTypeMeta(type));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      as_array(whole.sizes), as_array(dense_strides(whole.sizes, whole.order())));
  return tensor;
}

at::Tensor Recorder::input(int region, at::IntArrayRef sizes, at::ScalarType type) {
  return hollow(graph.given(region, extents_of(sizes)), type);
}

View Recorder::add_constant(const at::Tensor& contiguous) {
  constants.push_back(contiguous);
  return graph.given(first_constant_ + static_cast<int>(constants.size()) - 1,
                     extents_of(contiguous.sizes()),
                     contiguous.scalar_type() == type_ ? 0 : contiguous.element_size());
}

at::Tensor Recorder::share(const at::Tensor& tensor) {
  if (tensor.numel() == 0 || !tensor.is_contiguous()) return tensor;
  return hollow(add_constant(tensor), tensor.scalar_type());
}

at::Tensor Recorder::draw(const Node::OfDraw& draws, at::IntArrayRef sizes,
                          const at::Tensor& like) {
  Extents order = plain_order(std::ssize(sizes));
  if (like.defined() && like.sizes() == sizes && !sizes.empty() && sizes[0] == draws.examples) {
    order = read(like).order();
    const auto first = std::ranges::find(order, 0);
    std::rotate(order.begin(), first, first + 1);
  }
  const View made = graph.allocate(extents_of(sizes), order);
  if (made.count() == 0) return give(made, type_);
  return hollow(graph.add({.kind = Node::Kind::kDraw, .outputs = {made}, .detail = draws}), type_);
}

bool Recorder::is_hollow(const at::Tensor& tensor) const {
  return tensor.defined() && tensor.has_storage() &&
         bindings_.contains(tensor.storage().unsafeGetStorageImpl());
}

Recorder::Binding& Recorder::binding_of(const at::Tensor& tensor) {
  Binding& binding = bindings_.at(tensor.storage().unsafeGetStorageImpl());
  if (binding.type != tensor.scalar_type())
    throw Untraceable("it reads the bits of one type as another");
  return binding;
}

bool Recorder::is_held_as_numbers(const at::Tensor& tensor) const {
  if (!is_hollow(tensor)) return tensor.scalar_type() == type_ || tensor.scalar_type() == at::kBool;
  return graph.buffers[bindings_.at(tensor.storage().unsafeGetStorageImpl()).buffer].item_bytes ==
         0;
}

View Recorder::stored(const at::Tensor& tensor, bool may_be_private) {
  const Binding& binding = binding_of(tensor);
  if (binding.is_private && !may_be_private)
    throw Untraceable("it uses the indices that a pooling gives");
  View view = graph.literal(0, extents_of(tensor.sizes()));
  view.buffer = binding.buffer;
  view.offset = tensor.storage_offset();
  view.strides = extents_of(tensor.strides());
  return view;
}

View Recorder::capture(const at::Tensor& tensor) {
  const Extents sizes = extents_of(tensor.sizes());
  if (tensor.numel() == 0) return graph.literal(0, sizes);
  at::Tensor numbers = tensor.detach();
  for (std::int64_t axis = 0; axis < numbers.dim(); ++axis) {
    if (numbers.stride(axis) == 0) numbers = numbers.narrow(axis, 0, 1);
  }
  if (numbers.numel() == 1) return graph.literal(numbers.item<double>(), sizes);
  numbers = numbers.to(type_, false, /*copy=*/true, at::MemoryFormat::Contiguous);
  const at::Tensor first = numbers.view(-1)[0];
  if (numbers.equal(first.expand_as(numbers))) return graph.literal(first.item<double>(), sizes);
  auto known = std::ranges::find_if(
      captured_, [&](const auto& earlier) { return earlier.first.equal(numbers); });
  if (known == captured_.end()) known = captured_.emplace(known, numbers, add_constant(numbers));
  return known->second.expanded(sizes);
}

View Recorder::read(const at::Tensor& tensor) {
  const c10::impl::ExcludeDispatchKeyGuard unrecorded(kRecordingKey);
  if (!is_hollow(tensor) || tensor.numel() == 0) return capture(tensor);
  if (is_held_as_numbers(tensor)) return graph.before_copies(stored(tensor));
  static const c10::OperatorHandle convert =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::_to_copy", "");
  return stored(record_library_call(*this, convert, {tensor, type_, {}, {}, {}, false, {}})
                    .front()
                    .toTensor());
}

at::Tensor Recorder::give(const View& value, at::ScalarType type,
                          const std::optional<Extents>& order) {
  if (value.count() == 0) return at::empty(as_array(value.sizes), type);
  const Extents wanted = order.value_or(value.order());
  return hollow(graph.is_whole(value.permuted(wanted)) ? value : graph.copy(value, wanted), type);
}

void Recorder::hollow_out(const at::Tensor& tensor) {
  const at::Tensor all = tensor.detach().as_strided(
      {static_cast<std::int64_t>(tensor.storage().nbytes() / tensor.element_size())}, {1}, 0);
  const View before =
      is_held_as_numbers(tensor) ? graph.copy(capture(all), {0}) : add_constant(all.clone());
  forbid_reading(tensor.storage());
  bindings_[tensor.storage().unsafeGetStorageImpl()] = {tensor.storage(), tensor.scalar_type(),
                                                        before.buffer};
}

void Recorder::assign(const at::Tensor& target, const View& value) {
  if (target.numel() == 0) return;
  if (!is_hollow(target)) hollow_out(target);
  View place = stored(target);
  const Index count = graph.buffers[place.buffer].count;
  const bool is_all = place.count() == count && target.is_non_overlapping_and_dense();
  if (!is_all && !is_held_as_numbers(target)) {
    assign(target, give(value, target.scalar_type()));
    return;
  }
  Binding& binding = binding_of(target);
  if (binding.has_a_copy_for_a_view || place.distinct_count() != place.count())
    throw Untraceable("it writes into memory that several of its tensors show");
  View before = place;
  before.offset = 0;
  before.sizes = {count};
  before.strides = {1};
  binding.buffer = place.buffer =
      (is_all ? graph.allocate({count}) : graph.copy(before, {0})).buffer;
  graph.add({.inputs = {value.expanded(place.sizes)}, .outputs = {place}, .overwrites = !is_all});
}

void Recorder::assign(const at::Tensor& target, const at::Tensor& source) {
  if (target.numel() == 0) return;
  if (!is_hollow(target)) hollow_out(target);
  if (is_held_as_numbers(source) && is_held_as_numbers(target)) {
    assign(target, read(source));
    return;
  }
  Binding& binding = binding_of(target);
  if (binding.has_a_copy_for_a_view)
    throw Untraceable("it writes into memory that several of its tensors show");
  static const c10::OperatorHandle scatter =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::as_strided_scatter", "");
  const torch::jit::Stack arguments{
      target.detach().as_strided({graph.buffers[binding.buffer].count}, {1}, 0),
      source.expand_as(target), target.sizes(), target.strides(), target.storage_offset()};
  binding.buffer = stored(record_library_call(*this, scatter, arguments).front().toTensor()).buffer;
}

void Recorder::record_view(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                           torch::jit::Stack& stack) {
  const std::string& name = op.schema().name();
  if ((name == "aten::view" || name == "aten::_unsafe_view") &&
      op.schema().overload_name().empty()) {
    c10::IValue& viewed = torch::jit::peek(stack, 0, 2);
    const at::Tensor tensor = viewed.toTensor();
    // The lowerings lay some results out otherwise than ATen, whose own code may count on its way.
    if (!at::detail::computeStride(tensor.sizes(), tensor.strides(),
                                   at::infer_size_dv(stack.back().toDimVector(), tensor.numel()))) {
      viewed = give(read(tensor), tensor.scalar_type(), plain_order(tensor.dim()));
      binding_of(tensor).has_a_copy_for_a_view =
          binding_of(viewed.toTensor()).has_a_copy_for_a_view = true;
    }
  }
  op.redispatchBoxed(keys, &stack);
}

bool Recorder::try_lower(const c10::OperatorHandle& op, const torch::jit::Stack& arguments,
                         torch::jit::Stack& results) {
  const Results made = lower(*this, op.schema(), arguments);
  if (made.empty()) return false;
  if (op.schema().is_mutable()) {
    const at::Tensor& target = arguments.front().toTensor();
    if (made.front().type.value_or(type_) != target.scalar_type()) return false;
    assign(target, made.front().value.value());
    results = {target};
    return true;
  }
  const torch::jit::Stack trial =
      keeps_strides_ ? call_on_stand_ins(*this, op, arguments) : torch::jit::Stack();
  for (const Result& result : made) {
    std::optional<Extents> order = result.order;
    if (keeps_strides_ && result.value && !result.is_private) {
      const at::Tensor& theirs = trial[results.size()].toTensor();
      if (theirs.defined() && theirs.sizes() == as_array(result.value->sizes))
        order = order_of(theirs);
    }
    results.emplace_back(result.value ? give(*result.value, result.type.value_or(type_), order)
                                      : at::Tensor());
    if (result.is_private) make_private(results.back().toTensor());
  }
  return true;
}

void Recorder::record(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                      torch::jit::Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto given = torch::jit::last(stack, schema.arguments().size());
  if (!schema.name().starts_with("aten::") || op.hasTag(at::Tag::nondeterministic_seeded))
    throw Untraceable(schema.name() + " may give other results each time");
  bool has_hollow = false;
  for_each_tensor(given, [&](const at::Tensor& tensor, TensorPlace /*place*/) {
    has_hollow = has_hollow || is_hollow(tensor);
  });
  if (has_hollow && op.hasTag(at::Tag::data_dependent_output))
    throw Untraceable(text("what it does depends on its numbers, through {}", schema.name()));
  if (!has_hollow || !gives_tensors(schema) || schema.name() == "aten::_assert_tensor_metadata") {
    op.redispatchBoxed(keys, &stack);
    return;
  }
  if (gives_only_views(op)) {
    record_view(op, keys, stack);
    return;
  }
  const torch::jit::Stack arguments = torch::jit::pop(stack, given.size());
  const std::optional<std::size_t> written = written_argument(schema);
  torch::jit::Stack results;
  if (!try_lower(op, arguments, results)) {
    results = record_library_call(*this, op, arguments);
    if (written) {
      const at::Tensor& target = arguments[*written].toTensor();
      if (target.sizes() != results.at(0).toTensor().sizes())
        throw Untraceable(schema.name() + " resizes a tensor");
      assign(target, results[0].toTensor());
      results = {target};
    }
  }
  std::ranges::move(results, std::back_inserter(stack));
}

}  // namespace starling::compiler

#include "models/backend/torch/tracing/library_calls.h"
#include "models/backend/torch/tracing/lowerings.h"

// The ops that copy, convert, join and pick numbers.

namespace starling::compiler {
namespace {

/// An index is exact as a number of any floating type below this.
constexpr Index kMostRows = 1 << 24;

/// What the argument at that place asks for.
Extents order_by_format(const Call& call, std::size_t place) {
  const at::Tensor& like = call.tensor(0);
  const at::MemoryFormat format =
      call.has(place) ? call.arguments[place].toMemoryFormat() : at::MemoryFormat::Preserve;
  if (format == at::MemoryFormat::Preserve) return order_of(like);
  Extents order = plain_order(like.dim());
  if (format != at::MemoryFormat::Contiguous)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

at::ScalarType type_asked_for(const Call& call, std::size_t place) {
  return call.has(place) ? call.arguments[place].toScalarType() : call.tensor(0).scalar_type();
}

/// The argument at that place in another type, if that too can be held as numbers.
Results converted(const Call& call, std::size_t place, at::ScalarType type,
                  const std::optional<Extents>& order = {}) {
  const c10::IValue& given = call.arguments[place];
  const bool is_held = given.isTensor()
                           ? call.recorder.is_held_as_numbers(given.toTensor())
                           : given.isDouble() || given.isBool() ||
                                 (given.isInt() && std::abs(given.toInt()) < kMostRows);
  if (type == call.recorder.type() &&
      (is_held || (given.isTensor() && !given.toTensor().is_complex())))
    return {{call[place], type, order}};
  if (!is_held || (type != at::kBool && type != at::kLong)) return {};
  const View numbers = call[place];
  if (given.isTensor() &&
      (given.toTensor().scalar_type() == type || given.toTensor().scalar_type() == at::kBool))
    return {{numbers, type, order}};
  return {
      {type == at::kBool ? 1 - equal(numbers, 0) : map(MapOp::kTruncate, {numbers}), type, order}};
}

/// Its second argument, in the place of its first.
Results filled(const Call& call) {
  Results made = converted(call, 1, call.tensor(0).scalar_type());
  for (Result& result : made)
    result.value = result.value->expanded(extents_of(call.tensor(0).sizes()));
  return made;
}

/// Such a tensor depends on no numbers, so it may as well be one that has them.
void add_tensors_alike(Lowerings& table) {
  const auto add = [&](std::initializer_list<const char*> names, std::optional<double> number) {
    table.add(
        names,
        [number](const Call& call) {
          const std::size_t options = number ? 1 : 2;
          const at::ScalarType type = type_asked_for(call, options);
          if (type != call.recorder.type()) return Results();
          const View same = call.recorder.graph.literal(number ? *number : call.number(1),
                                                        extents_of(call.tensor(0).sizes()));
          return Results{{same, type, order_by_format(call, options + 4)}};
        },
        Lowering::Takes::kAny);
  };
  add({"zeros_like", "empty_like"}, 0);
  add({"ones_like"}, 1);
  add({"full_like"}, std::nullopt);
  table.add(
      {"new_zeros", "new_empty"},
      [](const Call& call) {
        return type_asked_for(call, 2) == call.recorder.type()
                   ? Results{call.recorder.graph.literal(0, call.wholes(1))}
                   : Results();
      },
      Lowering::Takes::kAny);
}

Results joined(const Call& call, bool stacks) {
  const std::vector<at::Tensor> tensors = call.arguments[0].toTensorVector();
  const at::ScalarType type = tensors.front().scalar_type();
  Assembly assembly;
  Index length = 0;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.scalar_type() != type || !call.recorder.is_held_as_numbers(tensor)) return {};
    if (tensor.numel() == 0) continue;
    assembly.axis = call.axis(1, tensor.dim() + (stacks ? 1 : 0));
    const View part =
        stacks ? call.recorder.read(tensor).unsqueezed(assembly.axis) : call.recorder.read(tensor);
    assembly.parts[std::exchange(length, length + part.sizes[assembly.axis])] = part;
    assembly.sizes = part.sizes;
  }
  if (assembly.parts.empty()) return {};
  assembly.sizes[assembly.axis] = length;
  return {{assembly.parts.size() == 1 ? assembly.parts[0] : assemble(assembly), type}};
}

View among_zeros(Recorder& recorder, const Assembly& assembly) {
  View whole = assemble(assembly);
  recorder.assemblies.set(whole, assembly);
  return whole;
}

Results slice_backward(const Call& call) {
  if (call.whole(5) != 1) return {};
  const Extents sizes = call.wholes(1);
  const Index axis = call.axis(2, std::ssize(sizes));
  const Index start = call.whole(3) + (call.whole(3) < 0 ? sizes[axis] : 0);
  if (call[0].sizes == sizes) return {call[0]};
  return {among_zeros(call.recorder, {sizes, axis, {{std::max<Index>(start, 0), call[0]}}})};
}

View select_backward(const Call& call) {
  const Extents sizes = call.wholes(1);
  const Index axis = call.axis(2, std::ssize(sizes));
  return among_zeros(call.recorder,
                     {sizes, axis, {{call.axis(3, sizes[axis]), call[0].unsqueezed(axis)}}});
}

Results padded(const Call& call) {
  const Extents pads = call.wholes(1);
  View made = call[0];
  for (Index pair = 0; 2 * pair < std::ssize(pads); ++pair) {
    const Index axis = made.axes() - 1 - pair;
    const Index before = pads[2 * pair];
    const Index after = pads[(2 * pair) + 1];
    Extents sizes = made.sizes;
    sizes[axis] += before + after;
    const Index kept = made.sizes[axis] + std::min<Index>(before, 0) + std::min<Index>(after, 0);
    if (kept <= 0) return {};
    made = made.narrowed(axis, std::max<Index>(-before, 0), kept);
    if (made.sizes != sizes)
      made = assemble({sizes, axis, {{std::max<Index>(before, 0), made}}}, call.number(2));
  }
  return {made};
}

View as_table(const View& rows) {
  return rows.graph->reshape(rows, {rows.size(0), rows.count() / rows.size(0)});
}

Results picked_rows(const View& table, const View& indices) {
  if (table.size(0) >= kMostRows) return {};
  Extents sizes = indices.sizes;
  sizes.insert(sizes.end(), table.sizes.begin() + 1, table.sizes.end());
  return {gather_rows(as_table(table), indices).reshaped(sizes).value()};
}

Results embedding_backward(const Call& call) {
  if (call.flag(4) || call.whole(2) >= kMostRows) return {};
  const View errors = call[0];
  const View rows =
      errors.graph->reshape(errors, {errors.count() / errors.size(-1), errors.size(-1)});
  return {scatter_rows(rows, call[1], {call.whole(2), call.whole(3)})};
}

/// For gather and scatter with one index along their axis: whether each place is the one named.
std::optional<View> places_named(const Call& call) {
  Extents sizes = extents_of(call.tensor(0).sizes());
  if (sizes.empty()) return std::nullopt;
  const Index axis = call.axis(1, std::ssize(sizes));
  const Index length = std::exchange(sizes[axis], 1);
  if (as_array(sizes) != call.tensor(2).sizes() || length >= kMostRows ||
      (call.arguments[3].isTensor() && as_array(sizes) != call.tensor(3).sizes()))
    return std::nullopt;
  const View indices = call[2];
  check_indices(indices, {length});
  return equal(indices, call.counting(length, axis, std::ssize(sizes)));
}

void add_indexing(Lowerings& table) {
  table.add({"embedding"}, [](const Call& c) { return picked_rows(c[0], c[1]); });
  table.add({"embedding_dense_backward"}, embedding_backward);
  table.add({"index_select"}, [](const Call& c) {
    return c.tensor(0).dim() > 0 && c.whole(1) == 0 && c.tensor(2).dim() == 1
               ? picked_rows(c[0], c[2])
               : Results();
  });
  table.add({"index_add"}, [](const Call& c) {
    if (c.tensor(3).dim() == 0 || c.whole(1) != 0 || c.tensor(0).size(0) >= kMostRows)
      return Results();
    const View before = c[0];
    return Results{
        before +
        scatter_rows(as_table(c[3] * c[4]), c[2], {before.size(0)}).reshaped(before.sizes).value()};
  });
  table.add({"gather"}, [](const Call& c) {
    const std::optional<View> named = places_named(c);
    return named ? Results{sum(select(*named, c[0], 0), {c.axis(1, named->axes())})} : Results();
  });
  table.add({"scatter_add"}, [](const Call& c) {
    const std::optional<View> named = places_named(c);
    return named ? Results{c[0] + select(*named, c[3], 0)} : Results();
  });
  table.add({"scatter.src", "scatter.value"}, [](const Call& c) {
    const std::optional<View> named = places_named(c);
    return named ? Results{select(*named, c[3], c[0])} : Results();
  });
}

}  // namespace

std::optional<View> merged_assemblies(Recorder& recorder, const View& one, const View& other) {
  const Assembly* first = recorder.assemblies.find(one);
  const Assembly* second = recorder.assemblies.find(other);
  if (first == nullptr || second == nullptr || first->sizes != second->sizes ||
      first->axis != second->axis)
    return std::nullopt;
  Assembly both = *first;
  for (const auto& [start, part] : second->parts) {
    const auto [place, is_new] = both.parts.emplace(start, part);
    if (!is_new && place->second.sizes != part.sizes) return std::nullopt;
    if (!is_new) place->second = place->second + part;
  }
  const auto overlap = [&](const auto& earlier, const auto& later) {
    return earlier.first + earlier.second.sizes[both.axis] > later.first;
  };
  if (std::ranges::adjacent_find(both.parts, overlap) != both.parts.end()) return std::nullopt;
  return among_zeros(recorder, both);
}

void add_movements(Lowerings& table) {
  constexpr auto kAny = Lowering::Takes::kAny;
  table.add(
      {"clone"},
      [](const Call& c) {
        return converted(c, 0, c.tensor(0).scalar_type(), order_by_format(c, 1));
      },
      kAny);
  table.add(
      {"_to_copy"},
      [](const Call& c) { return converted(c, 0, type_asked_for(c, 1), order_by_format(c, 6)); },
      kAny);
  table.add({"copy", "fill.Scalar", "fill.Tensor"}, filled, kAny);
  table.formula({"zero"}, [](const Call& c) {
    return c.recorder.graph.literal(0, extents_of(c.tensor(0).sizes()));
  });
  add_tensors_alike(table);
  table.add({"cat"}, [](const Call& c) { return joined(c, false); }, kAny);
  table.add({"stack"}, [](const Call& c) { return joined(c, true); }, kAny);
  table.add({"slice_backward"}, slice_backward);
  table.formula({"select_backward"}, select_backward);
  table.add({"constant_pad_nd"}, padded);
  table.formula({"flip"}, [](const Call& c) {
    View turned = c[0];
    for (const Index axis : c.wholes(1).empty() ? Extents() : c.axes(1, turned.axes()))
      turned = turned.reversed(axis);
    return turned;
  });
  add_indexing(table);
}

}  // namespace starling::compiler

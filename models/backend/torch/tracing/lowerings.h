#pragma once

#include <functional>

#include "models/backend/torch/tracing/recorder.h"

// A lowering writes one of ATen's ops as nodes of a graph.

namespace starling::compiler {

struct Result {
  Result() = default;
  Result(const View& view) : value(view) {}  // NOLINT(google-explicit-constructor)
  Result(const View& view, at::ScalarType type, std::optional<Extents> order = {})
      : value(view), type(type), order(std::move(order)) {}

  std::optional<View> value;           ///< Nothing stands for an undefined tensor.
  std::optional<at::ScalarType> type;  ///< If it is not that of the arithmetic.
  std::optional<Extents> order;        ///< If the op promises one.
  bool is_private = false;             ///< See Recorder::make_private().
};
/// There are none if the call is left to the library.
using Results = std::vector<Result>;

/// The arguments of a call, by their places in its schema.
class Call {
 public:
  Call(Recorder& recorder, const torch::jit::Stack& arguments)
      : recorder(recorder), arguments(arguments) {}

  /// A tensor or a number.
  View operator[](std::size_t place) const;
  bool has(std::size_t place) const;
  std::optional<View> optional(std::size_t place) const {
    return has(place) ? std::optional((*this)[place]) : std::nullopt;
  }
  const at::Tensor& tensor(std::size_t place) const { return arguments[place].toTensor(); }
  double number(std::size_t place) const { return arguments[place].toScalar().toDouble(); }
  Index whole(std::size_t place) const { return arguments[place].toInt(); }
  bool flag(std::size_t place) const { return arguments[place].toBool(); }
  Extents wholes(std::size_t place) const { return extents_of(arguments[place].toDimVector()); }
  /// Of an array with so many, where one below 0 counts from the last.
  Index axis(std::size_t place, Index axes) const {
    return c10::maybe_wrap_dim(whole(place), axes, false);
  }
  /// One, a list, or all if there are none.
  Extents axes(std::size_t place, Index count) const;
  /// Whether a backward op is asked for that gradient. Its last argument says so.
  bool wants(std::size_t gradient) const { return arguments.back().toBoolList()[gradient]; }
  /// 0, 1 and so on along one axis of so many.
  View counting(Index count, Index axis, Index axes) const;

  Recorder& recorder;
  const torch::jit::Stack& arguments;
};

struct Lowering {
  /// Which calls it is tried on.
  enum class Takes : std::uint8_t {
    kNumbers,  ///< Those that ATen would compute in the type of the arithmetic.
    kAny,
  };
  std::function<Results(const Call&)> write;
  Takes takes = Takes::kNumbers;
};

/// By name without `aten::`, and after a dot by overload. It also serves the op's form that writes
/// in place.
class Lowerings {
 public:
  void add(std::initializer_list<const char*> names, std::function<Results(const Call&)> write,
           Lowering::Takes takes = Lowering::Takes::kNumbers);
  /// For an op with one result, which it never leaves to the library.
  void formula(std::initializer_list<const char*> names, View (*write)(const Call&));
  const Lowering* find(const std::string& name) const;

 private:
  std::unordered_map<std::string, Lowering> table_;
};

void add_arithmetic(Lowerings& table);
void add_activations(Lowerings& table);
void add_movements(Lowerings& table);
void add_reductions(Lowerings& table);
void add_norms(Lowerings& table);
void add_layers(Lowerings& table);
void add_poolings(Lowerings& table);

Results lower(Recorder& recorder, const c10::FunctionSchema& schema,
              const torch::jit::Stack& arguments);

/// The sum of two arrays that are zeros but for different parts, without adding.
std::optional<View> merged_assemblies(Recorder& recorder, const View& one, const View& other);
/// As [examples, channels, all else], if a view can show it so.
inline View as_channels(const View& x) {
  return x.reshaped({x.size(0), x.size(1), x.count() / (x.size(0) * x.size(1))}).value_or(x);
}

/// ReLU's backward pass on what a pooling gave, which is smaller, if `errors` come from one.
std::optional<View> rectified_before_unpooling(Recorder& recorder, const View& errors,
                                               const View& rectified);
/// If `errors` are zeros but at the numbers of `x` that won a pooling: those errors, and those
/// numbers.
std::optional<std::pair<View, View>> at_the_winners(const View& errors, const View& x);
/// For such errors, errors × scale + x × slope + intercept in one pass, if the windows lie side by
/// side.
std::optional<View> unpooled_through_a_norm(const View& errors, const View& x,
                                            const std::array<View, 3>& by_channel);

}  // namespace starling::compiler

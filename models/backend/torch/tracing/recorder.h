#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <unordered_map>

#include "models/backend/cpu/compiler/operations.h"

namespace starling::compiler {

/// Why a pass cannot be compiled, such as that what it does depends on its numbers.
struct Untraceable : std::runtime_error {
  using runtime_error::runtime_error;
};

/// While it lives, this thread's ATen calls are written into a graph, below autograd, so that a
/// backward pass is too. They work on hollow tensors, which have sizes and strides but no numbers.
/// Whatever looks at those fails, so a graph cannot depend on the data that it was traced with.
/// Calls on other tensors alone just run, and their results become constants.
class Recorder {
 public:
  /// What a lowering knows of a value, beyond its node.
  template <class Fact>
  class Notes {
   public:
    void set(const View& value, Fact fact) {
      facts_.insert_or_assign(value.buffer, std::pair(value, std::move(fact)));
    }
    const Fact* find(const View& value) const {
      const auto found = facts_.find(value.buffer);
      return found != facts_.end() && found->second.first == value ? &found->second.second
                                                                   : nullptr;
    }

   private:
    std::unordered_map<int, std::pair<View, Fact>> facts_;
  };

  /// `type` is that of the arithmetic. Regions from `first_constant` on are its own. With
  /// `keeps_strides`, each result has the strides that ATen would give it, as a program needs that
  /// writes through views.
  Recorder(at::ScalarType type, int first_constant, bool keeps_strides);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Null unless this thread is being recorded.
  static Recorder* active();

  at::ScalarType type() const { return type_; }
  /// A tensor that each run gives as numbers of the arithmetic's type, whatever its own is.
  at::Tensor input(int region, at::IntArrayRef sizes, at::ScalarType type);
  /// A hollow twin of a contiguous tensor that never changes, and is not copied.
  at::Tensor share(const at::Tensor& tensor);
  /// Uniform draws or dropout's factors, laid out as `like` if that is defined.
  at::Tensor draw(const Node::OfDraw& draws, at::IntArrayRef sizes, const at::Tensor& like = {});

  bool is_hollow(const at::Tensor& tensor) const;
  /// Whether read() loses nothing of it.
  bool is_held_as_numbers(const at::Tensor& tensor) const;
  /// As numbers of the arithmetic's type, wherever they are best read from.
  View read(const at::Tensor& tensor);
  /// A hollow tensor, with exactly its strides, and its own type if it is not held as numbers.
  View stored(const at::Tensor& tensor, bool may_be_private = false);
  /// A new hollow tensor. Its axes lie in `order`, or else as the value's do.
  at::Tensor give(const View& value, at::ScalarType type, const std::optional<Extents>& order = {});
  /// Makes its numbers mean nothing to any op but the one lowering that knows them.
  void make_private(const at::Tensor& tensor) { binding_of(tensor).is_private = true; }
  /// Writes into a tensor, as all its views then show.
  void assign(const at::Tensor& target, const View& value);

  /// For the dispatcher.
  void record(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);

  Graph graph;
  std::vector<at::Tensor> constants;            ///< By region.
  std::map<std::string, double> library_flops;  ///< By op.
  Notes<Assembly> assemblies;                   ///< Zeros, but for these parts.
  Notes<View> exponentials, sums_along_last_axis;
  Notes<bool> sums_to_zero_by_channel;  ///< As the gradient of what a batch norm centres does.
  /// For the winners of a pooling that a ReLU was moved behind: what that was given, before and
  /// after.
  Notes<std::pair<View, View>> moved_relus;

 private:
  struct Binding {
    c10::Storage storage;
    at::ScalarType type{};
    int buffer = 0;
    bool is_private = false;
    bool has_a_copy_for_a_view = false;
  };

  Binding& binding_of(const at::Tensor& tensor);
  at::Tensor hollow(const View& whole, at::ScalarType type);
  View add_constant(const at::Tensor& contiguous);
  View capture(const at::Tensor& tensor);
  void hollow_out(const at::Tensor& tensor);
  void assign(const at::Tensor& target, const at::Tensor& source);
  void record_view(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   torch::jit::Stack& stack);
  bool try_lower(const c10::OperatorHandle& op, const torch::jit::Stack& arguments,
                 torch::jit::Stack& results);

  at::ScalarType type_;
  int first_constant_;
  bool keeps_strides_;
  std::unordered_map<const c10::StorageImpl*, Binding> bindings_;
  std::vector<std::pair<at::Tensor, View>> captured_;
  c10::impl::IncludeDispatchKeyGuard recording_;
};

inline Extents extents_of(at::IntArrayRef sizes) { return {sizes.begin(), sizes.end()}; }
inline at::IntArrayRef as_array(const Extents& sizes) { return {sizes.data(), sizes.size()}; }

}  // namespace starling::compiler

#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "models/spec/model_graph.h"
#include "models/spec/module_state.h"

namespace starling {

/// In a shape, the axis that runs over the examples of a batch. One with several rows for each is a
/// multiple of this.
inline constexpr std::int64_t kEachExample = -1;

/// The FLOPs of one pass, which depend on how many examples it has.
struct FlopCount {
  /// Of several passes, which have that many examples between them.
  double of(std::int64_t passes, std::int64_t examples) const;
  /// Adds `flops` times the number of examples to the power of `degree`.
  void add(double flops, std::int64_t degree);

  double fixed = 0;
  double each = 0;
  double each_pair = 0;
};

struct PassFlops {
  FlopCount forward;
  FlopCount gradient;  ///< The forward pass included.
};

/// A function of tensors, such as a loss, as calls of ATen ops. Both C++ and Python are traced into
/// this form. Three further ops stand for what link() fills in:
///
/// - starling::forward runs the `model`th of `models` on `x`, from one hidden value to another.
///   Its `rows` counts the rows of `x`, or if it is below 0, those for each example.
/// - starling::parameter gives that model's tensor of some `name`.
/// - starling::loss gives the loss that the config's `train` describes, of `output` and `target`.
struct Function {
  struct Input {
    enum class Kind : std::uint8_t {
      kFeatures,
      kTargets,
      kPlaces,   ///< Where each example of the batch stands among all that it was drawn from.
      kWeights,  ///< The trained numbers of a handle, flat.
      kTensor,
      kNumber,   ///< A LazyNumber.
      kNumbers,  ///< All the numbers that the caller knows, one after the other.
    };
    Kind kind{};
    Sizes shape;
    bool is_whole = false;
    bool wants_gradient = false;
    int size = 0;  ///< Of kWeights.
  };

  struct Result {
    enum class Kind : std::uint8_t { kTensor, kWeights, kNumber };
    Kind kind{};
    Sizes shape;
    bool is_whole = false;
  };

  bool reads(Input::Kind kind) const;
  bool reads_examples() const {
    return reads(Input::Kind::kFeatures) || reads(Input::Kind::kTargets) ||
           reads(Input::Kind::kPlaces);
  }
  /// How many examples a pass stands for, if its batch has `given`. Without any, as where a server
  /// goes on from a client's activations, they are the rows of its first tensor.
  std::int64_t examples_in_a_pass(std::int64_t given) const;

  std::string name;
  Program program;
  std::vector<Input> inputs;  ///< One for each of the program's.
  std::vector<Result> results;
  /// The size of each model that it runs. The first is the one that may be trained, and the others
  /// are frozen and in evaluation mode. A function without any has no batch either.
  std::vector<int> models;
  ModuleState state;    ///< Its constants.
  PassFlops own_flops;  ///< Of its products outside the models.
  /// Why it cannot run for several devices in one pass. It is empty if it can.
  std::string why_alone;
  std::uint64_t id = 0;  ///< A hash of all the rest, by which ops name it.
};

using SharedFunction = std::shared_ptr<const Function>;

/// Gives it its id, under which any thread can find it for as long as it lives.
SharedFunction publish(Function function);
SharedFunction published_function(std::uint64_t id);
/// Each living function that is not among the `known`, as bytes for another process. They are then
/// added to those.
std::vector<std::string> pack_functions_but(std::set<std::uint64_t>& known);
SharedFunction unpack_function(std::string_view bytes);

}  // namespace starling

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace starling {

using Sizes = std::vector<std::int64_t>;

/// The product of the sizes.
std::int64_t count_of(const Sizes& shape);
/// Such as [3, 4].
std::string shape_text(const Sizes& shape);

/// As PyTorch's export schema numbers them.
inline constexpr int kHalfType = 6;
inline constexpr int kBfloat16Type = 13;

/// An argument or a result of a node: a literal, a value of the graph, or a list of those.
struct Operand {
  enum class Kind : std::uint8_t {
    kNone,
    kValue,
    kList,
    kInteger,
    kNumber,
    kFlag,
    kText,
    // These three are numbered as in PyTorch's export schema.
    kScalarType,
    kMemoryFormat,
    kLayout,
    kDevice,  ///< It stands for whichever device the model runs on.
  };

  static Operand value(int id) { return {Kind::kValue, id}; }
  static Operand whole(std::int64_t number) { return {Kind::kInteger, number}; }
  static Operand real(double number) { return {Kind::kNumber, 0, number}; }
  static Operand flag(bool is_set) { return {Kind::kFlag, is_set ? 1 : 0}; }
  static Operand wholes(const Sizes& numbers);

  bool is_value() const { return kind == Kind::kValue; }
  int id() const { return static_cast<int>(integer); }
  double as_number() const { return kind == Kind::kNumber ? number : static_cast<double>(integer); }
  /// Adds the values that it mentions.
  void collect_values(std::vector<int>& found) const;

  Kind kind = Kind::kNone;
  std::int64_t integer = 0;
  double number = 0;
  std::string text;
  std::vector<Operand> items;
};

/// One call of an ATen op, or of Python's arithmetic on sizes.
struct GraphNode {
  std::string op;  ///< Such as aten::linear, or size::mul.
  std::string overload;
  std::map<std::string, Operand, std::less<>> arguments;  ///< Any that is left out has its default.
  std::vector<Operand> results;
  std::string module;  ///< The part of the user's module that made the call, if that is known.
  bool records_gradient = true;
  /// It is the dense layer that gives a language model's logits. See PassOptions::counted_places.
  bool is_head = false;
  bool keeps_type = false;  ///< Its result has the type of its first argument.
  /// If set, its result is rounded to this 16-bit type, which is numbered as in Operand.
  std::optional<int> rounds_to;
  /// If it draws random numbers, those for a piece of a minibatch are the stream
  /// subkey(piece, stream). These count from 1.
  int stream = 0;
  std::int64_t flops = 0;  ///< As in Layout::forward_flops.
  /// With its backward pass, if that was measured, since no formula tells it for a call into
  /// Python.
  std::optional<std::int64_t> flops_of_both_passes;

  /// Of kind kNone if it is left out.
  const Operand& argument(std::string_view name) const;
  std::vector<int> values_read() const;
  std::vector<int> values_made() const;
  /// The argument that says whether the model is training, if that makes a difference to the node.
  Operand* training_flag();
  /// For messages.
  std::string description() const;
};

/// What a model computes in one of its two modes. Values are numbered from 0.
struct Program {
  int add_value(std::optional<Sizes> example_shape = {});
  /// Why it calls back into Python. It is empty if it does not.
  std::string why_eager() const;

  /// For each value whose first axis runs over the examples, the sizes of its other axes.
  std::vector<std::optional<Sizes>> example_shapes;
  /// The same for a value that also has an axis over a sequence, at that one's full length.
  std::map<int, Sizes> sequence_shapes;
  std::vector<GraphNode> nodes;
  std::vector<int> inputs, outputs;
  /// The values that are parameters, buffers or constants, with their names.
  std::map<int, std::string> tensors;
  std::set<int> overwritten_tensors;  ///< Those that nodes other than a batch norm change.
  /// A node that writes into memory which another value shows, if there is one.
  std::string writes_in_place;
  /// Its output is logits. If the module gives probabilities or their logarithms, this op of ATen's
  /// turns it back into those: softmax, log_softmax or sigmoid.
  std::string ending;
};

/// An input of a model, without its first axis.
struct GraphInput {
  Sizes shape;
  int scalar_type = 7;  ///< As in Operand; this is float32.

  bool is_integer() const { return scalar_type < 6 || scalar_type == 12; }
  /// Whether its last axis is a sequence, which is cut to the longest of each minibatch.
  bool is_trimmed() const { return !shape.empty() && shape.back() < 0; }
};

/// How the values that several chunks of examples give become the one that a single batch would.
struct PooledValue {
  enum class Rule : std::uint8_t {
    kSame,  ///< It is the same in every chunk.
    kJoin,  ///< The chunks' are joined along `axis`.
    kSize,  ///< It is the sum of their sizes along `axis`.
    kSum,
    kMean,  ///< Each chunk's mean is weighted by what it was divided by.
  };

  Rule rule = Rule::kJoin;
  /// The values that a chunk gives for it. A mean also has its terms, or else its class labels and
  /// any weights of the classes.
  std::vector<int> sources;
  std::int64_t axis = 0;
  std::int64_t axes = 0;                      ///< How many a value that is joined has.
  std::optional<std::int64_t> ignored_label;  ///< Set for a mean over class labels.
};

/// An evaluation that brings its examples together, as a mean loss does, in two stages. The first
/// runs on each chunk, and the last runs once, on what is pooled from all. Together they give what
/// one batch of all the examples would.
struct EvaluationStages {
  Program first;
  std::vector<PooledValue> pooled;  ///< Their sources are the outputs of `first`, in order.
  Program last;                     ///< Its inputs are the pooled values.
  /// About how many numbers the last stage holds, for each example and for each pair of them.
  double numbers_each = 0;
  double numbers_each_pair = 0;
};

/// A model as calls of ATen ops. Built-in models and exported ones are alike in this form.
struct ModelGraph {
  Program training, evaluation;
  std::vector<GraphInput> inputs;  ///< The features and, for a custom task, the targets.
  /// What it gives for an example depends on the others of the minibatch, other than through a
  /// batch norm. A minibatch is then neither padded nor cut into pieces.
  bool mixes_examples = false;
  /// Whatever draws random numbers in training has a row for each example. A pass may then take any
  /// of a minibatch's examples, and not only whole pieces.
  bool draws_by_example = true;
  std::optional<EvaluationStages> stages;  ///< Set if its evaluation mixes them too.
  /// A node that gives a size which depends on the data, if there is one.
  std::string sizes_by_data;
  bool has_head = false;     ///< Each program has a node that `is_head`.
  bool is_imported = false;  ///< It may then have any op, and not only those that are tested.
};

/// The same program with dropout off, and with batch norms that use their running statistics.
Program in_evaluation_mode(Program program);

/// Of one example, the forward pass included.
std::int64_t gradient_flops(const GraphNode& node, const std::vector<bool>& needs_gradient);
/// For each value, whether it depends on a tensor that `is_trained`.
std::vector<bool> values_with_gradients(const Program& program,
                                        const std::function<bool(const std::string&)>& is_trained);

}  // namespace starling

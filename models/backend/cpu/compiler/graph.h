#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <variant>

#include "models/backend/cpu/compiler/view.h"
#include "models/backend/cpu/images/convolution.h"

// A step of training or evaluation, for one shape of its inputs, in a dozen kinds of nodes. Each
// buffer is written before it is read, and then never again.

namespace starling::compiler {

/// Memory that the plan hands out. Any other region is given to each run, and is one buffer.
inline constexpr int kArena = 0;
/// The model's vector, which the gradient's sink may overwrite.
inline constexpr int kWeights = 1;

struct Buffer {
  Index count = 0;
  int region = kArena;
  /// It is 0 for numbers of the step's floating type, which also stand for flags and for indices.
  /// Only a library can read any other.
  Index item_bytes = 0;
};

/// A compiled pass met numbers that an op does not take.
struct RunFailure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// An op that is left to a library.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;
  /// Each points to the first number of one of its node's views.
  virtual void run(std::span<void* const> inputs, std::span<void* const> outputs) const = 0;
};

/// A stretch of the model's vector that gets a gradient.
struct SinkPlace {
  Index offset = 0, count = 0;
  bool is_statistic = false;
};

struct Node {
  enum class Kind : std::uint8_t {
    kMap,
    kSum,  ///< Its output has a stride of 0 along the axes that it reduces, as has that of the
           ///< next.
    kLargest,
    kProduct,  ///< Σ a b over pairs of inputs [..., m, k] and [..., k, n], plus any odd last one.
    kConvolution,  ///< Its inputs are as in Convolution::Operands.
    kPool,         ///< See ImageKernels::pool for its second input and output.
    kUnpool,       ///< Any inputs after the errors and the winners are a NormGradient.
    kGather,       ///< Rows of a table, by their indices.
    kScatter,      ///< Adds rows to a table of zeros, by their indices.
    kCheck,        ///< Of indices. It has no output.
    kDraw,
    kCall,
    kSink,
  };

  struct OfConvolution {
    ConvolutionRole role{};
    ConvolutionShape shape;
  };
  struct OfPool {
    std::shared_ptr<const PixelSources> sources;
    Index images = 0;
    bool has_examples_last = false;
  };
  struct OfRows {
    Index rows = 0;                ///< Of the table.
    std::optional<Index> skipped;  ///< An index that stands for no row.
  };
  struct OfDraw {
    std::int64_t stream = 0;
    Index examples = 1;
    std::optional<double> dropout_rate;  ///< Without it, the draws are uniform.
  };

  bool is_loop() const { return kind <= Kind::kLargest; }
  bool is_map(MapOp wanted) const { return kind == Kind::kMap && op == wanted; }
  bool has_addend() const { return inputs.size() % 2 == 1; }

  Kind kind{};
  MapOp op{};
  std::vector<View> inputs, outputs;
  std::variant<std::monostate, OfConvolution, OfPool, OfRows, OfDraw,
               std::shared_ptr<const LibraryCall>>
      detail;
  std::optional<SinkPlace> sink;  ///< Where its result goes, in place of an output.
  bool overwrites = false;        ///< It must follow the earlier writers of its output's buffer.
  Index repeats = 1;              ///< It runs so many times, with each view's repeat_stride added.
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// A contiguous array that each run is given.
  View given(int region, const Extents& sizes, Index item_bytes = 0);
  /// A buffer that a node has yet to write.
  View allocate(const Extents& sizes, const Extents& order, Index item_bytes = 0);
  View allocate(const Extents& sizes) { return allocate(sizes, plain_order(std::ssize(sizes))); }
  View literal(double number, const Extents& sizes = {});
  /// Gives its first output, if it has one.
  View add(Node node);

  View copy(const View& source, const Extents& order);
  /// An op of one operand, unless the same has been written down before.
  View map_once(MapOp op, const View& source, const Extents& order);
  /// How often it has been called for this view, this call included.
  int count_use(const View& view);
  /// It copies only if the view has gaps or another order, and then only once.
  View in_order(const View& view, const Extents& order);
  View contiguous(const View& view) { return in_order(view, plain_order(view.axes())); }
  /// Without a copy, if that can be.
  View reshape(const View& view, const Extents& sizes);
  /// The same numbers where they lay before they were copied, as far as strides can say so.
  View before_copies(View view) const;

  /// Null unless one node writes all of that buffer.
  const Node* writer_of(const View& view) const;
  /// Whether it is contiguous, and all of its buffer.
  bool is_whole(const View& view) const {
    return view.is_contiguous() && view.count() == buffers[view.buffer].count;
  }
  /// For each buffer, how many inputs and results show it.
  std::vector<int> count_readers() const;
  /// Keeps only the nodes that a result, a sink or a check needs. No view's writer is lost.
  void drop_dead_nodes();

  std::vector<Buffer> buffers;
  std::vector<Node> nodes;
  std::vector<View> results;  ///< Each is contiguous, and is kept until the end.

 private:
  static constexpr int kNoWriter = -1;
  static constexpr int kSeveralWriters = -2;

  void note_writer(const Node& node, int place);

  std::vector<int> writers_;
  std::multimap<int, std::size_t> maps_;  ///< The places of those of map_once(), by their source.
  std::multimap<int, std::pair<View, int>> uses_;
};

}  // namespace starling::compiler

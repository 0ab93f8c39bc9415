#include "models/backend/torch/import/rewriting.h"

#include <ATen/ATen.h>
#include <ranges>
#include "models/data/task.h"

namespace starling {
namespace staging {
namespace {

using Rule = PooledValue::Rule;

/// What is kept of a value in a trial. Keeping the values themselves would take too much memory.
struct Digest {
  Digest() = default;
  explicit Digest(const c10::IValue& value) {
    if (value.isInt()) count = value.toInt();
    if (!value.isTensor() || !value.toTensor().defined() || value.toTensor().is_sparse()) return;
    const at::Tensor& tensor = value.toTensor();
    const at::Tensor numbers =
        (tensor.is_complex() ? tensor.abs() : tensor).to(at::kFloat).nan_to_num().clamp_(-1e9, 1e9);
    // Terms of one sign do not cancel, and these still tell x from -x.
    const at::Tensor terms = numbers.abs().add_(numbers, 0.5);
    shape = tensor.sizes().vec();
    count = tensor.numel();
    total = terms.sum();
    for (std::int64_t axis = 0; axis < terms.dim() && count > 0; ++axis) {
      Sizes others;
      for (std::int64_t other = 0; other < terms.dim(); ++other) {
        if (other != axis) others.push_back(other);
      }
      slices.push_back(others.empty() ? terms : terms.sum(others));
    }
  }

  Sizes shape;
  std::int64_t count = 0;          ///< Of a tensor's numbers. For a size, the size itself.
  at::Tensor total;                ///< Undefined unless the value is a tensor.
  std::vector<at::Tensor> slices;  ///< For each axis, the total of each slice across it.
};

bool are_close(const at::Tensor& one, const at::Tensor& other) {
  return one.sizes() == other.sizes() &&
         at::allclose(one.to(at::kFloat), other.to(at::kFloat), 1e-4, 1e-5, /*equal_nan=*/true);
}

/// One value in the two chunks, and in the batch that they make together.
struct Sightings {
  bool counts_add_up() const {
    return first.count > 0 && second.count > 0 && first.count + second.count == whole.count;
  }
  /// Whether the batch has the chunks' numbers, in any order.
  bool numbers_add_up() const {
    return whole.total.defined() && counts_add_up() &&
           are_close(first.total + second.total, whole.total);
  }
  /// The axis along which the batch's is the chunks' in a row, if there is one.
  std::optional<std::int64_t> axis() const {
    if (!numbers_add_up() || first.shape.size() != whole.shape.size() ||
        second.shape.size() != whole.shape.size())
      return std::nullopt;
    for (std::int64_t axis = 0; axis < std::ssize(whole.shape); ++axis) {
      if (are_close(at::cat({first.slices[axis], second.slices[axis]}), whole.slices[axis]))
        return axis;
    }
    return std::nullopt;
  }
  bool keeps_its_shape() const { return first.shape == whole.shape && second.shape == whole.shape; }

  Digest first, second, whole;
};

/// What a value depends on. A node's results depend on at least what its arguments do.
enum class Reach : std::uint8_t {
  kNothing,     ///< It is the same for any examples.
  kSizes,       ///< It follows from how many examples there are.
  kOneExample,  ///< Each of its numbers follows from one example.
  kAll,
};

bool is_one_of(const GraphNode& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, std::string_view(node.op).substr(node.op.find("::") + 2)) > 0;
}

/// The argument of which it reads only the type, if it has one.
const Operand& type_argument(const GraphNode& node) {
  if (node.op.starts_with("aten::new_")) return node.argument("self");
  return node.argument(node.op == "aten::type_as" ? "other" : "");
}

/// How to pool its result, if the node is a sum or a mean of terms.
std::optional<PooledValue> as_reduction(const GraphNode& node) {
  const int result = node.values_made().front();
  const bool has_labels =
      is_one_of(node, {"cross_entropy_loss", "nll_loss", "nll_loss_nd", "nll_loss2d"});
  const bool is_loss =
      has_labels ||
      is_one_of(node, {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div",
                       "binary_cross_entropy", "binary_cross_entropy_with_logits"});
  if (is_one_of(node, {"sum", "nansum", "count_nonzero"}) ||
      (is_loss && node.argument("reduction").integer == at::Reduction::Sum))
    return PooledValue{.rule = Rule::kSum, .sources = {result}};
  if (!is_loss && node.op != "aten::mean") return std::nullopt;
  PooledValue mean{.rule = Rule::kMean,
                   .sources = {result, node.argument(has_labels ? "target" : "self").id()}};
  if (!has_labels) return mean;
  const Operand& ignored = node.argument("ignore_index");
  mean.ignored_label = ignored.kind == Operand::Kind::kNone ? kIgnoredTarget : ignored.integer;
  if (node.argument("weight").is_value()) mean.sources.push_back(node.argument("weight").id());
  return mean;
}

/// The program with only these nodes.
Program with_nodes(Program program, std::vector<GraphNode> nodes) {
  std::set<int> read;
  for (const GraphNode& node : nodes) {
    for (const int value : node.values_read()) read.insert(value);
  }
  std::erase_if(program.overwritten_tensors, [&](int value) { return !read.contains(value); });
  program.nodes = std::move(nodes);
  return program;
}

class Stager {
 public:
  Stager(const Layout& layout, const at::Tensor& weights, const std::vector<at::Tensor>& inputs)
      : layout_(&layout),
        program_(&layout.graph->evaluation),
        weights_(weights),
        inputs_(inputs),
        examples_(inputs.front().size(0)),
        half_((examples_ - 1) / 2),
        seen_(program_->example_shapes.size()),
        reach_(seen_.size(), Reach::kNothing) {
    const GraphRunner runner(layout, at::TensorOptions(at::kFloat));
    observe(runner, 0, half_, &Sightings::first);
    observe(runner, half_, examples_, &Sightings::second);
    wanted_ = observe(runner, 0, examples_, &Sightings::whole);
  }

  EvaluationStages stages() {
    for (std::size_t place = 0; place < program_->inputs.size(); ++place) {
      const int value = program_->inputs[place];
      reach_[value] = Reach::kOneExample;
      poolable_[value] = {.rule = Rule::kJoin,
                          .sources = {value},
                          .axes = 1 + std::ssize(layout_->graph->inputs[place].shape)};
    }
    const std::map<int, PooledValue> inputs_alone = poolable_;
    std::vector<GraphNode> by_chunk;
    for (const GraphNode& node : program_->nodes) {
      if (follow(node)) by_chunk.push_back(node);
    }
    EvaluationStages cut = cut_at(poolable_, std::move(by_chunk));
    // A write in place can hide what depends on what. One batch of everything is always right.
    return gives_what_one_batch_does(cut) ? std::move(cut) : cut_at(inputs_alone, {});
  }

 private:
  std::vector<at::Tensor> inputs_between(std::int64_t first, std::int64_t end) const {
    std::vector<at::Tensor> some;
    for (const at::Tensor& input : inputs_) some.push_back(input.slice(0, first, end).clone());
    return some;
  }

  /// Each example has random draws of its own, which are then the same in any chunk.
  static PassOptions options_from(std::int64_t first) {
    return {.piece_length = 1, .first_piece = first};
  }

  GraphRunner::Outputs observe(const GraphRunner& runner, std::int64_t first, std::int64_t end,
                               Digest Sightings::* trial) {
    const std::vector<at::Tensor> inputs = inputs_between(first, end);
    for (std::size_t place = 0; place < inputs.size(); ++place)
      seen_[program_->inputs[place]].*trial = Digest(inputs[place]);
    PassOptions options = options_from(first);
    options.observer = [&](const GraphNode& node, const torch::jit::Stack& results) {
      for (std::size_t i = 0; i < std::min(results.size(), node.results.size()); ++i) {
        const Operand& place = node.results[i];
        if (place.is_value()) seen_[place.id()].*trial = Digest(results[i]);
        for (std::size_t item = 0; item < place.items.size(); ++item) {
          if (place.items[item].is_value())
            seen_[place.items[item].id()].*trial = Digest(results[i].toListRef().at(item));
        }
      }
    };
    return runner.outputs(weights_, inputs, options);
  }

  std::vector<int> numbers_read(const GraphNode& node) const {
    std::vector<int> read = node.values_read();
    const Operand& typed = type_argument(node);
    if (typed.is_value() && reach_[typed.id()] != Reach::kAll)
      read.erase(std::ranges::find(read, typed.id()));
    return read;
  }

  /// Notes the reach of its results, and which of them can be pooled. True if chunks compute it.
  bool follow(const GraphNode& node) {
    const std::vector<int> made = node.values_made();
    Reach reach = Reach::kNothing;
    for (const int value : numbers_read(node)) reach = std::max(reach, reach_[value]);
    if (reach == Reach::kNothing && type_argument(node).is_value())
      poolable_[made.front()] = {.rule = Rule::kSame, .sources = made};
    if (reach == Reach::kOneExample) reach = follow_examples(node);
    for (const int value : made) reach_[value] = reach;
    return reach != Reach::kAll || (!made.empty() && poolable_.contains(made.front()));
  }

  /// For a node that reads what single examples gave.
  Reach follow_examples(const GraphNode& node) {
    const std::vector<int> made = node.values_made();
    if (node.op == "aten::sym_size") {
      if (seen_[made.front()].counts_add_up()) {
        poolable_[made.front()] = {.rule = Rule::kSize,
                                   .sources = {node.argument("self").id()},
                                   .axis = node.argument("dim").integer};
      }
      return Reach::kSizes;
    }
    if (keeps_examples_apart(node)) {
      for (const int value : made) {
        if (const std::optional<std::int64_t> axis = seen_[value].axis())
          poolable_[value] = {Rule::kJoin, {value}, *axis, std::ssize(seen_[value].whole.shape)};
      }
      return Reach::kOneExample;
    }
    const auto is_by_size = [&](int value) { return reach_[value] == Reach::kSizes; };
    const std::optional<PooledValue> reduction = as_reduction(node);
    if (reduction && seen_[made.front()].keeps_its_shape() &&
        std::ranges::none_of(node.values_read(), is_by_size))
      poolable_[made.front()] = *reduction;
    return Reach::kAll;
  }

  bool keeps_examples_apart(const GraphNode& node) const {
    // Recurrence and attention fold time and examples into one axis, and unfold them later.
    const auto is_folded = [&](int value) {
      return reach_[value] == Reach::kOneExample && !poolable_.contains(value);
    };
    const bool may_fold = is_one_of(node, {"view", "reshape", "_unsafe_view", "flatten"}) ||
                          std::ranges::any_of(node.values_read(), is_folded);
    return std::ranges::all_of(node.values_made(), [&](int value) {
      return may_fold ? seen_[value].numbers_add_up() : seen_[value].axis().has_value();
    });
  }

  /// The last stage is all that lies between the outputs and the nearest of these values. If chunks
  /// compute nothing, it is the whole program.
  EvaluationStages cut_at(const std::map<int, PooledValue>& poolable,
                          std::vector<GraphNode> by_chunk) const {
    std::set<int> needed(program_->outputs.begin(), program_->outputs.end());
    const auto must_be_computed = [&](int value) {
      return needed.contains(value) && !poolable.contains(value);
    };
    std::vector<GraphNode> last;
    for (const GraphNode& node : std::views::reverse(program_->nodes)) {
      if (!by_chunk.empty() && std::ranges::none_of(node.values_made(), must_be_computed)) continue;
      for (const int value : node.values_read()) needed.insert(value);
      last.push_back(node);
    }
    std::ranges::reverse(last);
    EvaluationStages stages{.first = with_nodes(*program_, std::move(by_chunk)),
                            .last = with_nodes(*program_, std::move(last))};
    stages.first.outputs.clear();
    stages.last.inputs.clear();
    for (const int value : needed) {
      if (!poolable.contains(value)) continue;
      stages.last.inputs.push_back(value);
      std::ranges::copy(stages.pooled.emplace_back(poolable.at(value)).sources,
                        std::back_inserter(stages.first.outputs));
    }
    estimate_memory(stages);
    return stages;
  }

  void estimate_memory(EvaluationStages& stages) const {
    const auto each = [&](int value) {
      return static_cast<double>(seen_[value].whole.count - seen_[value].second.count) /
             static_cast<double>(half_);
    };
    // A node holds about two arguments and a result at a time.
    constexpr double kHeld = 3;
    for (const GraphNode& node : stages.last.nodes) {
      for (const int value : node.values_made()) {
        const Sightings& seen = seen_[value];
        if (!seen.whole.total.defined()) continue;
        const std::int64_t across = seen.whole.count - seen.first.count - seen.second.count;
        stages.numbers_each = std::max(stages.numbers_each, kHeld * each(value));
        stages.numbers_each_pair = std::max(
            stages.numbers_each_pair, kHeld * static_cast<double>(across) /
                                          static_cast<double>(2 * half_ * (examples_ - half_)));
      }
    }
    // The parts and their join are held together.
    for (const PooledValue& pooled : stages.pooled) {
      if (pooled.rule == Rule::kJoin) stages.numbers_each += 2 * each(pooled.sources.front());
    }
  }

  bool gives_what_one_batch_does(const EvaluationStages& stages) const {
    ModelGraph graph = *layout_->graph;
    graph.stages = stages;
    Layout layout = *layout_;
    layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
    const GraphRunner runner(layout, at::TensorOptions(at::kFloat));
    Pool pool(stages);
    pool.add(runner.first_stage(weights_, inputs_between(0, half_), options_from(0)));
    pool.add(runner.first_stage(weights_, inputs_between(half_, examples_), options_from(half_)));
    return std::ranges::equal(runner.last_stage(weights_, pool, examples_, options_from(0)),
                              wanted_, are_close);
  }

  const Layout* layout_;
  const Program* program_;
  at::Tensor weights_;
  std::vector<at::Tensor> inputs_;
  std::int64_t examples_;
  std::int64_t half_;  ///< The examples of the first chunk.
  std::vector<Sightings> seen_;
  std::vector<Reach> reach_;
  std::map<int, PooledValue> poolable_;
  GraphRunner::Outputs wanted_;
};

}  // namespace
}  // namespace staging

EvaluationStages stages_of(const Layout& layout, const at::Tensor& weights,
                           const std::vector<at::Tensor>& inputs) {
  return staging::Stager(layout, weights, inputs).stages();
}

}  // namespace starling

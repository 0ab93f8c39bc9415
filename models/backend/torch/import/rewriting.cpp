#include "models/backend/torch/import/rewriting.h"

#include <numeric>
#include <ranges>
#include "models/backend/torch/interpreter/aten_calls.h"
#include "models/backend/torch/interpreter/own_ops.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

[[noreturn]] void refuse_node(const GraphNode& node, const std::string& cause) {
  throw std::invalid_argument(text("{} cannot run: {}", node.description(), cause));
}

void check_op(const GraphNode& node) {
  if (is_size_arithmetic(node.op)) return;
  const std::optional<c10::OperatorHandle> op = find_op(node);
  if (!op) refuse_node(node, "this LibTorch has no such op");
  for (const auto& [name, operand] : node.arguments) {
    if (!op->schema().argumentIndexWithName(name))
      refuse_node(node, text("it has no argument {} in this LibTorch", quote(name)));
  }
  for (const c10::Argument& formal : op->schema().arguments()) {
    if (!formal.default_value() && !node.arguments.contains(formal.name()))
      refuse_node(node, text("its argument {} is missing", quote(formal.name())));
  }
}

/// The values whose memory the node's results may share, or only those that it writes.
std::vector<int> aliased_values(const GraphNode& node, bool only_written) {
  std::vector<int> found;
  const std::optional<c10::OperatorHandle> op = find_op(node);
  if (!op) return found;
  for (const c10::Argument& formal : op->schema().arguments()) {
    if (formal.alias_info() != nullptr && (!only_written || formal.alias_info()->isWrite()))
      node.argument(formal.name()).collect_values(found);
  }
  return found;
}

/// Renames an op such as relu_ to the one that leaves its input alone. False if there is none.
bool make_pure(GraphNode& node) {
  static const std::map<std::string, std::pair<std::string, std::string>> irregular{
      {"aten::bernoulli_.float", {"aten::bernoulli", "p"}},
      {"aten::normal_.", {"aten::normal_functional", ""}},
      {"aten::__iand__.Tensor", {"aten::__and__", "Tensor"}},
      {"aten::__ior__.Tensor", {"aten::__or__", "Tensor"}}};
  GraphNode pure = node;
  if (const auto found = irregular.find(node.op + "." + node.overload); found != irregular.end()) {
    std::tie(pure.op, pure.overload) = found->second;
  } else if (node.op.ends_with('_')) {
    pure.op.pop_back();
  }
  const std::optional<c10::OperatorHandle> op = find_op(pure);
  const std::vector<c10::Argument>& before = find_op(node)->schema().arguments();
  if (!op || op->schema().is_mutable() || op->schema().arguments().size() != before.size())
    return false;
  pure.arguments.clear();
  for (std::size_t i = 0; i < before.size(); ++i) {
    const auto given = node.arguments.find(before[i].name());
    const std::string& name = op->schema().arguments()[i].name();
    if (given != node.arguments.end()) {
      pure.arguments[name] = given->second;
    } else if (before[i].default_value() && before[i].default_value()->isDouble()) {
      pure.arguments[name] = Operand::real(before[i].default_value()->toDouble());
    }
  }
  pure.keeps_type = true;
  node = std::move(pure);
  return true;
}

/// For each value, the place of the last node that reads its numbers.
std::vector<std::size_t> last_readers(const Program& program) {
  std::vector<std::size_t> last(program.example_shapes.size());
  for (std::size_t place = 0; place < program.nodes.size(); ++place) {
    if (program.nodes[place].op == "aten::sym_size") continue;
    for (const int value : program.nodes[place].values_read()) last[value] = place;
  }
  for (const int value : program.outputs) last[value] = program.nodes.size();
  return last;
}

/// BatchNorm counts its batches, but reads that count only under momentum=None.
void drop_batch_counters(Program& program) {
  std::map<int, int> readers;
  for (const GraphNode& node : program.nodes) {
    const bool counts = node.op == "aten::add_";
    for (const int value : node.values_read()) readers[value] += counts ? 0 : 1;
  }
  std::map<int, int> counter_of;
  for (const auto& [value, name] : program.tensors) {
    if (name.ends_with("num_batches_tracked")) counter_of[value] = value;
  }
  std::set<int> read;
  for (const GraphNode& node : program.nodes) {
    const auto counter = counter_of.find(node.argument("self").id());
    if (node.op == "aten::add_" && counter != counter_of.end())
      counter_of[node.results.at(0).id()] = counter->second;
  }
  for (const auto& [value, counter] : counter_of) {
    if (readers[value] > 0) read.insert(counter);
  }
  std::erase_if(program.nodes, [&](const GraphNode& node) {
    const auto counter = counter_of.find(node.argument("self").id());
    return node.op == "aten::add_" && counter != counter_of.end() &&
           !read.contains(counter->second);
  });
}

void replace_writes_in_place(Program& program) {
  const std::vector<std::size_t> last_read = last_readers(program);
  // Values that share memory have one owner.
  std::vector<int> owner(last_read.size());
  std::iota(owner.begin(), owner.end(), 0);
  std::vector<std::size_t> memory_last_read = last_read;
  std::set<int> written;
  const std::vector<bool> has_gradient =
      values_with_gradients(program, [](const std::string&) { return true; });
  for (std::size_t place = 0; place < program.nodes.size(); ++place) {
    GraphNode& node = program.nodes[place];
    const std::vector<int> targets = aliased_values(node, true);
    const bool is_unseen = targets.size() == 1 && !program.tensors.contains(owner[targets[0]]) &&
                           memory_last_read[owner[targets[0]]] <= place;
    // Under no_grad a write keeps the gradient of its target, which a new tensor would not have.
    const bool hides_from_autograd =
        is_unseen && !node.records_gradient && has_gradient[owner[targets[0]]];
    if (!targets.empty() && !(is_unseen && !hides_from_autograd && make_pure(node))) {
      if (program.writes_in_place.empty()) program.writes_in_place = node.description();
      for (const int target : targets) written.insert(owner[target]);
    }
    const std::vector<int> shared = aliased_values(node, false);
    // A view has no rounding of its own, and must go on sharing its memory.
    if (!shared.empty() && targets.empty() && !node.op.starts_with("aten::to"))
      node.rounds_to.reset();
    for (const int value : shared.empty() ? std::vector<int>() : node.values_made()) {
      const int first = owner[value] = owner[shared.front()];
      memory_last_read[first] = std::max(memory_last_read[first], last_read[value]);
    }
  }
  for (const int value : written) {
    if (program.tensors.contains(value)) program.overwritten_tensors.insert(value);
  }
  // Tensors need not be laid out as they were when the graph was exported.
  for (GraphNode& node : program.nodes) {
    if ((node.op != "aten::view" && node.op != "aten::_unsafe_view") || !node.overload.empty() ||
        written.contains(owner[node.argument("self").id()]))
      continue;
    node.op = "aten::reshape";
    node.arguments = {{"self", node.argument("self")}, {"shape", node.argument("size")}};
  }
}

void drop_unused_nodes(Program& program) {
  std::set<int> needed(program.outputs.begin(), program.outputs.end());
  std::vector<GraphNode> kept;
  for (GraphNode& node : std::views::reverse(program.nodes)) {
    const std::vector<int> made = node.values_made();
    const bool has_effect =
        made.empty() || node.op == "aten::batch_norm" || !aliased_values(node, true).empty();
    if (!has_effect &&
        std::ranges::none_of(made, [&](int value) { return needed.contains(value); }))
      continue;
    for (const int value : node.values_read()) needed.insert(value);
    kept.push_back(std::move(node));
  }
  program.nodes.assign(kept.rbegin(), kept.rend());
}

bool is_random(const GraphNode& node) {
  const std::optional<c10::OperatorHandle> op = find_op(node);
  return op && op->hasTag(at::Tag::nondeterministic_seeded);
}

/// The argument that holds the share which it drops, or null if it has none.
const char* rate_argument(const GraphNode& node) {
  if (node.op == "aten::scaled_dot_product_attention") return "dropout_p";
  if (!node.arguments.contains("train")) return nullptr;
  return node.arguments.contains("dropout") ? "dropout" : "p";
}

}  // namespace

bool always_draws(const GraphNode& node) {
  return is_random(node) && rate_argument(node) == nullptr;
}

void make_runnable(Program& program) {
  for (const GraphNode& node : program.nodes) check_op(node);
  drop_batch_counters(program);
  replace_writes_in_place(program);
  drop_unused_nodes(program);
  int streams = 0;
  for (GraphNode& node : program.nodes) {
    // Its gradient would be a sparse tensor, with the same numbers.
    if (node.op.starts_with("aten::embedding") && node.arguments.contains("sparse"))
      node.arguments["sparse"] = Operand::flag(false);
    if (node.op == "aten::instance_norm" && node.argument("running_mean").is_value())
      refuse_node(node, "its running statistics are not supported; set track_running_stats=False");
    if (node.op == "starling::eager") node.stream = ++streams;
    if (!is_random(node)) continue;
    if (find_own_op(node) == nullptr)
      refuse_node(node, "Starling cannot feed this random op from its own seeded streams");
    if (always_draws(node) || node.argument(rate_argument(node)).as_number() > 0)
      node.stream = ++streams;
  }
}

}  // namespace starling

#include "models/ops/tracing/tracer.h"

#include <mutex>

#include "models/program/linking.h"

namespace starling::detail {

ModelExpr Tracer::add_model(int size) {
  function_.models.push_back(size);
  return {this, static_cast<int>(function_.models.size()) - 1};
}

BatchExpr Tracer::add_batch() {
  if (space_->data == nullptr)
    throw std::invalid_argument("this host has no examples to run a function on");
  return {add_input(features_input(layout(0), *space_->data)),
          add_input(targets_input(layout(0), *space_->data)),
          add_input({Function::Input::Kind::kPlaces, {kEachExample}, /*is_whole=*/true})};
}

Expr Tracer::add_input(const Function::Input& input) {
  function_.inputs.push_back(input);
  const int value = function_.program.inputs.emplace_back(function_.program.add_value());
  if (input.wants_gradient) with_gradient_.insert(value);
  return {this, value, input.shape, input.is_whole, input.wants_gradient};
}

Expr Tracer::add_numbers(std::optional<std::int64_t> count) {
  if (!numbers_) numbers_ = {this, function_.program.add_value(), {0}};
  const std::int64_t first = numbers_->shape[0];
  numbers_->shape[0] += count.value_or(1);
  const Expr own = narrow(*numbers_, 0, first, count.value_or(1));
  return count ? own : reshape(own, {});
}

std::vector<Expr> Tracer::add_node(GraphNode node, const std::vector<Sizes>& shapes) {
  const bool is_of_trained_model =
      node.arguments.contains("model") && node.argument("model").integer == 0;
  const bool has_gradient =
      node.op != "aten::detach" &&
      (is_of_trained_model || std::ranges::any_of(node.values_read(), [&](int value) {
         return with_gradient_.contains(value);
       }));
  std::vector<Expr> results;
  for (const Sizes& shape : shapes) {
    results.push_back({this, function_.program.add_value(), shape, false, has_gradient});
    node.results.push_back(operand(results.back()));
    if (has_gradient) with_gradient_.insert(results.back().value);
  }
  function_.program.nodes.push_back(std::move(node));
  return results;
}

void Tracer::count_product(const Expr& a, const Expr& b) {
  const Sizes sizes{a.size(0), a.size(1), b.size(1)};
  const double flops = 2 * std::abs(static_cast<double>(sizes[0] * sizes[1] * sizes[2]));
  const std::int64_t degree = std::ranges::count(sizes, kEachExample);
  function_.own_flops.forward.add(flops, degree);
  function_.own_flops.gradient.add(
      flops * (1 + (a.has_gradient ? 1 : 0) + (b.has_gradient ? 1 : 0)), degree);
}

SharedFunction Tracer::finish(const std::vector<Expr>& results, Function::Result::Kind kind) && {
  if (numbers_) {
    function_.inputs.push_back({Function::Input::Kind::kNumbers, numbers_->shape});
    function_.program.inputs.push_back(numbers_->value);
  }
  for (const Expr& result : results) {
    function_.results.push_back({kind, result.shape, result.is_whole});
    function_.program.outputs.push_back(result.value);
  }
  // Ops that name it may still be waiting when its run's world has ended.
  static std::mutex mutex;
  static std::set<SharedFunction> all;
  const std::scoped_lock lock(mutex);
  return *all.insert(publish(std::move(function_))).first;
}

}  // namespace starling::detail

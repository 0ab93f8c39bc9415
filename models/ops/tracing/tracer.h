#pragma once

#include <vector>

#include "models/ops/handles.h"
#include "models/ops/tracing/expr.h"

namespace starling::detail {

/// Records a function as its C++ code runs on Exprs.
class Tracer {
 public:
  explicit Tracer(const ModelSpace& space) : space_(&space) {}

  ModelExpr add_model(int size);
  BatchExpr add_batch();
  Expr add_input(const Function::Input& input);
  /// The next `count` of the plain numbers that the function is called with. With none it is one
  /// number without axes.
  Expr add_numbers(std::optional<std::int64_t> count);
  std::vector<Expr> add_node(GraphNode node, const std::vector<Sizes>& shapes);
  /// Counts a matrix product of its own.
  void count_product(const Expr& a, const Expr& b);
  /// The function is published, and lives as long as the process.
  SharedFunction finish(const std::vector<Expr>& results, Function::Result::Kind kind) &&;

  const ModelSpace& space() const { return *space_; }
  const Layout& layout(int model) const {
    return space_->architecture->at(function_.models.at(model));
  }

 private:
  const ModelSpace* space_;
  Function function_{.name = "in C++"};
  std::set<int> with_gradient_;
  std::optional<Expr> numbers_;
};

}  // namespace starling::detail

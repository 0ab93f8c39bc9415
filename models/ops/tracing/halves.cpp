#include "models/ops/tracing/halves.h"

#include "models/ops/tracing/tracing.h"

namespace starling {
namespace {

std::vector<Expr> values_and_targets(ModelExpr model, const BatchExpr& batch,
                                     const std::string& cut) {
  return {model.until(cut, batch.x), batch.y};
}

Expr loss_of_head(ModelExpr model, const BatchExpr& /*batch*/, const std::string& cut,
                  const Variable& values, const Expr& targets) {
  return BatchExpr::loss(model.from(cut, values), targets);
}

Expr loss_of_body(ModelExpr model, const BatchExpr& batch, const std::string& cut,
                  const Expr& gradient) {
  return sum(model.until(cut, batch.x) * gradient);
}

}  // namespace

Schema ModelHalves::parameters() {
  return {{"cut", Type::kText, kUnset,
           "The last layer that clients run; by default, the first that trains."}};
}

ModelHalves::ModelHalves(const Layout& layout, const Settings& settings)
    : cut_(settings.has("cut") ? settings.text("cut") : first_cut(layout)),
      body_(tensors_before(layout, cut_)) {
  if (layout.graph->inputs.size() > 1)
    throw std::invalid_argument("a module that computes its own loss cannot be cut");
}

BoundFunction ModelHalves::to_the_cut() const { return objective_of(values_and_targets, cut_); }

BoundFunction ModelHalves::head_loss(const std::vector<Tensor>& at_the_cut) const {
  return objective_of(loss_of_head, cut_, at_the_cut.at(0), at_the_cut.at(1));
}

BoundFunction ModelHalves::body_loss(const Tensor& gradient) const {
  return objective_of(loss_of_body, cut_, gradient);
}

}  // namespace starling

// Public API.
#pragma once

#include <string>
#include <vector>

#include "models/ops/training.h"
#include "sim/settings/settings.h"

namespace starling {

/// A model that is cut in two, so that one device can run its body and another its head.
class ModelHalves {
 public:
  /// The key `cut`, which names a place as in models/spec/hidden_values.h.
  static Schema parameters();
  /// A model that cannot be cut there is a std::invalid_argument.
  ModelHalves(const Layout& layout, const Settings& settings);

  /// The body's tensors, which no codec then takes.
  Tensor body_of(const Weights& model) const { return exact(part_of(model, body_)); }
  Weights with_body(const Weights& model, const Tensor& body) const {
    return with_part(model, body_, body);
  }
  Weights with_body(const Weights& model, const Weights& source) const {
    return with_parameters(model, body_, source);
  }

  /// It gives the values at the cut, and the batch's targets.
  BoundFunction to_the_cut() const;
  /// The task's loss from those two on. It also gives the gradient of the values at the cut.
  BoundFunction head_loss(const std::vector<Tensor>& at_the_cut) const;
  /// A loss whose gradient is the body's, if the values at the cut have this one.
  BoundFunction body_loss(const Tensor& gradient) const;

 private:
  std::string cut_;
  ParameterSet body_;
};

}  // namespace starling

// Public API.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "models/data/dataset.h"
#include "models/layout.h"
#include "sim/settings/registry.h"

namespace starling {

/// A model at each of its sizes, from 1 up. They differ only in the widths of hidden layers.
class Architecture {
 public:
  Architecture() = default;
  explicit Architecture(std::vector<Layout> sizes) : sizes_(std::move(sizes)) {}

  int largest_size() const { return static_cast<int>(sizes_.size()); }
  const Layout& at(int size) const { return sizes_.at(size - 1); }

 private:
  std::vector<Layout> sizes_;
};

/// `classes` is the number of outputs, which in a regression is the number of targets.
struct ModelMaker : std::function<Architecture(const Settings&, Shape input, int classes)> {
  using function::function;
  ModelMaker() = default;
  ModelMaker(function plain) : function(std::move(plain)) {}  // NOLINT(google-explicit-constructor)
  /// For a model that must know more of the data, such as its task.
  static ModelMaker of_data(std::function<Architecture(const Settings&, const Dataset&)> make) {
    ModelMaker maker;
    maker.for_data = std::move(make);
    return maker;
  }

  std::function<Architecture(const Settings&, const Dataset&)> for_data;
};
using ModelRegistry = Registry<ModelMaker>;

ModelRegistry builtin_models();
void add_layer_stack(ModelRegistry& registry);

}  // namespace starling

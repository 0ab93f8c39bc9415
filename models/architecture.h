// Public API.
#pragma once

#include <functional>
#include <utility>
#include <vector>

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

using ModelMaker = std::function<Architecture(const Settings&, Shape input, int classes)>;
using ModelRegistry = Registry<ModelMaker>;

ModelRegistry builtin_models();
void add_layer_stack(ModelRegistry& registry);

}  // namespace starling

// Public API.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "models/data/dataset.h"
#include "models/spec/layout.h"
#include "sim/settings/registry.h"

namespace starling {

/// A model at each of its sizes, from 1 up. They differ only in the widths of hidden layers.
class Architecture {
 public:
  Architecture() = default;
  explicit Architecture(std::vector<Layout> sizes, std::string shared_digest = "")
      : sizes_(std::move(sizes)), shared_digest_(std::move(shared_digest)) {}

  int largest_size() const { return static_cast<int>(sizes_.size()); }
  const Layout& at(int size) const { return sizes_.at(size - 1); }
  /// A hash of a module's graph and untrained tensors, which may differ from seed to seed. Runs can
  /// share their passes only if it is equal.
  const std::string& shared_digest() const { return shared_digest_; }

 private:
  std::vector<Layout> sizes_;
  std::string shared_digest_;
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
  /// In place of that, for a model that is made anew for each seed, with its initial weights.
  std::function<Architecture(const Settings&, const Dataset&, std::uint64_t seed)> for_seed;
};
using ModelRegistry = Registry<ModelMaker>;

/// Whether a model's `init` is the path of a file.
bool starts_from_a_file(const Settings& model);

ModelRegistry builtin_models();
void add_layer_stack(ModelRegistry& registry);

}  // namespace starling

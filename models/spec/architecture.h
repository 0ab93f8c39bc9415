// Public API.
#pragma once

#include <algorithm>
#include <any>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "models/data/dataset.h"
#include "models/spec/layout.h"
#include "sim/settings/registry.h"

namespace starling {

/// The layout of so many numbers that are no model. It lives as long as the process.
const Layout& plain_layout(int count);

/// The layouts of a run, each of which is known by its `size`. From 1 up to the largest size they
/// are one model, and differ only in the widths of hidden layers. The models of groups that have
/// their own follow. A size below 0 stands for the numbers of a Tensor, and counts them.
class Architecture {
 public:
  Architecture() = default;
  explicit Architecture(std::vector<Layout> sizes, std::string shared_digest = "")
      : sizes_(std::move(sizes)),
        largest_size_(static_cast<int>(sizes_.size())),
        shared_digest_(std::move(shared_digest)) {}

  int largest_size() const { return largest_size_; }
  /// Of the last model, which may be a group's own.
  int last_size() const { return static_cast<int>(sizes_.size()); }
  const Layout& at(int size) const { return size < 0 ? plain_layout(-size) : sizes_.at(size - 1); }
  /// The model with the most numbers.
  const Layout& longest() const { return at(longest_size()); }
  int longest_size() const {
    return static_cast<int>(std::ranges::max_element(sizes_, {}, &Layout::count) - sizes_.begin()) +
           1;
  }
  /// Adds a group's own model, and gives its size.
  int add(Layout layout, const std::string& shared_digest) {
    sizes_.push_back(std::move(layout));
    shared_digest_ += shared_digest;
    memo_ = std::make_shared<Memo>();
    return last_size();
  }
  /// A hash of a module's graph and untrained tensors, which may differ from seed to seed. Runs can
  /// share their passes only if it is equal.
  const std::string& shared_digest() const { return shared_digest_; }

  /// What a back end has worked out for these layouts. Copies share it, and so do a sweep's runs.
  struct Memo {
    std::mutex mutex;
    std::any content;
  };
  Memo& memo() const { return *memo_; }

 private:
  std::shared_ptr<Memo> memo_ = std::make_shared<Memo>();
  std::vector<Layout> sizes_;
  int largest_size_ = 0;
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

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "sim/base/random.h"
#include "sim/base/time.h"

namespace starling {

/// Clients in a tree that keeps those with like traits together. It finds the heaviest, or draws by
/// weight, without a visit to each, even though the weights change from one call to the next.
class ClientIndex {
 public:
  using Traits = std::array<double, 4>;
  /// It must not fall when a trait rises, so that a branch's highest traits bound its weights.
  using Weight = std::function<double(const Traits&)>;

  void set(DeviceId client, const Traits& traits);
  /// Does nothing if it is not there.
  void erase(DeviceId client);

  int size() const { return static_cast<int>(traits_.size()); }
  const std::map<DeviceId, Traits>& clients() const { return traits_; }
  /// The sum of the first trait.
  double total() const { return root_ ? root_->total : 0; }

  /// Up to `count` clients, the heaviest first.
  std::vector<DeviceId> heaviest(int count, const Weight& weight) const;
  /// Up to `count` clients, drawn one after another with chances in proportion to their weights.
  /// One of no weight is never drawn.
  std::vector<DeviceId> draw(int count, const Weight& weight, Random random) const;
  /// The same by a visit to each, which is faster if a good part of them are wanted.
  std::vector<DeviceId> draw_in_one_pass(int count, const Weight& weight, Random random) const;

 private:
  /// Of a crit-bit tree, whose keys are the interleaved bits of the traits, and then the client.
  struct Node {
    Traits highest{};
    double total = 0;
    int size = 1;
    DeviceId client = kNobody;  ///< Of a leaf.
    int bit = 0;                ///< The first in which the keys of a branch differ.
    std::array<std::unique_ptr<Node>, 2> children;

    bool is_leaf() const { return size == 1; }
    void sum_up();
  };

  static void add_below(std::unique_ptr<Node>& node, std::unique_ptr<Node> leaf, int bit);
  static void erase_below(std::unique_ptr<Node>& node, DeviceId client, const Traits& traits);

  std::unique_ptr<Node> root_;
  std::map<DeviceId, Traits> traits_;
};

}  // namespace starling

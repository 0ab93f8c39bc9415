#include "devices/federation/selection/client_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <queue>
#include <tuple>
#include <unordered_set>

namespace starling {
namespace {

constexpr int kTraits = std::tuple_size_v<ClientIndex::Traits>;
constexpr int kBitsOfTraits = 64 * kTraits;

/// A key's bits are counted from the most significant.
std::size_t bit_of_key(int bit, DeviceId client, const ClientIndex::Traits& traits) {
  const auto nth = [](std::uint64_t word, unsigned place) { return (word << place) >> 63U; };
  return bit < kBitsOfTraits
             ? nth(std::bit_cast<std::uint64_t>(traits[bit % kTraits]), bit / kTraits)
             : nth(client, bit - kBitsOfTraits);
}

/// A client's turn comes after an exponential wait whose rate is its weight.
double wait_at(double rate, Random& random) { return -std::log1p(-random.uniform()) / rate; }

}  // namespace

void ClientIndex::Node::sum_up() {
  const Node& left = *children[0];
  const Node& right = *children[1];
  for (int trait = 0; trait < kTraits; ++trait)
    highest[trait] = std::max(left.highest[trait], right.highest[trait]);
  total = left.total + right.total;
  size = left.size + right.size;
}

void ClientIndex::set(DeviceId client, const Traits& traits) {
  erase(client);
  traits_[client] = traits;
  auto leaf =
      std::make_unique<Node>(Node{.highest = traits, .total = traits.front(), .client = client});
  if (!root_) {
    root_ = std::move(leaf);
    return;
  }
  const Node* nearest = root_.get();
  while (!nearest->is_leaf())
    nearest = nearest->children[bit_of_key(nearest->bit, client, traits)].get();
  int bit = kBitsOfTraits + std::countl_zero(static_cast<std::uint64_t>(client) ^
                                             static_cast<std::uint64_t>(nearest->client));
  for (int trait = 0; trait < kTraits; ++trait) {
    const std::uint64_t differing = std::bit_cast<std::uint64_t>(traits[trait]) ^
                                    std::bit_cast<std::uint64_t>(nearest->highest[trait]);
    if (differing != 0) bit = std::min(bit, (kTraits * std::countl_zero(differing)) + trait);
  }
  add_below(root_, std::move(leaf), bit);
}

void ClientIndex::add_below(std::unique_ptr<Node>& node, std::unique_ptr<Node> leaf, int bit) {
  if (!node->is_leaf() && node->bit < bit) {
    const std::size_t side = bit_of_key(node->bit, leaf->client, leaf->highest);
    add_below(node->children[side], std::move(leaf), bit);
  } else {
    const std::size_t side = bit_of_key(bit, leaf->client, leaf->highest);
    auto branch = std::make_unique<Node>(Node{.bit = bit});
    branch->children[side] = std::move(leaf);
    branch->children[1 - side] = std::move(node);
    node = std::move(branch);
  }
  node->sum_up();
}

void ClientIndex::erase(DeviceId client) {
  if (const auto entry = traits_.extract(client)) erase_below(root_, client, entry.mapped());
}

void ClientIndex::erase_below(std::unique_ptr<Node>& node, DeviceId client, const Traits& traits) {
  if (node->is_leaf()) {
    node.reset();
    return;
  }
  const std::size_t side = bit_of_key(node->bit, client, traits);
  erase_below(node->children[side], client, traits);
  if (node->children[side]) {
    node->sum_up();
  } else {
    node = std::move(node->children[1 - side]);
  }
}

std::vector<DeviceId> ClientIndex::heaviest(int count, const Weight& weight) const {
  // Of branches with equal bounds the newest is opened first, so that ties lead straight down.
  std::priority_queue<std::tuple<double, int, const Node*>> open;
  int opened = 0;
  const auto add = [&](const Node& node) { open.emplace(weight(node.highest), ++opened, &node); };
  if (root_) add(*root_);
  std::vector<DeviceId> found;
  while (!open.empty() && std::ssize(found) < count) {
    const Node& node = *std::get<const Node*>(open.top());
    open.pop();
    if (node.is_leaf()) {
      found.push_back(node.client);
    } else {
      for (const std::unique_ptr<Node>& child : node.children) add(*child);
    }
  }
  return found;
}

/// All the clients of a branch wait at the rate of its bound, and a turn counts with the chance of
/// the true weight over that bound. This is thinning (Lewis and Shedler, 1979), so it is exact. A
/// branch that has had a turn gives way to its two halves, whose bounds are closer.
std::vector<DeviceId> ClientIndex::draw(int count, const Weight& weight, Random random) const {
  struct Turn {
    double time;
    double bound;
    const Node* node;

    bool operator<(const Turn& other) const { return time > other.time; }
  };
  std::priority_queue<Turn> turns;
  const auto add = [&](const Node& node, double now) {
    if (const double bound = weight(node.highest); bound > 0)
      turns.push({now + wait_at(bound * node.size, random), bound, &node});
  };
  if (root_) add(*root_, 0);
  std::vector<DeviceId> drawn;
  std::unordered_set<DeviceId> taken;
  while (!turns.empty() && std::ssize(drawn) < count) {
    const Turn turn = turns.top();
    turns.pop();
    const Node* leaf = turn.node;
    while (!leaf->is_leaf())
      leaf = leaf->children[random.below(leaf->size) < leaf->children[0]->size ? 0 : 1].get();
    if (random.uniform() < weight(leaf->highest) / turn.bound && taken.insert(leaf->client).second)
      drawn.push_back(leaf->client);
    if (leaf == turn.node) continue;
    for (const std::unique_ptr<Node>& child : turn.node->children) add(*child, turn.time);
  }
  return drawn;
}

std::vector<DeviceId> ClientIndex::draw_in_one_pass(int count, const Weight& weight,
                                                    Random random) const {
  std::vector<std::pair<double, DeviceId>> turns;
  for (const auto& [client, traits] : traits_) {
    if (const double rate = weight(traits); rate > 0)
      turns.emplace_back(wait_at(rate, random), client);
  }
  const auto last = turns.begin() + std::min<std::ptrdiff_t>(std::ssize(turns), count);
  std::ranges::partial_sort(turns, last);
  std::vector<DeviceId> drawn;
  for (auto turn = turns.begin(); turn != last; ++turn) drawn.push_back(turn->second);
  return drawn;
}

}  // namespace starling

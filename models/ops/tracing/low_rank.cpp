#include "models/ops/tracing/low_rank.h"

#include "models/ops/tracing/tracing.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The mean is Q_b (R_b R_aᵀ) Q_aᵀ, so only that small core needs an SVD.
std::vector<Expr> truncated_mean(std::vector<Expr> bs, const std::vector<Expr>& as,
                                 const Expr& weights) {
  const std::int64_t rank = as.at(0).size(0);
  for (std::int64_t i = 0; i < std::ssize(bs); ++i)
    bs[i] = bs[i] * (narrow(weights, 0, i, 1) / sum(weights));
  const std::vector<Expr> left = qr(cat(bs, 1));
  const std::vector<Expr> right = qr(transpose(cat(as, 0)));
  const std::vector<Expr> core = svd(matmul(left[1], transpose(right[1])));
  return {matmul(left[0], narrow(core[0] * core[1], 1, 0, rank)),
          matmul(narrow(core[2], 0, 0, rank), transpose(right[0]))};
}

}  // namespace

Schema LowRankPairs::parameters() {
  return {{"ranks", Type::kStructure, kUnset,
           "A list of ranks, which the devices take in turn; by default, all have the model's."},
          {"factor_a", Type::kText, "lora_A", "The word in the name of each matrix A."},
          {"factor_b", Type::kText, "lora_B", "What the name of its B has in that word's place."}};
}

LowRankPairs::LowRankPairs(const Layout& layout, const Settings& settings) : layout_(&layout) {
  const std::string& a = settings.text("factor_a");
  const std::string& b = settings.text("factor_b");
  std::int64_t most = 0;
  for (int place = 0; place < std::ssize(layout.blocks); ++place) {
    const Block& first = layout.blocks[place];
    const std::size_t word = first.name.rfind(a);
    if (word == std::string::npos || first.shape.size() < 2) continue;
    const std::string name = std::string(first.name).replace(word, a.size(), b);
    const auto second = std::ranges::find(layout.blocks, name, &Block::name);
    const std::int64_t rank = first.shape[0];
    if (second == layout.blocks.end() || first.shape.size() != 2 || second->shape.size() != 2 ||
        second->shape[1] != rank || rank > std::min(first.shape[1], second->shape[0])) {
      throw std::invalid_argument(text(
          "{} and {} must be trained matrices [rank, inputs] and [outputs, rank], whose rank is "
          "at most their other sides",
          quote(first.name), quote(name)));
    }
    pairs_.push_back({{{place}}, {{static_cast<int>(second - layout.blocks.begin())}}});
    most = std::max(most, rank);
  }
  if (pairs_.empty())
    throw std::invalid_argument(text("the model trains no matrix with {} in its name", quote(a)));
  ranks_ = settings.numbers(
      "ranks", {.type = Type::kInteger, .range = from_to(1, static_cast<double>(most))});
  if (ranks_.empty()) ranks_ = {static_cast<double>(most)};
}

ModelPart LowRankPairs::part_for(DeviceId device) const {
  const auto rank = static_cast<std::int64_t>(ranks_[device % ranks_.size()]);
  ModelPart part = slices_of(ParameterSet().complement(*layout_), *layout_);
  for (const Pair& pair : pairs_) {
    const Sizes& b = layout_->blocks[pair.b.blocks[0]].shape;
    const std::int64_t kept = std::min(rank, b[1]);
    part[pair.a.blocks[0]].count = part[pair.a.blocks[0]].count / b[1] * kept;
    part[pair.b.blocks[0]] = {part[pair.b.blocks[0]].offset, kept, b[0], b[1]};
  }
  return part;
}

std::vector<Tensor> nearest_low_rank(const std::vector<Tensor>& bs, const std::vector<Tensor>& as,
                                     const std::vector<double>& weights) {
  return computed(truncated_mean, bs, as, weights);
}

}  // namespace starling

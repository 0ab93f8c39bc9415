#include <ATen/ATen.h>
#include <limits>
#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/kernels/kernels.h"

// The robust rules leave out vectors that are not finite. How many those are stays on the device,
// so that nothing waits for it.

namespace starling {
namespace {

constexpr double kAboveAll = std::numeric_limits<double>::infinity();
constexpr const char* kOutvoted = "half or more of what it aggregates is infinite or NaN";
/// Keeps a share such as 0.29 of 100 from rounding down to 28.
constexpr double kShareSlack = 1e-9;

/// An input whose making diverged has no data, and becomes a row of infinities.
at::Tensor votes_of(const Runtime& runtime, const OpCall& call) {
  const auto any =
      std::ranges::find_if(call.inputs, [](const auto& input) { return input.data.has_value(); });
  if (any == call.inputs.end()) throw Diverged(kOutvoted);
  std::vector<at::Tensor> rows;
  for (const OpCall::Input& input : call.inputs) {
    rows.push_back(input.data.has_value()
                       ? std::any_cast<at::Tensor>(input.data)
                       : at::full_like(std::any_cast<const at::Tensor&>(any->data), kAboveAll));
  }
  return at::stack(rows).to(runtime.arithmetic());
}

/// Which votes are finite, and what follows from that. The counts are doubles on the device.
struct Electorate {
  Electorate(const at::Tensor& votes, double share)
      : is_unsound(votes.abs().amax(1, /*keepdim=*/true).lt(kAboveAll).logical_not_()),
        sound(is_unsound.logical_not().sum(at::kDouble)),
        suspect((sound * share).add_(kShareSlack).floor_()),
        ranks(at::arange(votes.size(0), sound.options())) {}

  at::Tensor is_unsound;
  at::Tensor sound;
  at::Tensor suspect;
  at::Tensor ranks;
};

/// Between all pairs of rows. Products of float32 numbers are exact in float64, which leaves room
/// for the cancellation in |a|² + |b|² - 2 a·b. Rows of float64 have no such room.
at::Tensor squared_distances(const at::Tensor& votes) {
  if (votes.scalar_type() == at::kDouble) {
    std::vector<at::Tensor> rows;
    for (const at::Tensor& row : votes.unbind()) rows.push_back((votes - row).square_().sum(1));
    return at::stack(rows);
  }
  constexpr std::int64_t kColumnsAtATime = 1 << 14;
  const at::Tensor products =
      at::zeros({votes.size(0), votes.size(0)}, votes.options().dtype(at::kDouble));
  for (const at::Tensor& band : votes.split(kColumnsAtATime, 1)) {
    const at::Tensor wide = band.to(at::kDouble);
    products.addmm_(wide, wide.t());
  }
  const at::Tensor half = products.diagonal().unsqueeze(1) - products;
  return (half + half.t()).clamp_min_(0);
}

/// It may overwrite `votes`.
at::Tensor with_columns_sorted(const at::Tensor& votes) {
  if (!votes.is_cpu()) return std::get<0>(votes.sort(0));
  with_numbers(votes, [&](auto* numbers) { sort_columns(numbers, votes.size(0), votes.size(1)); });
  return votes;
}

at::Tensor krum(const KernelContext& context, const at::Tensor& votes, const Electorate& voters) {
  votes.masked_fill_(voters.is_unsound, 0);
  const at::Tensor distances =
      squared_distances(trained_part(context, votes))
          .masked_fill_(voters.is_unsound | voters.is_unsound.t(), kAboveAll);
  const at::Tensor neighbours = (voters.sound - voters.suspect - 2).clamp_min_(1);
  // The nearest to each is itself, at no distance.
  const at::Tensor scores =
      std::get<0>(distances.sort(1)).masked_fill_(voters.ranks > neighbours, 0).sum(1);
  return votes.index_select(0, scores.argmin().view(1));
}

at::Tensor trimmed_mean(const at::Tensor& votes, const Electorate& voters, double share) {
  const at::Tensor sorted = with_columns_sorted(votes.masked_fill_(voters.is_unsound, kAboveAll));
  const std::int64_t count = votes.size(0);
  const std::int64_t fewest = share > 0 ? 1 : 0;
  const std::int64_t if_all_sound = std::min(
      std::max(static_cast<std::int64_t>((share * static_cast<double>(count)) + kShareSlack),
               fewest),
      (count - 1) / 2);
  // A masked sum rounds differently, so it is used only where a vote is left out.
  const at::Tensor of_all =
      sorted.narrow(0, if_all_sound, count - (2 * if_all_sound)).mean(0, /*keepdim=*/true);
  const at::Tensor trimmed =
      at::minimum(voters.suspect.clamp_min(fewest), (voters.sound - 1).div_(2).floor_());
  const at::Tensor is_outside = (voters.ranks < trimmed) | (voters.ranks >= voters.sound - trimmed);
  const at::Tensor of_sound = sorted.masked_fill_(is_outside.unsqueeze(1), 0)
                                  .sum(0, /*keepdim=*/true)
                                  .div_(voters.sound - (2 * trimmed));
  return at::where(voters.sound == count, of_all, of_sound);
}

std::vector<Outputs> aggregate_kernel(const KernelContext& context, const Calls& calls) {
  const auto rule = calls.arguments<AggregationRule>();
  const at::Tensor votes = votes_of(*context.runtime, calls[0]);
  const Electorate voters(votes, rule.share);
  const at::Tensor chosen = rule.kind == AggregationRule::Kind::kKrum
                                ? krum(context, votes, voters)
                                : trimmed_mean(votes, voters, rule.share);
  const at::Tensor result = chosen.masked_fill_(2 * voters.sound <= votes.size(0), kAboveAll)
                                .to(context.runtime->options());
  context.divergence->require_finite(calls, result, kOutvoted);
  return calls.results({result});
}

}  // namespace

void add_aggregation_kernel(std::map<OpCode, Kernel>& table) {
  table[AggregationRule::kOp.code] = {aggregate_kernel};
}

}  // namespace starling

#include <ATen/ATen.h>
#include <limits>
#include "models/backend/cpu/robust_statistics.h"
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
std::vector<at::Tensor> votes_of(const Runtime& runtime, const OpCall& call) {
  const auto any =
      std::ranges::find_if(call.inputs, [](const auto& input) { return input.data.has_value(); });
  if (any == call.inputs.end()) throw Diverged(kOutvoted);
  std::vector<at::Tensor> rows;
  for (const OpCall::Input& input : call.inputs) {
    rows.push_back(input.data.has_value()
                       ? std::any_cast<at::Tensor>(input.data)
                       : at::full_like(std::any_cast<const at::Tensor&>(any->data), kAboveAll));
  }
  for (at::Tensor& row : rows) row = row.to(runtime.arithmetic());
  return rows;
}

/// Which votes are finite, and what follows from that. The counts are doubles on the device.
struct Electorate {
  /// The largest of each vote, as a column.
  Electorate(const at::Tensor& magnitudes, double share)
      : is_unsound(magnitudes.lt(kAboveAll).logical_not_()),
        sound(is_unsound.logical_not().sum(at::kDouble)),
        suspect((sound * share).add_(kShareSlack).floor_()),
        ranks(at::arange(magnitudes.size(0), sound.options())),
        trimmed(at::minimum(suspect.clamp_min(share > 0 ? 1 : 0), (sound - 1).div_(2).floor_())) {}

  at::Tensor is_unsound;
  at::Tensor sound;
  at::Tensor suspect;
  at::Tensor ranks;
  at::Tensor trimmed;  ///< At each end, by a trimmed mean.
};

/// Between all pairs of rows. Products of float32 numbers are exact in float64, which leaves room
/// for the cancellation in |a|² + |b|² - 2 a·b. Rows of float64 have no such room.
at::Tensor distances_by_tensors(const at::Tensor& votes) {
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

/// The place of the vote that Krum takes.
at::Tensor krum(const at::Tensor& distances, const Electorate& voters) {
  distances.masked_fill_(voters.is_unsound | voters.is_unsound.t(), kAboveAll);
  const at::Tensor neighbours = (voters.sound - voters.suspect - 2).clamp_min_(1);
  // The nearest to each is itself, at no distance.
  return std::get<0>(distances.sort(1)).masked_fill_(voters.ranks > neighbours, 0).sum(1).argmin();
}

at::Tensor aggregate_by_tensors(const KernelContext& context, const at::Tensor& votes,
                                const AggregationRule& rule) {
  const Electorate voters(votes.abs().amax(1, /*keepdim=*/true), rule.share);
  at::Tensor chosen;
  if (rule.kind == AggregationRule::Kind::kKrum) {
    votes.masked_fill_(voters.is_unsound, 0);
    chosen = votes.index_select(
        0, krum(distances_by_tensors(trained_part(context, votes)), voters).view(1));
  } else {
    const at::Tensor is_outside =
        (voters.ranks < voters.trimmed) | (voters.ranks >= voters.sound - voters.trimmed);
    chosen = std::get<0>(votes.masked_fill_(voters.is_unsound, kAboveAll).sort(0))
                 .masked_fill_(is_outside.unsqueeze(1), 0)
                 .sum(0, /*keepdim=*/true)
                 .div_(voters.sound - (2 * voters.trimmed));
  }
  return chosen.masked_fill_(2 * voters.sound <= votes.size(0), kAboveAll);
}

void require_majority(std::int64_t sound, std::size_t votes) {
  if (2 * sound <= static_cast<std::int64_t>(votes)) throw Diverged(kOutvoted);
}

/// The place of the vote that Krum takes, which it judges by their first `trained` numbers.
template <class T>
std::int64_t tuned_krum(const Runtime& runtime, const std::vector<const T*>& votes, Index length,
                        Index trained, double share) {
  const at::Tensor distances = runtime.upload(squared_distances<T>(votes, trained), at::kDouble)
                                   .view({std::ssize(votes), -1});
  std::vector<double> statistics;
  for (const T* vote : votes)
    statistics.push_back(cpu_kernels<T>().largest_magnitude(vote + trained, length - trained));
  const Electorate voters(
      (distances.diagonal() + runtime.upload(statistics, at::kDouble)).unsqueeze(1), share);
  require_majority(voters.sound.item<std::int64_t>(), votes.size());
  return krum(distances, voters).item<std::int64_t>();
}

template <class T>
void tuned_trimmed_mean(std::vector<const T*> votes, Index length, double share, T* out) {
  const auto succeeds = [&] {
    const Electorate voters(at::zeros({std::ssize(votes), 1}), share);
    return trimmed_means<T>(votes, length, voters.trimmed.item<std::int64_t>(), out);
  };
  for (const std::size_t all = votes.size(); !succeeds();) {
    std::erase_if(votes, [&](const T* vote) {
      return !std::isfinite(cpu_kernels<T>().largest_magnitude(vote, length));
    });
    require_majority(std::ssize(votes), all);
  }
}

/// It reads the votes where they lie.
at::Tensor aggregate_on_tuned_kernels(const KernelContext& context,
                                      const std::vector<at::Tensor>& votes,
                                      const AggregationRule& rule) {
  const at::Tensor chosen = at::empty_like(votes.front()).unsqueeze(0);
  with_numbers(chosen, [&]<class T>(T* out) {
    std::vector<const T*> rows;
    for (const at::Tensor& vote : votes) rows.push_back(vote.const_data_ptr<T>());
    if (rule.kind == AggregationRule::Kind::kKrum) {
      const std::int64_t best = tuned_krum(*context.runtime, rows, chosen.numel(),
                                           trained_part(context, chosen).numel(), rule.share);
      std::copy_n(rows[best], chosen.numel(), out);
    } else {
      tuned_trimmed_mean(std::move(rows), chosen.numel(), rule.share, out);
    }
  });
  return chosen;
}

std::vector<Outputs> aggregate_kernel(const KernelContext& context, const Calls& calls) {
  const auto rule = calls.arguments<AggregationRule>();
  const std::vector<at::Tensor> votes = votes_of(*context.runtime, calls[0]);
  const at::Tensor chosen = context.runtime->obstacle()
                                ? aggregate_by_tensors(context, at::stack(votes), rule)
                                : aggregate_on_tuned_kernels(context, votes, rule);
  const at::Tensor result = chosen.to(context.runtime->options());
  context.divergence->require_finite(calls, result, kOutvoted);
  return calls.results({result});
}

}  // namespace

void add_aggregation_kernel(std::map<OpCode, Kernel>& table) {
  table[AggregationRule::kOp.code] = {aggregate_kernel};
}

}  // namespace starling

#include "models/backend/torch/kernels/kernels.h"

#include <ATen/ATen.h>
#include "models/backend/torch/runtime/keyed_draws.h"
#include "models/codecs/builtin_codecs.h"

namespace starling {
namespace {

/// As wire_scale(), for doubles.
at::Tensor as_wire_scale(const at::Tensor& scale, const Encoding& encoding) {
  if (encoding.codec == Codec::kUniform64) return scale;
  const at::Tensor narrow = scale.to(at::kFloat);
  const at::Tensor above =
      narrow.nextafter(at::full_like(narrow, std::numeric_limits<float>::infinity()));
  return at::where(narrow >= scale, narrow, above).to(at::kDouble);
}

/// A GPU would multiply by the reciprocal of a plain number, which rounds differently.
at::Tensor exactly_over(const at::Tensor& numbers, double divisor) {
  return numbers / at::full({}, divisor, numbers.options());
}

void round_to_floats(const at::Tensor& rows, const Encoding& encoding) {
  if (encoding.bits == 64) return;
  const at::ScalarType narrow = encoding.codec == Codec::kBfloat16 ? at::kBFloat16 : at::kHalf;
  rows.copy_(rows.to(at::kFloat).to(encoding.bits == 16 ? narrow : at::kFloat));
}

void round_to_levels(const at::Tensor& rows, const Encoding& encoding) {
  const double half = half_of_levels(encoding.bits);
  at::Tensor scale = rows.abs().amax(1, /*keepdim=*/true).to(at::kDouble);
  if (rows.scalar_type() == at::kDouble) scale = as_wire_scale(scale, encoding);
  const at::Tensor levels = rows.to(at::kDouble).mul(half).div_(scale).floor_();
  rows.copy_(levels.add_(0.5).mul_(exactly_over(scale, half)).masked_fill_(scale.eq(0), 0));
}

void round_at_random(const Runtime& runtime, const at::Tensor& rows, const Encoding& encoding,
                     const std::vector<RandomKey>& keys) {
  const std::int64_t count = rows.size(1);
  const std::int64_t bucket = std::min(encoding.detail, count);
  const at::Tensor buckets =
      at::constant_pad_nd(rows.to(at::kDouble), {0, (bucket - (count % bucket)) % bucket})
          .reshape({rows.size(0), -1, bucket});
  const at::Tensor norms =
      as_wire_scale(buckets.square().sum(2, /*keepdim=*/true).sqrt_(), encoding);
  // A bucket of zeros takes no draws from the message's stream.
  const at::Tensor is_zero = norms.eq(0);
  const at::Tensor buckets_before = is_zero.logical_not().cumsum(1, at::kLong).sub_(1);
  const at::Tensor draws = uniform_of_random(
      runtime.upload(std::vector<std::int64_t>(keys.begin(), keys.end()), at::kLong)
          .view({-1, 1, 1}),
      (buckets_before * bucket) + at::arange(bucket, buckets_before.options()));
  const double most = qsgd_levels(encoding);
  const at::Tensor levels = buckets.abs().div_(norms).mul_(most).add_(draws).floor_();
  const at::Tensor decoded =
      exactly_over(levels.clamp_max_(most).masked_fill_(is_zero, 0).mul_(norms), most);
  rows.copy_(at::where(buckets < 0, decoded.neg(), decoded).flatten(1).narrow(1, 0, count));
}

/// Of equal magnitudes, the earlier are kept.
at::Tensor largest_places(const at::Tensor& rows, std::int64_t kept) {
  const at::Tensor sizes = rows.abs();
  const at::Tensor least =
      std::get<0>(sizes.topk(kept, 1, /*largest=*/true, /*sorted=*/false)).amin(1, true);
  const at::Tensor above = sizes > least;
  const at::Tensor ties = sizes == least;
  const at::Tensor places_left = kept - above.sum(1, /*keepdim=*/true);
  return above | (ties & (ties.cumsum(1, at::kInt) <= places_left));
}

/// The places depend only on the key, so the host draws them without seeing the numbers.
at::Tensor random_places(const Runtime& runtime, const at::Tensor& rows, std::int64_t kept,
                         const std::vector<RandomKey>& keys) {
  std::vector<std::int64_t> places;
  for (const RandomKey key : keys) {
    std::ranges::copy(KeptPlaces(rows.size(1), kept, Random(key)).in_order(),
                      std::back_inserter(places));
  }
  return at::zeros(rows.sizes(), rows.options().dtype(at::kBool))
      .scatter_(1, runtime.upload(places, at::kLong).view({-1, kept}), true);
}

void keep_signs(const at::Tensor& rows) {
  const at::Tensor scale = exactly_over(rows.abs().sum(1, /*keepdim=*/true, at::kDouble),
                                        static_cast<double>(rows.size(1)))
                               .to(at::kFloat);
  rows.copy_(at::where(rows < 0, scale.neg(), scale));
}

}  // namespace

void apply_codec(const Runtime& runtime, const at::Tensor& rows, const Encoding& encoding,
                 const std::vector<RandomKey>& keys, double absent) {
  if (encoding.is_floating()) {
    round_to_floats(rows, encoding);
  } else if (encoding.is_uniform()) {
    round_to_levels(rows, encoding);
  } else if (encoding.is_sparse()) {
    const at::Tensor kept = encoding.codec == Codec::kTopK
                                ? largest_places(rows, encoding.detail)
                                : random_places(runtime, rows, encoding.detail, keys);
    // A message that has diverged must not come out looking sound.
    round_to_floats(rows.masked_fill_(kept.logical_not() & rows.isfinite(), absent), encoding);
  } else if (encoding.codec == Codec::kQsgd) {
    round_at_random(runtime, rows, encoding, keys);
  } else {
    keep_signs(rows);
  }
}

}  // namespace starling

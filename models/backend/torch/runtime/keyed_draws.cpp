#include "models/backend/torch/runtime/keyed_draws.h"

#include <ATen/ATen.h>

// This is SplitMix64, as in Random, whose state at any place is one multiplication away.

namespace starling {
namespace {

std::int64_t as_signed(std::uint64_t bits) { return static_cast<std::int64_t>(bits); }

/// Tensors have only signed shifts, so the sign bits are masked off.
at::Tensor high_bits(const at::Tensor& words, unsigned shift) {
  return at::bitwise_right_shift(words, static_cast<int>(shift))
      .bitwise_and_(as_signed(~std::uint64_t{0} >> shift));
}

/// All of the scrambling but its last step, which leaves the top 31 bits as they are.
at::Tensor mixed(at::Tensor states) {
  states.bitwise_xor_(high_bits(states, 30)).mul_(as_signed(detail::kFirstMixer));
  states.bitwise_xor_(high_bits(states, 27)).mul_(as_signed(detail::kSecondMixer));
  return states;
}

at::Tensor stream_words(const at::Tensor& keys, std::int64_t stream, std::int64_t count) {
  return mixed(at::arange(count, keys.options())
                   .mul_(as_signed(detail::kGoldenGamma))
                   .add_(as_signed(subkey(0, stream)))
                   .add(keys.unsqueeze(1)));
}

/// Ends the scrambling, and keeps as many bits as a double holds.
at::Tensor as_fractions(const at::Tensor& words) {
  return high_bits(words.bitwise_xor_(high_bits(words, 31)), 11).to(at::kDouble).mul_(0x1p-53);
}

}  // namespace

at::Tensor keyed_uniform(const at::Tensor& keys, std::int64_t stream, std::int64_t count,
                         at::ScalarType type) {
  return high_bits(stream_words(keys, stream, count), 40).to(type).mul_(0x1p-24);
}

at::Tensor keyed_uniform_of_53_bits(const at::Tensor& keys, std::int64_t stream,
                                    std::int64_t count) {
  return as_fractions(stream_words(keys, stream, count));
}

at::Tensor uniform_of_random(const at::Tensor& keys, const at::Tensor& places) {
  return as_fractions(mixed(places.add(1).mul_(as_signed(detail::kGoldenGamma)).add_(keys)));
}

}  // namespace starling

#include <ATen/ATen.h>

#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/kernels/kernels.h"
#include "models/codecs/builtin_codecs.h"

namespace starling {
namespace {

template <class T>
void round_at_random(std::span<T> numbers, const Encoding& encoding, RandomKey key) {
  const MessageKernels<T>& kernels = cpu_kernels<T>().messages;
  DrawRun draws{key + detail::kGoldenGamma, detail::kGoldenGamma};
  for (; !numbers.empty(); numbers = numbers.subspan(draws.count)) {
    draws.count = std::min(encoding.detail, std::ssize(numbers));
    const double norm =
        wire_scale(std::sqrt(kernels.sum_of_squares(numbers.data(), draws.count)), encoding);
    // A bucket of zeros takes no draws from the message's stream.
    if (norm == 0) std::fill_n(numbers.begin(), draws.count, 0);
    if (!std::isfinite(norm)) numbers.front() = NAN;
    if (norm == 0 || !std::isfinite(norm)) continue;
    kernels.round_at_random(numbers.data(), draws, norm, qsgd_levels(encoding));
    draws.state += draws.count * draws.step;
  }
}

}  // namespace

void apply_tuned_codec(const Runtime& runtime, const at::Tensor& row, const Encoding& encoding,
                       RandomKey key, double absent) {
  with_numbers(row, [&]<class T>(T* numbers) {
    const CpuKernels<T>& kernels = cpu_kernels<T>();
    const Index count = row.numel();
    if (encoding.is_uniform()) {
      const double scale = wire_scale(kernels.largest_magnitude(numbers, count), encoding);
      if (!std::isfinite(scale)) *numbers = NAN;
      if (std::isfinite(scale) && scale > 0)
        kernels.quantize(numbers, count, half_of_levels(encoding.bits), scale);
    } else if (encoding.codec == Codec::kQsgd) {
      round_at_random(std::span(numbers, count), encoding, key);
    } else if (encoding.codec == Codec::kSign) {
      const double mean =
          kernels.messages.sum_of_magnitudes(numbers, count) / static_cast<double>(count);
      kernels.messages.keep_signs(numbers, count, static_cast<float>(mean));
    } else if (encoding.codec == Codec::kTopK) {
      const at::Tensor room = at::empty({count + kernels.lanes}, row.options());
      kernels.messages.keep_largest(numbers, count, encoding.detail, T(absent), room.data_ptr<T>());
    } else if (encoding.codec == Codec::kRandomK) {
      const KeptPlaces kept(count, encoding.detail, Random(key));
      kernels.messages.keep_marked(numbers, count, kept.bits(), T(absent));
    }
  });
  if ((encoding.is_floating() || encoding.is_sparse()) && encoding.bits < 8 * row.element_size())
    apply_codec(runtime, row, encoding.is_floating() ? encoding : Encoding::floating(encoding.bits),
                {});
}

}  // namespace starling

#include <immintrin.h>
#include <concepts>

#include "models/cpu/vector_kernels.h"

namespace starling {
namespace {

struct Avx512 {
  static constexpr const char* kName = "avx512";
  static constexpr int kBytes = 64;
  static constexpr int kAffineRows = 5;
  static constexpr int kAffineColumns = 4;
  static constexpr int kStencilRows = 6;
  static constexpr int kProductRows = 5;
  static constexpr int kProductVectors = 4;

  /// One shuffle makes the floats 2²³ + pixel. Subtracting 2²³ inside the fused multiplication is
  /// exact, so this equals converting and then scaling, with one instruction fewer.
  static __m512 scale_pixels(const std::uint8_t* pixels, std::same_as<float> auto factor) {
    constexpr __mmask64 kLowBytes = 0x1111'1111'1111'1111;
    constexpr float kOffset = 0x1p23F;
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i bytes =
        _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(pixels)));
    const __m512i offset = _mm512_mask_shuffle_epi8(_mm512_castps_si512(_mm512_set1_ps(kOffset)),
                                                    kLowBytes, bytes, lanes);
    return _mm512_fmsub_ps(_mm512_castsi512_ps(offset), _mm512_set1_ps(factor),
                           _mm512_set1_ps(kOffset * factor));
  }
};

}  // namespace

template <class T>
CpuKernels<T> avx512_kernels() {
  return VectorKernels<T, Avx512>::table();
}

template CpuKernels<float> avx512_kernels();
template CpuKernels<double> avx512_kernels();

}  // namespace starling

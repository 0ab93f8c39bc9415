// kernels.cpp includes this once for each instruction set, so it has no include guard.

namespace starling::HWY_NAMESPACE {

/// See Bfloat16Kernels. A bfloat16 is the upper half of a float.
struct Bfloat16Loops {
  static float widened(std::uint16_t bits) {
    return std::bit_cast<float>(std::uint32_t{bits} << 16U);
  }
  static std::uint16_t narrowed(float number) {
    const auto bits = std::bit_cast<std::uint32_t>(number);
    return (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  }

  static void widen(const std::uint16_t* bits, Index count, float* out) {
    for (Index i = 0; i < count; ++i) out[i] = widened(bits[i]);
  }

  static void narrow(const float* numbers, Index count, std::uint16_t* out) {
    for (Index i = 0; i < count; ++i) out[i] = narrowed(numbers[i]);
  }

  static void mix(float a, const std::uint16_t* x, float b, const std::uint16_t* y, Index count,
                  std::uint16_t* out) {
#pragma GCC ivdep
    for (Index i = 0; i < count; ++i) out[i] = narrowed((a * widened(x[i])) + (b * widened(y[i])));
  }

  static float largest_magnitude(const std::uint16_t* bits, Index count) {
    std::uint16_t largest = 0;
    for (Index i = 0; i < count; ++i) {
      const std::uint16_t magnitude = bits[i] & 0x7fffU;
      largest = magnitude > largest ? magnitude : largest;
    }
    return widened(largest);
  }
};

}  // namespace starling::HWY_NAMESPACE

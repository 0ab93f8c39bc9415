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
};

}  // namespace

template <class T>
CpuKernels<T> avx512_kernels() {
  return VectorKernels<T, Avx512>::table();
}

template CpuKernels<float> avx512_kernels();
template CpuKernels<double> avx512_kernels();

}  // namespace starling

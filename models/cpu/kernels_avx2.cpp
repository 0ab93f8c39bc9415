#include "models/cpu/vector_kernels.h"

namespace starling {
namespace {

struct Avx2 {
  static constexpr const char* kName = "avx2";
  static constexpr int kBytes = 32;
  static constexpr int kAffineRows = 5;
  static constexpr int kAffineColumns = 2;
  static constexpr int kStencilRows = 6;
  static constexpr int kProductRows = 6;
  static constexpr int kProductVectors = 2;
};

}  // namespace

template <class T>
CpuKernels<T> avx2_kernels() {
  return VectorKernels<T, Avx2>::table();
}

template CpuKernels<float> avx2_kernels();
template CpuKernels<double> avx2_kernels();

}  // namespace starling

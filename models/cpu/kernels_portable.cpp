#include "models/cpu/vector_kernels.h"

namespace starling {
namespace {

struct Portable {
  static constexpr const char* kName = "portable";
  static constexpr int kBytes = 16;
  static constexpr int kAffineRows = 3;
  static constexpr int kAffineColumns = 3;
  static constexpr int kStencilRows = 4;
  static constexpr int kProductRows = 4;
  static constexpr int kProductVectors = 2;
};

}  // namespace

template <class T>
CpuKernels<T> portable_kernels() {
  return VectorKernels<T, Portable>::table();
}

template CpuKernels<float> portable_kernels();
template CpuKernels<double> portable_kernels();

}  // namespace starling

#include "models/cpu/kernels.h"

namespace starling {

template <class T>
const std::vector<CpuKernels<T>>& supported_kernels() {
  static const std::vector<CpuKernels<T>> sets = [] {
    std::vector<CpuKernels<T>> found;
#ifdef __x86_64__
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
      found.push_back(avx512_kernels<T>());
    }
    if (avx2) found.push_back(avx2_kernels<T>());
#endif
    found.push_back(portable_kernels<T>());
    return found;
  }();
  return sets;
}

template const std::vector<CpuKernels<float>>& supported_kernels();
template const std::vector<CpuKernels<double>>& supported_kernels();

}  // namespace starling

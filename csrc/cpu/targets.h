// Run-time choice among the SIMD targets that were compiled.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/job.h"

namespace coco {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

// Those that this CPU and its operating system can run, best first.
inline std::vector<std::pair<std::string, const Kernels*>> supported_targets() {
  std::vector<std::pair<std::string, const Kernels*>> targets;
#ifdef __x86_64__
  // Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    targets.emplace_back("avx512", &avx512::kKernels);
  }
  if (has_avx2) targets.emplace_back("avx2", &avx2::kKernels);
#endif
  targets.emplace_back("baseline", &baseline::kKernels);
  return targets;
}

}  // namespace coco

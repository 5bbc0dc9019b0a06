// Exports the CUDA kernel table from a library without Python bindings.
#include "common/job.h"

namespace coco::cuda {
extern const Kernels kKernels;
}

extern "C" __attribute__((visibility("default"))) const coco::Kernels* cuda_kernels() {
  return &coco::cuda::kKernels;
}

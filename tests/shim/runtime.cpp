// The host side of the shim: the runtime calls that the launch code makes, and a kernel table that
// runs the CUDA one with guarded workspaces.
#include <cuda_runtime.h>

#include <list>
#include <map>
#include <mutex>

#include "common/job.h"
#include "guarded.h"

namespace coco::cuda {
extern const Kernels kKernels;
}

namespace {

std::map<const void*, size_t> opted_in_bytes;
// There is one set of fibers.
std::mutex one_at_a_time;

struct Workspaces {
  const coco::Context& lender;
  std::list<shim::GuardZone> guards;

  static void* allocate(void* owner, size_t bytes) {
    Workspaces& self = *static_cast<Workspaces*>(owner);
    char* block =
        static_cast<char*>(self.lender.allocate(self.lender.owner, bytes + 2 * shim::kGuardBytes));
    self.guards.emplace_back(block);
    self.guards.emplace_back(block + shim::kGuardBytes + bytes);
    return memset(block + shim::kGuardBytes, shim::kGarbage, bytes);
  }
};

template <auto kKernel, class... Arguments>
void guarded(const coco::Context& lender, Arguments... arguments) {
  const std::lock_guard lock(one_at_a_time);
  Workspaces workspaces{lender, {}};
  coco::Context context = lender;
  context.allocate = Workspaces::allocate;
  context.owner = &workspaces;
  (coco::cuda::kKernels.*kKernel)(context, arguments...);
  for (const shim::GuardZone& guard : workspaces.guards) guard.check("a workspace");
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const coco::Kernels* shim_kernels() {
  using coco::Kernels;
  static const Kernels kernels{guarded<&Kernels::prepare>, guarded<&Kernels::gather>,
                               guarded<&Kernels::solve>,   guarded<&Kernels::reduce>,
                               guarded<&Kernels::scatter>, guarded<&Kernels::emit>,
                               guarded<&Kernels::assign>,  guarded<&Kernels::glance>};
  return &kernels;
}

cudaError_t shim::check_launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes) {
  if (grid.x < 1 || grid.x > INT32_MAX || block.x < 1 || block.x > 1024)
    return cudaErrorInvalidConfiguration;
  return shared_bytes <= std::max<size_t>(48 << 10, opted_in_bytes[kernel]) ? cudaSuccess
                                                                            : cudaErrorInvalidValue;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidConfiguration ? "invalid configuration argument"
                                                 : "invalid argument";
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidValue; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  *value = which == cudaDevAttrMultiProcessorCount ? shim::kProcessors : shim::kMostSharedBytes;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute, int value) {
  if (static_cast<size_t>(value) > shim::kMostSharedBytes) return cudaErrorInvalidValue;
  opted_in_bytes[kernel] = value;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  memset(data, value, bytes);
  return cudaSuccess;
}

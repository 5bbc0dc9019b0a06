// A test-only stand-in for the CUDA runtime, so that g++ can compile the real kernels and launch
// code and run each thread as a fiber. It checks synchronisation, bounds and launch limits. It says
// nothing about speed, streams or the GPU's memory model.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <typeinfo>
#include <utility>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __align__(bytes)
#define __launch_bounds__(...)
#define CUDART_VERSION 13000
#define COCO_WORKSPACE_BUDGET shim::gpu.workspace_budget

struct dim3 {
  dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

struct __attribute__((aligned(16), may_alias)) uint4 {
  unsigned x, y, z, w;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace shim {

// What the shim poses as.
struct Gpu {
  int processors, most_shared_bytes;
  int64_t workspace_budget;
  bool runs_kernels;
};
extern Gpu gpu;

enum class Meeting {
  barrier,
  warp_barrier,
  shuffle,
  shuffle_xor,
  shuffle_up,
  shuffle_down,
  ballot,
  minimum
};

// Blocks until the whole warp has come to the same meeting, or for a barrier `operand` threads.
uint64_t meet(Meeting meeting, unsigned mask, uint64_t value, int operand);

// Throws std::runtime_error for what a GPU would hang on or silently get wrong.
void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()>& thread);

}  // namespace shim

inline void __syncthreads() { shim::meet(shim::Meeting::barrier, ~0u, 0, blockDim.x); }
inline void __barrier_sync_count(unsigned, unsigned threads) {
  shim::meet(shim::Meeting::barrier, ~0u, 0, threads);
}
template <class Word>
Word __shfl_sync(unsigned mask, Word value, int lane) {
  return shim::meet(shim::Meeting::shuffle, mask, value, lane);
}
template <class Word>
Word __shfl_xor_sync(unsigned mask, Word value, int distance) {
  return shim::meet(shim::Meeting::shuffle_xor, mask, value, distance);
}
template <class Word>
Word __shfl_up_sync(unsigned mask, Word value, int distance) {
  return shim::meet(shim::Meeting::shuffle_up, mask, value, distance);
}
template <class Word>
Word __shfl_down_sync(unsigned mask, Word value, int distance) {
  return shim::meet(shim::Meeting::shuffle_down, mask, value, distance);
}
inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return shim::meet(shim::Meeting::ballot, mask, vote, 0);
}
inline void __syncwarp() { shim::meet(shim::Meeting::warp_barrier, ~0u, 0, 0); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits) {
  return (uint64_t{high} << 32 | low) >> bits % 32;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
// A fiber runs undisturbed between two meetings.
inline int atomicCAS(int* cell, int expected, int value) {
  return *cell == expected ? std::exchange(*cell, value) : *cell;
}
inline unsigned __reduce_min_sync(unsigned mask, unsigned value) {
  return shim::meet(shim::Meeting::minimum, mask, value, 0);
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidConfiguration,
  cudaErrorInsufficientDriver,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorNoKernelImageForDevice
};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = struct Stream*;

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device);
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value);

namespace shim {

cudaError_t check_launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes);

// For tools/cuda_report/launches.py. A kernel is known by the type of its function.
bool log_compiled(const std::type_info& kernel);
void log_launch(const std::type_info& kernel);

template <class Kernel>
inline const bool is_compiled = log_compiled(typeid(Kernel));

template <class... Parameters, size_t... kIndex>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<kIndex...>) {
  kernel(*static_cast<Parameters*>(arguments[kIndex])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel takes at most 4 KB of parameters");
  call(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace shim

// The signature of CUDA 12.0, which accepts fewer calls than that of later toolkits.
template <class Kernel>
cudaError_t cudaLaunchKernel(const Kernel* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t) {
  const cudaError_t status =
      shim::check_launch(reinterpret_cast<const void*>(kernel), grid, block, shared_bytes);
  if (status != cudaSuccess) return status;
  if (shim::is_compiled<Kernel>) shim::log_launch(typeid(Kernel));
  if (shim::gpu.runs_kernels)
    shim::run_grid(grid.x, block.x, shared_bytes, [&] { shim::call(kernel, arguments); });
  return cudaSuccess;
}

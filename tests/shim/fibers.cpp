// Runs a grid: blocks one after another, and a block's threads as fibers. The order of blocks,
// warps and lanes keeps changing, and each warp runs as far ahead as barriers allow, so a missing
// barrier shows as a wrong result.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <exception>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "guarded.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(64) char coco_shared_memory[shim::kMostSharedBytes + shim::kGuardBytes];

namespace shim {
namespace {

constexpr int kWarp = 32;
constexpr size_t kStackBytes = 256 << 10;

// A stack to jump to. swapcontext would make a system call on every switch.
struct Place {
  void* jump[5];
  const void* stack = nullptr;
  size_t stack_bytes = 0;
};

struct Fiber : Place {
  std::unique_ptr<char[]> memory{new char[kStackBytes + 4096]};
  bool started = false, finished = true;
  Meeting meeting;
  uint64_t value, result;
  int operand;
};

Place scheduler;
std::vector<Fiber> fibers;
const std::function<void()>* thread_body;
std::exception_ptr failure;
std::minstd_rand random_order;

void leaving_for([[maybe_unused]] const Place& place) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(nullptr, place.stack, place.stack_bytes);
#endif
}

void arrived_at([[maybe_unused]] const Place& place) {
#ifdef __SANITIZE_ADDRESS__
  const bool from_scheduler = &place != &scheduler;
  __sanitizer_finish_switch_fiber(nullptr, from_scheduler ? &scheduler.stack : nullptr,
                                  from_scheduler ? &scheduler.stack_bytes : nullptr);
#endif
}

// AddressSanitizer would wipe the stack's poison before each call that never returns.
__attribute__((noinline, no_sanitize_address)) void jump_to(Place& place) {
  __builtin_longjmp(place.jump, 1);
}

__attribute__((noinline, no_sanitize_address)) void switch_to(Place& from, Place& to,
                                                              ucontext_t* fresh = nullptr) {
  if (__builtin_setjmp(from.jump) == 0) {
    leaving_for(to);
    fresh ? static_cast<void>(setcontext(fresh)) : jump_to(to);
  }
  arrived_at(from);
}

void fiber_main() {
  const unsigned rank = threadIdx.x;
  arrived_at(fibers[rank]);
  for (;;) {
    try {
      (*thread_body)();
    } catch (...) {
      failure = std::current_exception();
    }
    fibers[rank].finished = true;
    switch_to(fibers[rank], scheduler);
  }
}

void resume(unsigned rank) {
  Fiber& fiber = fibers[rank];
  threadIdx.x = rank;
  if (fiber.started) {
    switch_to(scheduler, fiber);
  } else {
    static ucontext_t context;
    getcontext(&context);
    // Staggered, or the tops of all stacks would compete for the same cache sets.
    fiber.stack = context.uc_stack.ss_sp = fiber.memory.get();
    fiber.stack_bytes = context.uc_stack.ss_size = kStackBytes + rank * 320 % 4096;
    ASAN_UNPOISON_MEMORY_REGION(fiber.stack, fiber.stack_bytes);
    makecontext(&context, fiber_main, 0);
    fiber.started = true;
    switch_to(scheduler, fiber, &context);
  }
  if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
}

void exchange(Fiber* lanes) {
  unsigned ballot = 0, minimum = ~0u;
  for (int lane = 0; lane < kWarp; ++lane) {
    ballot |= (lanes[lane].value != 0 ? 1u : 0u) << lane;
    minimum = std::min<unsigned>(minimum, lanes[lane].value);
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    const int operand = lanes[lane].operand;
    switch (lanes[lane].meeting) {
      case Meeting::shuffle: lanes[lane].result = lanes[operand % kWarp].value; break;
      case Meeting::shuffle_xor: lanes[lane].result = lanes[(lane ^ operand) % kWarp].value; break;
      case Meeting::shuffle_up:
        lanes[lane].result = lanes[lane < operand ? lane : lane - operand].value;
        break;
      case Meeting::shuffle_down:
        lanes[lane].result = lanes[lane + operand < kWarp ? lane + operand : lane].value;
        break;
      case Meeting::ballot: lanes[lane].result = ballot; break;
      default: lanes[lane].result = minimum;
    }
  }
}

// Runs a warp to its next barrier, or to its end. Returns whether it ended.
bool run_warp(unsigned first) {
  Fiber* lanes = &fibers[first];
  for (;;) {
    const unsigned start = random_order(), step = random_order() | 1;
    for (unsigned turn = 0; turn < kWarp; ++turn) resume(first + (start + turn * step) % kWarp);
    for (int lane = 1; lane < kWarp; ++lane) {
      if (lanes[lane].finished != lanes[0].finished ||
          (!lanes[0].finished &&
           (lanes[lane].meeting != lanes[0].meeting || lanes[lane].operand != lanes[0].operand))) {
        throw std::runtime_error(
            "shim: deadlock: the lanes of a warp diverged at a shuffle or barrier");
      }
    }
    if (lanes[0].finished || lanes[0].meeting == Meeting::barrier) return lanes[0].finished;
    exchange(lanes);
  }
}

void run_block(size_t shared_bytes) {
  memset(coco_shared_memory, kGarbage, shared_bytes);
  const GuardZone guard(coco_shared_memory + shared_bytes);
  for (unsigned rank = 0; rank < blockDim.x; ++rank) fibers[rank].finished = false;
  std::vector<unsigned> warps(blockDim.x / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  while (!warps.empty()) {
    std::shuffle(warps.begin(), warps.end(), random_order);
    std::vector<unsigned> waiting;
    for (const unsigned warp : warps) {
      if (!run_warp(warp * kWarp)) waiting.push_back(warp);
    }
    for (const unsigned warp : waiting) {
      if (size_t(fibers[warp * kWarp].operand) != waiting.size() * kWarp)
        throw std::runtime_error("shim: deadlock: only some warps reached a barrier");
    }
    warps = std::move(waiting);
  }
  guard.check("shared memory");
}

}  // namespace

uint64_t meet(Meeting meeting, unsigned mask, uint64_t value, int operand) {
  if (mask != ~0u) throw std::runtime_error("shim: only whole warps can meet");
  Fiber& fiber = fibers[threadIdx.x];
  fiber.meeting = meeting;
  fiber.value = value;
  fiber.operand = operand;
  switch_to(fiber, scheduler);
  return fiber.result;
}

void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()>& thread) {
  if (threads % kWarp) throw std::runtime_error("shim: a block must be whole warps");
  fibers.resize(1024);
  gridDim.x = blocks;
  blockDim.x = threads;
  thread_body = &thread;
  const bool backwards = random_order() & 1;
  try {
    for (unsigned turn = 0; turn < blocks; ++turn) {
      blockIdx.x = backwards ? blocks - 1 - turn : turn;
      run_block(shared_bytes);
    }
  } catch (...) {
    // Kernels own nothing, so a thread that was cut off can simply start afresh.
    for (Fiber& fiber : fibers) fiber.started &= fiber.finished;
    throw;
  }
}

}  // namespace shim

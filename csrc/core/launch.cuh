// Launching: a team of threads per item, on the caller's device and stream, with nothing that waits
// for the GPU. A workspace sits in shared memory if it fits and in torch's memory if not, so no
// size is limited by the block, the grid or shared memory.
#pragma once

#include <algorithm>

#include "core/storage.h"
#include "core/team.cuh"

extern __shared__ __align__(64) char coco_shared_memory[];

namespace coco::cuda {

// Throws, saying what to do where the cause is the installation.
void check(cudaError_t status);

class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : device_(device) {
    check(cudaGetDevice(&previous_));
    if (previous_ != device_) check(cudaSetDevice(device_));
  }
  ~DeviceGuard() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_, previous_ = 0;
};

// Items are taken in turns where their workspaces together would pass this.
#ifndef COCO_WORKSPACE_BUDGET
#define COCO_WORKSPACE_BUDGET (1 << 30)
#endif
inline int64_t workspace_budget() { return COCO_WORKSPACE_BUDGET; }

// A workspace has a hot part, read at every step, and a bulk part. This is what shared memory
// holds. Each case is a kernel of its own, because a load that might go to either memory is slower.
enum class Shared { nothing, hot, all };

// What a Body may declare as its `kBuild`.
struct Build {
  Shared least = Shared::nothing, most = Shared::all;  // the cases to compile
  // For many small items. Teams of one warp then share a block, since a processor holds more warps
  // than blocks.
  bool packs_warps = false;
  // Allows a thread 64 registers instead of 128, so that twice the warps can wait for memory.
  bool saves_registers = false;
  // Of a team, and of a block of packed ones. A lower limit leaves each thread more registers,
  // unless it shares a launch with a higher one.
  int most_threads = kMaxThreads;
};

template <class Body, class = void>
constexpr Build kBuildOf{};
template <class Body>
constexpr Build kBuildOf<Body, std::void_t<decltype(Body::kBuild)>> = Body::kBuild;

// For a Body that needs no workspace.
struct NoSpace {
  static constexpr Build kBuild{Shared::nothing, Shared::nothing};
  COCO_INLINE NoSpace carve(Arena&, Arena&) const { return {}; }
};

// Whole warps, for `count` things of which a thread should take about `each`.
inline int threads_for(int64_t count, int each, int most = kMaxThreads) {
  return clamp<int64_t>(round_up(divide_up(count, each), kWarp), kWarp, most);
}

struct Demand {
  int64_t items;
  int threads;               // of a team
  int64_t other_blocks = 0;  // that the same launch runs
};

struct Layout {
  Shared shared;
  int teams_per_block;
  unsigned blocks;
  // Of a team.
  int threads;
  unsigned shared_bytes;
  size_t global_bytes, hot_bytes, bulk_bytes;
  char* global;
};

// As much as fits without crowding other blocks off a processor.
Shared choose_shared(const Context&, const Demand&, size_t hot_bytes, size_t bulk_bytes);
Layout lay_out(const Context&, const Demand&, const Build&, size_t hot_bytes, size_t bulk_bytes);
void allow_shared_bytes(const Context&, const void* kernel, size_t bytes);

template <class Body>
Shared choose_shared(const Context& context, const Demand& demand, const Body& body) {
  Arena hot, bulk;
  body.carve(hot, bulk);
  return choose_shared(context, demand, hot.used(), bulk.used());
}

template <class Body>
Layout lay_out(const Context& context, const Demand& demand, const Body& body) {
  Arena hot, bulk;
  body.carve(hot, bulk);
  return lay_out(context, demand, kBuildOf<Body>, hot.used(), bulk.used());
}

// Runs body(team, item, body.carve(hot, bulk)) for every item.
template <class Body, Shared kShared>
struct Plan {
  static constexpr Build kBuild = kBuildOf<Body>;

  int block_threads() const { return layout.teams_per_block * layout.threads; }
  size_t block_bytes() const { return size_t{layout.shared_bytes} * layout.teams_per_block; }

  template <bool kOwnsBlock>
  COCO_DEVICE void run(unsigned block) const {
    const int warp = warp_of_block(), teams = kBuild.packs_warps ? layout.teams_per_block : 1;
    if (!kOwnsBlock && warp * kWarp >= teams * layout.threads) return;
    const int member = teams > 1 ? warp : 0;
    const int64_t first = int64_t{block} * teams + member;
    char* const mailboxes = coco_shared_memory + member * layout.shared_bytes;
    char* const shared = mailboxes + Team::kSharedBytes;
    char* const global = layout.global + first * layout.global_bytes;
    Team team(mailboxes, warp - member, layout.threads, kOwnsBlock && teams == 1);
    for (int64_t item = first; item < items; item += int64_t{layout.blocks} * teams) {
      Arena hot(kShared == Shared::nothing ? global + layout.bulk_bytes : shared);
      Arena bulk(kShared == Shared::all ? shared + layout.hot_bytes : global);
      body(team, item, body.carve(hot, bulk));
      team.sync();  // the next item reuses the workspace
    }
  }

  Body body;
  int64_t items;
  Layout layout;
};

template <Shared kShared, class Body, class Use>
void with_layout(const Body& body, int64_t items, const Layout& layout, Use use) {
  if constexpr (kShared != kBuildOf<Body>.least) {
    if (layout.shared != kShared)
      return with_layout<kShared == Shared::all ? Shared::hot : Shared::nothing>(body, items,
                                                                                 layout, use);
  }
  use(Plan<Body, kShared>{body, items, layout});
}

// Calls use(plan). There must be an item.
template <class Body, class Use>
void with_plan(const Context& context, const Demand& demand, const Body& body, Use use) {
  with_layout<kBuildOf<Body>.most>(body, demand.items, lay_out(context, demand, body), use);
}

// Without a number of blocks in the bounds, ptxas would spill to save a few registers.
template <class Only>
__global__ void __launch_bounds__(Only::kBuild.most_threads, Only::kBuild.saves_registers ? 2 : 1)
    team_kernel(const Only plan) {
  plan.template run<true>(blockIdx.x);
}

template <class First, class Second>
constexpr int kMostThreadsOf = std::max(First::kBuild.most_threads, Second::kBuild.most_threads);

template <class First, class Second>
__global__ void __launch_bounds__((kMostThreadsOf<First, Second>),
                                  Second::kBuild.saves_registers ? 2 : 1)
    pair_kernel(const First first, const Second second) {
  if (blockIdx.x < first.layout.blocks) {
    first.template run<false>(blockIdx.x);
  } else {
    second.template run<false>(blockIdx.x - first.layout.blocks);
  }
}

template <class... Plans>
void start_kernel(const Context& context, void (*kernel)(Plans...), Plans... plans) {
  int threads = 0;
  size_t bytes = 0;
  ((threads = larger(plans.block_threads(), threads)), ...);
  ((bytes = larger(plans.block_bytes(), bytes)), ...);
  const DeviceGuard guard(context.device);
  allow_shared_bytes(context, reinterpret_cast<const void*>(kernel), bytes);
  void* arguments[] = {&plans...};
  // Older toolkits take `const T*`, from which a function's type cannot be deduced.
  check(cudaLaunchKernel<void(Plans...)>(kernel, dim3((plans.layout.blocks + ...)), dim3(threads),
                                         arguments, bytes,
                                         static_cast<cudaStream_t>(context.stream)));
}

template <class Only>
void start(const Context& context, const Only& plan) {
  start_kernel(context, team_kernel<Only>, plan);
}

// One launch for two plans that do not depend on each other. The first one's blocks start first.
template <class First, class Second>
void start(const Context& context, const First& first, const Second& second) {
  start_kernel(context, pair_kernel<First, Second>, first, second);
}

template <class Body>
void launch(const Context& context, int64_t items, int threads, const Body& body) {
  if (items > 0)
    with_plan(context, {items, threads}, body, [&](const auto& plan) { start(context, plan); });
}

}  // namespace coco::cuda

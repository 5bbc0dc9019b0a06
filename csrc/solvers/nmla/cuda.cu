#include "objective/solve_each.cuh"
#include "solvers/nmla/nmla.h"

namespace coco::cuda {
namespace {

// A warp's frames. cpu.cpp says what each operation means.
struct Strip {
  using V = double;
  static constexpr int kFrames = kWarp, kSlots = 4;

  static COCO_DEVICE int lane() { return threadIdx.x % kWarp; }
  static COCO_DEVICE V load(const double* from) { return from[lane()]; }
  static COCO_DEVICE void store(double* to, V value) { to[lane()] = value; }
  static COCO_DEVICE V spread(V value, int frame) { return from_lane(frame, value); }

  static COCO_DEVICE double sum(V value) {
    return warp_reduce(value, [](V a, V b) { return a + b; });
  }

  template <int kDelay>
  static COCO_DEVICE V delayed(V value, double fill) {
    constexpr unsigned kDistance = kDelay > 0 ? kDelay : -kDelay;
    const V found = kDelay > 0 ? from_left(kDistance, value) : shuffle_words(value, [](auto word) {
      return __shfl_down_sync(kAllLanes, word, kDistance);
    });
    return unsigned(lane() - kDelay) < kWarp ? found : fill;
  }

  template <class Real>
  static COCO_DEVICE void read(const Real* table, int64_t pitch, int frames, int slots, double fill,
                               V* square) {
#pragma unroll
    for (int at = 0; at < kSlots; ++at)
      square[at] = lane() < frames && at < slots ? table[lane() * pitch + at] : Real(fill);
  }

  template <class Real>
  static COCO_DEVICE void write(Real* table, int64_t pitch, int frames, int slots, V* square) {
#pragma unroll
    for (int at = 0; at < kSlots; ++at) {
      if (lane() < frames && at < slots) table[lane() * pitch + at] = square[at];
    }
  }
};

template <class Real>
struct SolveNmla {
  static constexpr Build kBuild{Shared::nothing, Shared::hot};

  COCO_INLINE NmlaSpace<Strip> carve(Arena& hot, Arena&) const {
    const Table& table = job.task.table;
    return {hot, table.most_frames, table.most_tokens, table.most_slots, job.task.needs_weights};
  }

  COCO_DEVICE void operator()(Team& team, const Sequence<Real>& sequence,
                              const NmlaSpace<Strip>& space) const {
    solve_nmla(team, job, sequence, space);
  }

  Nmla job;
};

template <class Real>
struct Pool : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t, NoSpace) const { pool_bigrams<Real>(team, job); }
  PoolBigrams job;
};

}  // namespace

COCO_KERNEL(Nmla) {
  const Table& table = job.task.table;
  const int64_t cells = round_up(table.most_frames, kWarp) * (table.most_tokens + 1);
  solve_each<SolveNmla>(context, job, threads_for(cells, 2 * Strip::kSlots));
}

COCO_KERNEL(PoolBigrams) {
  with_real(job.table.is_double, [&](auto real) {
    launch(context, 1, threads_for(job.table.batch, 1), Pool<decltype(real)>{{}, job});
  });
}

}  // namespace coco::cuda

#include "objective/solve_each.h"
#include "solvers/nmla/nmla.h"

namespace coco::COCO_TARGET {
namespace {

// kFrames neighbouring frames, a lane each. A *square* is kSlots of them, one for each slot.
struct Strip {
  using V = Vector<double>;
  static constexpr int kFrames = kLanes<double>, kSlots = kFrames;

  static COCO_INLINE V load(const double* from) { return load_as<V>(from); }
  static COCO_INLINE void store(double* to, V values) { memcpy(to, &values, sizeof values); }
  static COCO_INLINE double sum(V values) { return lane_sum(values); }
  static COCO_INLINE V spread(V values, int frame) { return splat<V>(values[frame]); }

  // Each frame gets the value of the one kDelay before it, or `fill` if the strip has none.
  template <int kDelay>
  static COCO_INLINE V delayed(V values, double fill) {
    if constexpr (kDelay > 0) {
      return shuffle<Window<kFrames - kDelay>>(splat<V>(fill), values);
    } else {
      return shuffle<Window<-kDelay>>(values, splat<V>(fill));
    }
  }

  // A square from a table that goes by frame, with `fill` beyond `frames` and `slots`.
  template <class Real>
  static COCO_INLINE void read(const Real* table, int64_t pitch, int frames, int slots, double fill,
                               V* square) {
#pragma GCC unroll 8
    for (int t = 0; t < kFrames; ++t) {
      square[t] = t < frames ? load_first<double>(table + t * pitch, slots, splat<V>(fill))
                             : splat<V>(fill);
    }
    transpose(square);
  }

  template <class Real>
  static COCO_INLINE void write(Real* table, int64_t pitch, int frames, int slots, V* square) {
    transpose(square);
#pragma GCC unroll 8
    for (int t = 0; t < kFrames; ++t) {
      const auto row = __builtin_convertvector(square[t], Vector<Real, kSlots>);
      if (t < frames && slots == kSlots) memcpy(table + t * pitch, &row, sizeof row);
      if (t < frames && slots < kSlots) memcpy(table + t * pitch, &row, slots * sizeof(Real));
    }
  }
};

}  // namespace

COCO_KERNEL(Nmla) {
  solve_each(
      context, job.task, 1.5,
      [&](Arena& arena, const auto& sequence) {
        return NmlaSpace<Strip>(arena, sequence.frames, sequence.tokens, sequence.slots,
                                job.task.needs_weights);
      },
      [&](Solo& team, const auto& sequence, const NmlaSpace<Strip>& space) {
        solve_nmla(team, job, sequence, space);
      });
}

COCO_KERNEL(PoolBigrams) {
  Solo team;
  with_real(job.table.is_double, [&](auto real) { pool_bigrams<decltype(real)>(team, job); });
}

}  // namespace coco::COCO_TARGET

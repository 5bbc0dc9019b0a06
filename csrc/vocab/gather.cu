// The forward vocabulary pass on CUDA. gather.h has its maths.
#include "vocab/gather.h"
#include "vocab/rows.cuh"

namespace coco::cuda {
namespace {

// Each thread keeps its sums relative to the largest score it has seen.
template <bool kLogits, bool kSmooth, class Storage, class Real>
COCO_DEVICE void sum_frame(Team& team, const Sequence<Real>& sequence, int64_t t,
                           const Storage* row, int64_t classes, int64_t stride, Real top) {
  // These wait for arithmetic and not for memory, and would run out of registers.
  constexpr bool kIsHeavy = sizeof(Storage) == 8 ? kLogits : sizeof(Storage) == 2 && kSmooth;
  constexpr int kAtOnce = kIsHeavy ? kInFlight / 2 : kInFlight;
  FrameSums<Real> mine;
  const auto raise_top = [&](Real raised) {
    mine.raise_top(top, raised);
    top = raised;
  };
  do {
    mine = {};
    read_row<kAtOnce>(team, row, classes, stride, [&](const auto& batch, auto) {
      raise_top(fmax(batch.top, top));
      FrameSums<Real> sums;  // apart, so that small terms are not lost against a long total
#pragma unroll
      for (const Real score : batch.score)
        sums.template add<kLogits, kSmooth, true, Storage>(score, top);
      mine = {mine.peaks + sums.peaks, mine.others + sums.others, mine.deficit + sums.deficit,
              mine.unmasked + sums.unmasked, smaller(sums.lowest, mine.lowest)};
    });
    raise_top(team.max(top));
  } while (kSmooth && team.max<int>(is_masked(mine.lowest, top)));
  FrameSums<Real> frame;
  if constexpr (kLogits) {
    frame.peaks = team.sum(mine.peaks);
    frame.others = team.sum(mine.others);
  }
  if constexpr (kSmooth) {
    frame.deficit = team.sum(mine.deficit);
    frame.unmasked = team.sum(mine.unmasked);
  }
  if (team.leads())
    FrameTotals<Real>(top, frame).template store<kSmooth>(sequence, t, [](Real value) {
      return value;
    });
}

template <class Storage, bool kLogits, bool kSmooth>
struct GatherFrame : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t b, int64_t t, NoSpace) const {
    const Sequence<RealOf<Storage>> sequence(job.table, b);
    if (t >= sequence.frames || !sequence.frame(t).is_live) return;
    const Storage* row = frame_start<Storage>(job.scores, job.scores.values, b, t);
    const int64_t stride = job.scores.values.stride[2];
    if constexpr (kLogits || kSmooth) {
      sum_frame<kLogits, kSmooth>(team, sequence, t, row, job.scores.classes, stride,
                                  starting_top<kLogits>(job.table, sequence, t));
    }
    pick_scores<kLogits || kSmooth>(sequence, t, row, stride, team.rank(), team.size());
    if (!job.table.is_shard) add_wildcard<kLogits>(team, sequence, t);
  }

  Gather job;
};

}  // namespace

COCO_KERNEL(Gather) {
  with_variant(job.table, job.scores, [&](auto storage, auto logits, auto smooths) {
    using Storage = decltype(storage);
    launch_frames<Storage>(
        context, GatherFrame<Storage, decltype(logits)::value, decltype(smooths)::value>{{}, job});
  });
}

}  // namespace coco::cuda

// The forward pass with overlaps, for one frame. It gives what vocab/gather.h does without
// smoothing, and a FrameOverlap. Each score is read, and its exp taken, once.
#pragma once

#include "vocab/gather.h"
#include "vocab/overlap/params.h"

namespace coco::COCO_TARGET {

// Sums over some classes of e = exp(score - top), and of e times the previous frame's.
template <class V>
struct OverlapSums {
  // Returns this frame's e.
  template <bool kMayBeTop, class Storage = V>
  COCO_INLINE V add(V score, V top, V previous) {
    own.template add<true, false, kMayBeTop, Storage>(score, top);
    const V e = exp_of_scores<Storage>(score - top);
    if constexpr (kMayBeTop) {
      add_unless(score != top, product.peaks, previous);
      add_unless(score == top, product.others, e * previous);
    } else {
      product.others += e * previous;
    }
    return e;
  }

  COCO_INLINE void raise_top(V from, V to) {
    own.raise_top(from, to);
    product.raise_top(from, to);
  }

  COCO_INLINE void raise_previous_top(V from, V to) { product.raise_top(from, to); }

  COCO_INLINE void operator+=(const OverlapSums& more) {
    own.peaks += more.own.peaks;
    own.others += more.own.others;
    product.peaks += more.product.peaks;
    product.others += more.product.others;
  }

  // The sums that `total` makes of each of these.
  template <class Total>
  COCO_INLINE auto across(Total total) const {
    return OverlapSums<decltype(total(own.peaks))>{{total(own.peaks), total(own.others)},
                                                   {total(product.peaks), total(product.others)}};
  }

  FrameSums<V> own, product;
};

// A row of the table, in a buffer that is laid out as the state.
template <class Real>
COCO_INLINE Real* row_in(char* buffer, const Table& table, const Sequence<Real>& sequence,
                         int64_t t) {
  return reinterpret_cast<Real*>(buffer + (reinterpret_cast<char*>(sequence.row(t)) - table.state));
}

template <class Real, class Sum>
COCO_INLINE void store_overlaps(const Table& table, FrameOverlap* overlaps, int64_t b, int64_t t,
                                Real top, const OverlapSums<Sum>& sums) {
  FrameTotals<Real> totals(top, {Real(sums.own.peaks), Real(sums.own.others)});
  const double sum = double(sums.own.peaks) + sums.own.others;
  const double scale = !table.from_logits ? ::exp(double(top)) : sum > 0 ? 1 / sum : 0;
  totals.inverse_sum = scale;
  if (!table.from_logits) totals.log_sum = 0;
  totals.template store<false>(Sequence<Real>(table, b), t, [](Real value) { return value; });
  overlaps[b * table.frames + t] = {scale, sum,
                                    t > 0 ? double(sums.product.peaks) + sums.product.others : 0};
}

// Records a frame whose classes have all been summed, and picks its slots' scores.
template <class Team, class Storage, class Real, class Sum>
COCO_INLINE void finish_frame(Team& team, const OverlapGather& job, int64_t b, int64_t t,
                              const Storage* scores, int64_t stride, Real top,
                              const OverlapSums<Sum>& sums) {
  const Sequence<Real> sequence(job.table, b);
  pick_scores<true>(sequence, t, scores, stride, team.rank(), team.size());
  if (job.copy) {
    Real* copy = row_in(job.copy, job.table, sequence, t);
    for (int slot = team.rank(); slot < sequence.slots; slot += team.size())
      copy[slot] = sequence.row(t)[slot];
  }
  if (team.leads()) store_overlaps(job.table, job.overlaps, b, t, top, sums);
}

}  // namespace coco::COCO_TARGET

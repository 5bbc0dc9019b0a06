// One frame's way into its parcels, and from there back into the table.
#pragma once

#include "vocab/overlap/gather.h"
#include "vocab/shards/params.h"

namespace coco::COCO_TARGET {

template <class Part>
COCO_INLINE Part* parcel_of(const Exchange& job, Parcels parcels, int64_t b, int64_t t) {
  const int64_t index = (b - job.sequences.begin) * job.table.most_frames + t;
  return reinterpret_cast<Part*>(parcels.data + index * parcels.bytes);
}

// The logarithm is the more accurate where the sum is near 1. An empty sum gives -1.
template <class Real>
COCO_INLINE double excess_of(const Frame<Real>& frame) {
  if (!(frame.inverse_sum > 0)) return -1;
  return frame.log_sum < 1 ? ::expm1(double(frame.log_sum)) : 1.0 / frame.inverse_sum - 1;
}

template <class Real, class Team>
COCO_INLINE void exchange_frame(Team& team, const PackShard& job, int64_t b, int64_t t) {
  const Sequence<Real> sequence(job.table, b);
  if (t >= sequence.frames || !sequence.frame(t).is_live) return;
  const Frame<Real>& frame = sequence.frame(t);
  if (job.deficits.data) {
    const double unmasked = frame.smooth_share > 0 ? ::rint(1.0 / frame.smooth_share) : 0;
    if (team.leads())
      parcel_of<ShardDeficits>(job, job.deficits, b, t)[job.shard] = {frame.mean_deficit * unmasked,
                                                                      unmasked};
    return;
  }
  ShardSums* sums = parcel_of<ShardSums>(job, job.sums, b, t);
  Real* scores = reinterpret_cast<Real*>(sums + job.shards);
  for (int slot = team.rank(); slot < sequence.class_slots; slot += team.size()) {
    if (sequence.column_of(slot) != kUnmatched) scores[slot] = sequence.row(t)[slot];
  }
  if (!team.leads()) return;
  ShardSums mine{frame.top, excess_of(frame), 0};
  if (job.overlaps) {
    const FrameOverlap& overlap = job.overlaps[b * job.table.frames + t];
    mine = {frame.top, overlap.sum - 1, overlap.product};
  }
  if (sequence.header().is_poisoned) mine.excess = kNotANumber;
  sums[job.shard] = mine;
}

COCO_INLINE double top_of_shards(const ShardSums* sums, int shards) {
  double top = sums[0].top;
  for (int shard = 1; shard < shards; ++shard) top = larger(sums[shard].top, top);
  return top;
}

template <class Real>
COCO_INLINE void join_sums(const JoinShards& job, const Sequence<Real>& sequence, int64_t b,
                           int64_t t) {
  const ShardSums* sums = parcel_of<ShardSums>(job, job.sums, b, t);
  const ShardSums* previous = parcel_of<ShardSums>(job, job.sums, b, larger<int64_t>(t - 1, 0));
  const double top = top_of_shards(sums, job.shards),
               previous_top = top_of_shards(previous, job.shards);
  OverlapSums<double> all;
  for (int shard = 0; shard < job.shards; ++shard) {
    if (sums[shard].excess == -1) continue;
    OverlapSums<double> one{{1, sums[shard].excess}, {0, sums[shard].product}};
    one.raise_top(sums[shard].top, top);
    one.raise_previous_top(previous[shard].top, previous_top);
    all += one;
  }
  if (job.overlaps) return store_overlaps(job.table, job.overlaps, b, t, Real(top), all);
  FrameSums<Real> frame{Real(all.own.peaks), Real(all.own.others)};
  if (job.deficits.data) {
    const ShardDeficits* deficits = parcel_of<ShardDeficits>(job, job.deficits, b, t);
    for (int shard = 0; shard < job.shards; ++shard) {
      frame.deficit += deficits[shard].deficit;
      frame.unmasked += deficits[shard].unmasked;
    }
  }
  FrameTotals<Real>(top, frame).template store<true>(sequence, t, [](Real value) { return value; });
}

template <class Real, class Team>
COCO_INLINE void exchange_frame(Team& team, const JoinShards& job, int64_t b, int64_t t) {
  const Sequence<Real> sequence(job.table, b);
  if (t >= sequence.frames || !sequence.frame(t).is_live) return;
  if (team.leads()) join_sums(job, sequence, b, t);
  const Real* scores =
      reinterpret_cast<Real*>(parcel_of<ShardSums>(job, job.sums, b, t) + job.shards);
  for (int slot = team.rank(); slot < sequence.class_slots; slot += team.size()) {
    sequence.row(t)[slot] = scores[slot];
    if (job.copy) row_in(job.copy, job.table, sequence, t)[slot] = scores[slot];
  }
  job.table.from_logits ? add_wildcard<true>(team, sequence, t)
                        : add_wildcard<false>(team, sequence, t);
}

}  // namespace coco::COCO_TARGET

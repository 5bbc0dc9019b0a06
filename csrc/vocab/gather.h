// The forward vocabulary pass, for one frame. One read gives
//
//   top = max x,   sum exp(x - top),   the mean of (top - x) over the classes that are not masked
//
// and the scores of the sequence's slots. The log-probabilities of other classes are never stored.
#pragma once

#include "core/wide.h"
#include "vocab/frames.h"
#include "vocab/table.h"

namespace coco::COCO_TARGET {

// A GPU can predicate the addition, while a vector is cheaper to mask than to blend.
template <class Mask, class V>
COCO_INLINE void add_unless(Mask skips, V& sum, V term) {
  if constexpr (std::is_floating_point_v<V>) {
    sum = skips ? sum : sum + term;
  } else {
    sum += skips ? splat<V>(0) : term;
  }
}

// Sums over some of a frame's classes, relative to the top score among them.
template <class V>
struct FrameSums {
  template <bool kLogits, bool kSmooth, bool kMayBeTop = true, class Storage = V>
  COCO_INLINE void add(V score, V top) {
    if constexpr (kLogits && !kMayBeTop) others += exp_of_scores<Storage>(score - top);
    if constexpr (kLogits && kMayBeTop) {
      add_unless(score != top, peaks, splat<V>(1));
      add_unless(score == top, others, exp_of_scores<Storage>(score - top));
    }
    if constexpr (kSmooth) {
      const auto masked = is_masked(score, top);
      add_unless(masked, deficit, top - score);
      add_unless(masked, unmasked, splat<V>(1));
      lowest = smaller(masked ? lowest : score, lowest);
    }
  }

  // Restates the sums relative to a top score that may be higher.
  COCO_INLINE void raise_top(V from, V to) {
    if (!(to > from)) return;
    others = (others + peaks) * exp_nonpositive(from - to);
    peaks = 0;
    deficit += unmasked > 0 ? unmasked * (to - from) : 0;
  }

  // The sum of exp(x - top) is `peaks + others`. A top score's term of 1 is counted apart, since
  // in a confident frame it would round all the others away.
  V peaks{}, others{};
  // The sum of (top - x) over the unmasked classes, their number, and the least of their scores.
  // If the final top masks that one, the frame has to be summed again.
  V deficit{}, unmasked{}, lowest = splat<V>(kInfinity);
};

// Finite, so that a frame of only -inf stays so instead of becoming NaN. Log-probabilities that
// count as -inf are masked even where the whole frame is such.
template <class Real>
COCO_INLINE Real initial_top(bool from_logits) {
  return from_logits ? Format<Real>::kLowest : kImpossibleBelow + kMaskGap;
}

template <bool kLogits, class Real>
COCO_INLINE Real starting_top(const Table& table, const Sequence<Real>& sequence, int64_t t) {
  return !kLogits && table.knows_tops ? sequence.frame(t).top : initial_top<Real>(kLogits);
}

template <class Real>
COCO_INLINE void poison(const Sequence<Real>& sequence) {
#ifdef __CUDA_ARCH__
  atomicOr(&sequence.header().is_poisoned, 1);
#else
  __atomic_store_n(&sequence.header().is_poisoned, 1, __ATOMIC_RELAXED);
#endif
}

// What a Frame keeps of its sums. V is for one frame, or has a lane for each of several.
template <class V>
struct FrameTotals {
  COCO_INLINE FrameTotals(V top, const FrameSums<V>& sums) : top(top) {
    const V excess = sums.peaks > 0 ? sums.others + (sums.peaks - 1) : V{};
    log_sum = log1p_nonnegative(excess);
    inverse_sum = sums.peaks > 0 ? 1 / (1 + excess) : V{};
    smooth_share = sums.unmasked > 0 ? 1 / sums.unmasked : V{};
    mean_deficit = sums.unmasked > 0 ? sums.deficit / sums.unmasked : V{};
    witness = top < splat<V>(kInfinity) ? sums.others + sums.deficit : splat<V>(kNotANumber);
  }

  // `lane` picks the frame's part of a V.
  template <bool kSmooth, class Real, class Lane>
  COCO_INLINE void store(const Sequence<Real>& sequence, int64_t t, Lane lane) const {
    if (!(lane(witness) >= 0)) poison(sequence);
    Frame<Real>& frame = sequence.frame(t);
    frame.top = lane(top);
    frame.log_sum = lane(log_sum);
    frame.inverse_sum = lane(inverse_sum);
    if constexpr (kSmooth) {
      frame.mean_deficit = lane(mean_deficit);
      frame.smooth_share = lane(smooth_share);
    }
  }

  V top, log_sum, inverse_sum, mean_deficit, smooth_share;
  V witness;  // NaN if the frame holds NaN or +inf
};

// Copies the scores of the slots `first`, `first + step`, ... into the table. Unless the whole
// frame has been summed, this is where NaN is noticed.
template <bool kSummed, class Storage, class Real>
COCO_INLINE void pick_scores(const Sequence<Real>& sequence, int64_t t, const Storage* frame,
                             int64_t stride, int first, int step) {
  Real* row = sequence.row(t);
  bool usable = true;
  for (int slot = first; slot < sequence.class_slots; slot += step) {
    const int column = sequence.column_of(slot);
    const Real score = row[slot] = column == kUnmatched ? 0 : widen(frame[column * stride]);
    usable &= kSummed || score < Real(kInfinity);
  }
  if (!usable) poison(sequence);
}

// The last step for a frame, once the team has stored its totals and picked its scores. A
// shard's table has them only after the exchange.
template <bool kLogits, class Team, class Real>
COCO_INLINE void add_wildcard(Team& team, const Sequence<Real>& sequence, int64_t t) {
  if (__builtin_expect(!sequence.has_wildcard(), true)) return;
  Real* row = sequence.row(t);
  if (team.leads()) row[sequence.class_slots] = 0;
  if constexpr (kLogits) {
    team.sync();
    const Real top = sequence.frame(t).top, log_sum = sequence.frame(t).log_sum;
    for (int slot = team.rank(); slot < sequence.class_slots; slot += team.size())
      row[slot] = shifted_score(row[slot], top) - log_sum;
  }
}

}  // namespace coco::COCO_TARGET

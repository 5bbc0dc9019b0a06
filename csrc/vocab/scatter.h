// The backward vocabulary pass: from weights on the table to the gradient of a frame's scores,
//
//   gradient = softmax * exp(x - top) - uniform * [not masked] - the weight of the class's slot
//
// It reads the scores once and writes their gradient once. A wildcard's probability is a constant,
// so its weight counts for nothing. Indices that come from the state are kept in range: see
// Sequence::untrusted.
#pragma once

#include "core/wide.h"
#include "vocab/frames.h"
#include "vocab/table.h"

namespace coco::COCO_TARGET {

// The factor on each of a sequence's kinds of weight.
template <class Real>
struct Factors {
  COCO_INLINE Factors(const Scatter& job, const Sequence<Real>& sequence, int64_t b) {
    const Header<Real>& header = sequence.header();
    const auto is_finite = [&](Form form) { return header.loss[form] != Real(kInfinity); };
    const auto factor = [&](Form form) -> Real {
      const bool counts =
          job.terms_are_apart ? is_finite(form) : is_finite(kDense) && is_finite(kPath);
      if (!counts || header.share[form] == 0) return 0;
      const Real* given = static_cast<const Real*>(job.upstream.data);
      const int64_t at = form * job.upstream.stride[0] + b * job.upstream.stride[1];
      return header.share[form] * (given ? given[at] : 1);
    };
    const Real whole_dense = factor(kDense), whole_path = factor(kPath);
    const Real smoothed = job.table.label_smoothing, kept = 1 - job.table.label_smoothing;
    dense = kept * whole_dense;
    path = kept * whole_path;
    smoothing = smoothed > 0 ? smoothed * (whole_dense + whole_path) : 0;
    is_poisoned = header.is_poisoned;
  }

  Real dense, path, smoothing;
  bool is_poisoned;
};

// Calls visit(column, slot) for the slots `first`, `first + step`, ... whose class is here.
template <class Real, class Visit>
COCO_INLINE void for_each_column(const Sequence<Real>& sequence, int first, int end, int step,
                                 Visit visit) {
  for (int slot = first; slot < end; slot += step) {
    if (const int64_t column = sequence.column_of(slot); column != kUnmatched) visit(column, slot);
  }
}

template <class Real>
struct FrameGradient {
  COCO_INLINE FrameGradient(const Sequence<Real>& sequence, const Factors<Real>& factors,
                            int64_t t) {
    if (t >= sequence.frames || !sequence.frame(t).is_live) return;
    if (factors.is_poisoned) {
      constant = kNotANumber;
      return;
    }
    const Frame<Real>& frame = sequence.frame(t);
    Real total = 0;
    if (factors.dense != 0) {
      dense = factors.dense;
      weights = sequence.row(t);
      slots = {0, sequence.class_slots};
      const Real unused = sequence.has_wildcard() ? weights[sequence.class_slots] : 0;
      total += dense * (frame.total_weight - unused);
    }
    const bool is_matched = frame.position >= 0 && factors.path != 0;
    if (const int slot = is_matched ? sequence.slot_at(frame.position) : kNoSlot;
        slot >= 0 && slot < sequence.class_slots) {
      path = factors.path;
      matched_slot = slot;
      if (!weights) slots = {matched_slot, matched_slot + 1};
      total += path;
    }
    if (frame.smooth_share > 0) {
      uniform = factors.smoothing * frame.smooth_share;
      total += factors.smoothing;
    }
    if (frame.inverse_sum > 0) softmax = total * frame.inverse_sum;
    top = frame.top;
  }

  // The gradient of a class, before the weight of its slot is taken off.
  template <bool kSoftmax, bool kUniform, class Storage = Real, class V>
  COCO_INLINE V of_score(V score) const {
    V gradient{};
    if constexpr (kSoftmax) gradient = exp_of_scores<Storage>(score - top) * softmax;
    // CUDA 12.0 and older cannot parse `? V{} :` in a branch that is discarded.
    if constexpr (kUniform)
      gradient -= is_masked(score, splat<V>(top)) ? splat<V>(0) : splat<V>(uniform);
    return gradient;
  }

  COCO_INLINE Real weight(int slot) const {
    const Real soft = weights ? dense * weights[slot] : 0;
    return slot == matched_slot ? soft + path : soft;
  }

  COCO_INLINE bool reads_scores() const { return softmax != 0 || uniform != 0; }

  Real top = 0, softmax = 0, uniform = 0, dense = 0, path = 0;
  Real constant = 0;  // what stands for of_score(), unless reads_scores()
  const Real* weights = nullptr;
  int matched_slot = kNoSlot;
  Range slots{0, 0};  // those with a weight
};

}  // namespace coco::COCO_TARGET

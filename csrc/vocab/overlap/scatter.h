// The backward pass with overlaps. Per unit of the path term's share, the gradient of a score is
//
//   p_t(v) (total_weight - overlap_weight (p_{t-1}(v) + p_{t+1}(v)))
//
// For a class with a slot, the table holds the whole gradient instead. A confident frame's is a
// small difference of such terms, which the solver can take in double precision.
#pragma once

#include "vocab/overlap/params.h"
#include "vocab/scatter.h"

namespace coco::COCO_TARGET {

// These passes never smooth, which leaves the room.
template <class Real>
COCO_INLINE Real& overlap_weight(Frame<Real>& frame) {
  return frame.mean_deficit;
}

// Turns a frame's scores into probabilities.
template <class Real>
struct Softmax {
  COCO_INLINE explicit Softmax(const Frame<Real>& frame)
      : top(frame.top), scale(frame.inverse_sum) {}

  template <class Storage = Real, class V>
  COCO_INLINE V of_score(V score) const {
    return exp_of_scores<Storage>(score - top) * scale;
  }

  Real top, scale;
};

// The gradient of the classes that have no slot.
template <class Real>
struct DenseGradient {
  COCO_INLINE DenseGradient(Frame<Real>& frame, Real factor)
      : own(factor * frame.total_weight), neighbours(factor * overlap_weight(frame)) {}

  template <class V>
  COCO_INLINE V of(V previous, V current, V next) const {
    return current * (own - neighbours * (previous + next));
  }

  Real own, neighbours;
};

template <class Real>
struct SequenceGradient {
  COCO_INLINE SequenceGradient(const Scatter& job, int64_t b)
      : sequence(Sequence<Real>::untrusted(job.table, b)) {
    const Factors<Real> factors(job, sequence, b);
    factor = factors.path;
    is_poisoned = factors.is_poisoned;
    read_frames = is_poisoned || factor == 0 ? 0 : sequence.frames;
  }

  // The gradient of every class, on the frames that are not read.
  COCO_INLINE Real constant(int64_t t) const {
    return is_poisoned && t < sequence.frames ? kNotANumber : 0;
  }

  COCO_INLINE Real of_slot(int64_t t, int slot) const { return factor * sequence.row(t)[slot]; }

  Sequence<Real> sequence;
  Real factor;
  int read_frames;  // the first ones, whose scores count
  bool is_poisoned;
};

}  // namespace coco::COCO_TARGET

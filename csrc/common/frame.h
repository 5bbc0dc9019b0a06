// The maths of the two vocabulary passes, for one frame:
//
//   gather:   shift = max x,  sum = sum exp(x - shift),  mean of (shift - x) over unmasked classes
//   scatter:  gradient = softmax * exp(x - shift) - uniform * [unmasked] - the slots' occupancy
#pragma once

#include "common/objective.h"
#include "common/storage.h"
#include "common/wide.h"

namespace coco::COCO_TARGET {

// Label smoothing leaves out the classes whose score is this or less: -1e4, as stored.
template <class Storage>
constexpr double kMaskedScore = std::is_same_v<Storage, BFloat> ? -9984 : -1e4;
// Keeps the smoothing sum of a frame finite whenever its mean is.
constexpr double kDeficitScale = 0x1p-32;

// The frames of sequence `b` that `frames` holds.
COCO_INLINE Range frames_held(const Job& job, const Frames& frames, int64_t b) {
  if (!frames.starts) return {0, job.frames};
  const int64_t start = frames.starts[b], end = smaller(frames.starts[b + 1], frames.rows.end);
  return {larger<int64_t>(frames.rows.begin - start, 0), smaller(end - start, job.frames)};
}

// Class 0 of a frame in `values`, which are the scores or their gradient.
template <class Storage>
COCO_INLINE Storage* frame_start(const Frames& frames, const Array& values, int64_t b, int64_t t) {
  const int64_t at = frames.starts ? (frames.starts[b] + t - frames.rows.begin) * values.stride[1]
                                   : b * values.stride[0] + t * values.stride[1];
  return static_cast<Storage*>(values.data) + at;
}

// Calls `body` with two compile-time flags, so that the vocabulary loops hold no branches.
template <class Body>
void with_flags(bool first, bool second, Body body) {
  if (first) {
    second ? body(std::true_type{}, std::true_type{}) : body(std::true_type{}, std::false_type{});
  } else {
    second ? body(std::false_type{}, std::true_type{}) : body(std::false_type{}, std::false_type{});
  }
}

template <class V>
struct FrameSums {
  V exponentials{}, deficit{}, unmasked{};

  template <class Storage, bool kLogits, bool kSmooth>
  COCO_INLINE void add(V score, V shift) {
    if constexpr (kLogits) exponentials += exp_nonpositive(score - shift);
    if constexpr (kSmooth) {
      const auto masked =
          score <= splat<V>(kMaskedScore<Storage>);  // false for NaN, which must show
      deficit += (masked ? V{} : shift - score) * Element<V>(kDeficitScale);
      unmasked += masked ? V{} : splat<V>(1);
    }
  }

  // Restates the sums relative to a larger shift.
  COCO_INLINE void raise_shift(V from, V to) {
    exponentials *= exp_nonpositive(from - to);
    deficit += unmasked > 0 ? unmasked * ((to - from) * V(kDeficitScale)) : 0;
  }
};

// Finite, so that a frame of only -inf stays so instead of becoming NaN.
template <class Real>
COCO_INLINE Real initial_shift(bool from_logits) {
  return from_logits ? Format<Real>::kLowest : 0;
}

template <class Real>
COCO_INLINE void poison(const Sequence<Real>& sequence) {
#ifdef __CUDA_ARCH__
  atomicOr(&sequence.header(kPoisoned), 1);
#else
  __atomic_store_n(&sequence.header(kPoisoned), 1, __ATOMIC_RELAXED);
#endif
}

template <class Real, class Sum>
COCO_INLINE void store_frame(const Sequence<Real>& sequence, int64_t t, Real shift,
                             const FrameSums<Sum>& sums) {
  if (!(sums.exponentials >= 0 && sums.deficit > -kInfinity)) poison(sequence);
  const Real sum = sums.exponentials;
  Real log_sum = 0;
  if (sum > 0) {
    if constexpr (Format<Real>::kDouble) {
      log_sum = ::log(sum);
    } else {
      log_sum = ::logf(sum);
    }
    sequence.row(kShiftRow)[t] = shift;
    sequence.row(kLogSumRow)[t] = log_sum;
    sequence.row(kInverseSumRow)[t] = 1 / sum;
  }
  if (sums.unmasked > 0) {
    sequence.row(kSmoothCostRow)[t] = log_sum + sums.deficit / sums.unmasked / Sum(kDeficitScale);
    sequence.row(kSmoothShareRow)[t] = 1 / sums.unmasked;
  }
}

// Copies the scores of the slots `first`, `first + step`, ... into the table.
template <class Storage, class Real>
COCO_INLINE void pick_scores(const Sequence<Real>& sequence, int64_t t, const Storage* frame,
                             int64_t stride, int first, int step) {
  const int32_t* classes = sequence.row(kClassRow);
  bool usable = true;
  for (int slot = first; slot < sequence.slots; slot += step) {
    const Real score = widen(frame[classes[slot] * stride]);
    sequence.scores(slot)[t] = score;
    usable &= score < Real(kInfinity);
  }
  if (!usable) poison(sequence);
}

// Greedy decoding ranks scores as torch.argmax does: NaN is the largest, and the first wins a tie.
template <class Real>
COCO_INLINE bool outranks(Real score, Real best) {
  return !(score <= best) && best == best;
}

// Kept in range, since the backward op is handed the index by its caller.
template <class Real>
COCO_INLINE int64_t class_of_slot(const Job& job, const Sequence<Real>& sequence, int slot) {
  return smaller<uint32_t>(sequence.row(kClassRow)[slot], job.classes - 1);
}

template <class Real>
struct FrameGradient {
  COCO_INLINE FrameGradient(const Job& job, const Sequence<Real>& sequence, const Array& upstream,
                            int64_t b, int64_t t) {
    const int32_t position = sequence.row(kPathRow)[t];
    if (position == kIgnored) return;
    if (sequence.header(kPoisoned)) {
      constant = kNotANumber;
      return;
    }
    const TermWeights<Real> weights = term_weights(job, sequence, upstream, b);
    const Real share = sequence.row(kSmoothShareRow)[t];
    Real mass = 0;
    if (job.keeps_occupancy && weights.lattice != 0) {
      lattice = weights.lattice;
      slots = {0, sequence.slots};
      mass += lattice * sequence.row(kMassRow)[t];
    }
    if (position >= 0 && weights.matching != 0 && sequence.slots > 0) {
      matching = weights.matching;
      matched_slot = clamp(sequence.slot_at(position), 0, sequence.slots - 1);
      if (lattice == 0) slots = {matched_slot, matched_slot + 1};
      mass += matching;
    }
    if (share > 0) {
      uniform = weights.smoothing * share;
      mass += weights.smoothing;
    }
    if (job.options.from_logits) softmax = mass * sequence.row(kInverseSumRow)[t];
    shift = sequence.row(kShiftRow)[t];
  }

  // The gradient of a class, before its occupancy is taken off.
  template <class Storage, bool kSoftmax, bool kUniform, class V>
  COCO_INLINE V dense(V score) const {
    V gradient{};
    if constexpr (kSoftmax) gradient = exp_nonpositive(score - shift) * softmax;
    if constexpr (kUniform)
      gradient -= score > splat<V>(kMaskedScore<Storage>) ? splat<V>(uniform) : V{};
    return gradient;
  }

  COCO_INLINE Real occupancy(const Sequence<Real>& sequence, int64_t t, int slot) const {
    const Real soft = lattice != 0 ? lattice * sequence.occupancy(slot)[t] : 0;
    return slot == matched_slot ? soft + matching : soft;
  }

  COCO_INLINE bool reads_scores() const { return softmax != 0 || uniform != 0; }

  Real shift = 0, softmax = 0, uniform = 0, lattice = 0, matching = 0;
  Real constant = 0;  // every class's dense gradient, unless reads_scores()
  int matched_slot = -1;
  Range slots{0, 0};  // those with occupancy
};

}  // namespace coco::COCO_TARGET

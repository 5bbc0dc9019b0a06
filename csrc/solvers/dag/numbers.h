// The two kinds of number that a sweep runs on. Wide sums over paths, and Best keeps the best one.
#pragma once

#include "core/wide.h"
#include "vocab/table.h"

// A GPU has to unroll whatever indexes its registers. A CPU is slow to decode a whole tile's code.
#ifdef __CUDACC__
#define COCO_DAG_UNROLL _Pragma("unroll")
#define COCO_DAG_UNROLL_ON_GPU _Pragma("unroll")
#else
#define COCO_DAG_UNROLL _Pragma("GCC unroll 16")
#define COCO_DAG_UNROLL_ON_GPU _Pragma("GCC unroll 1")
#endif

namespace coco::COCO_TARGET::dag {

// A log-probability. No sum is rounded, so the order of the terms cannot change a tie.
template <class V>
struct Best {
  V log;
};

template <class V>
COCO_INLINE Best<V> operator+(Best<V> a, Best<V> b) {
#ifdef __CUDA_ARCH__
  return {fmax(a.log, b.log)};
#else
  return {larger(a.log, b.log)};
#endif
}

template <class V>
COCO_INLINE Best<V> operator*(Best<V> a, Best<V> b) {
  return {a.log + b.log};
}

template <class V>
COCO_INLINE Best<V> normalize(Best<V> number) {
  return number;
}

// What differs between the two. A number is made of `kParts` values of V.
template <class Number>
struct Kind;

template <class V>
struct Kind<Wide<V>> {
  using Part = V;
  static constexpr int kParts = 2;
  static constexpr bool kSums = true;
  static COCO_INLINE Wide<V> zero() { return wide_zero<V>(); }
  static COCO_INLINE Wide<V> one() { return {splat<V>(1), V{}}; }
  static COCO_INLINE Wide<V> from_log(V log) { return wide_exp(log); }
  static COCO_INLINE V part(Wide<V> number, int at) {
    return at ? number.exponent : number.mantissa;
  }
  template <class PartAt>
  static COCO_INLINE Wide<V> of_parts(PartAt part_at) {
    return {part_at(0), part_at(1)};
  }
};

template <class V>
struct Kind<Best<V>> {
  using Part = V;
  static constexpr int kParts = 1;
  static constexpr bool kSums = false;
  static COCO_INLINE Best<V> zero() { return {splat<V>(-kInfinity)}; }
  static COCO_INLINE Best<V> one() { return {V{}}; }
  static COCO_INLINE Best<V> from_log(V log) { return {log}; }
  static COCO_INLINE V part(Best<V> number, int) { return number.log; }
  template <class PartAt>
  static COCO_INLINE Best<V> of_parts(PartAt part_at) {
    return {part_at(0)};
  }
};

template <class V>
COCO_INLINE Wide<V> inverse(Wide<V> number) {
  return {1 / number.mantissa, -number.exponent};
}

// What turns a frame's scores into probabilities. V is for one frame, or has a lane for each.
template <class V>
struct Softmax {
  template <class Number>
  COCO_INLINE Number probability(V score) const {
    const V shifted = shifted_score(score, shift);
    if constexpr (Kind<Number>::kSums) {
      // A score 100 below the top is rounded by up to 4e-6, and a path has one for each token.
      // Knuth's two-sum finds what the subtraction lost.
      const V kept = score - shifted;
      const V lost = (score - (shifted + kept)) + (kept - shift);
      const V factor = inverse_sum > 0 ? inverse_sum : splat<V>(1);
      const V correction = shifted > splat<V>(-kInfinity) ? lost : splat<V>(0);
      return wide_exp(shifted) * Number{factor + factor * correction, splat<V>(0)};
    } else {
      return {shifted - log_sum};
    }
  }

  V shift, log_sum, inverse_sum;
};

template <class Real>
COCO_INLINE Softmax<Real> softmax_of(const Sequence<Real>& sequence, int t) {
  return {sequence.shift(t), sequence.log_sum(t), sequence.frame(t).inverse_sum};
}

}  // namespace coco::COCO_TARGET::dag

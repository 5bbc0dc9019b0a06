// What differs between summing paths and keeping the best, beyond their + and *.
#pragma once

#include "solvers/ctc/lattice.h"

namespace coco::COCO_TARGET {

template <class Number>
struct Semiring;

template <class V>
struct Semiring<Wide<V>> {
  using Lane = Element<V>;
  static COCO_INLINE Wide<V> zero() { return wide_zero<V>(); }
  static COCO_INLINE Wide<V> in_range(Wide<V> number) { return normalize(number); }
  static COCO_INLINE Wide<V> of_score(V score) { return wide_exp(score); }

  // For a logarithm that Lane could not hold exactly.
  static COCO_INLINE Wide<Lane> of_log(double log) {
    if (log == 0) return {1, 0};
    if (!(log > Format<Lane>::kZeroExponent)) return wide_zero<Lane>();
    const Wide<double> exact = wide_exp(log);
    return {Lane(exact.mantissa), Lane(exact.exponent)};
  }
};

template <class V>
struct Semiring<Best<V>> {
  using Lane = Element<V>;
  static COCO_INLINE Best<V> zero() { return {splat<V>(-kInfinity)}; }
  static COCO_INLINE Best<V> in_range(Best<V> number) { return number; }
  static COCO_INLINE Best<V> of_score(V score) { return {score}; }
  static COCO_INLINE Best<Lane> of_log(double log) { return {log}; }
};

// The share of all paths in `paths`, given 1 over their total. Mantissas need not be normalised, so
// the exponent may be a little above 0. The limit only keeps a loss beyond all accuracy finite.
template <class V>
COCO_INLINE V share_of(Wide<V> paths, Wide<V> inverse_total) {
  const Wide<V> share = paths * inverse_total;
  return scale_down(share.mantissa, smaller(share.exponent, splat<V>(40)));
}

template <class V>
COCO_INLINE Wide<V> inverse(Wide<V> number) {
  const Wide<V> normal = normalize(number);
  return {1 / normal.mantissa, -normal.exponent};
}

}  // namespace coco::COCO_TARGET

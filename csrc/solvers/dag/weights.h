// From the two sweeps of tiles.h to the loss, and to the weights on the table and on the links:
//
//   frame j emits token i:  A_i(j) B_i(j) / (e_i(j) Z)
//   the link from k to j:   E(k,j) sum_i A_i(k) B_{i+1}(j) / Z
//
// Both are probabilities. They are kept to at most 1 even where exponents are too large to be
// exact.
#pragma once

#include "objective/terms.h"
#include "solvers/dag/params.h"
#include "solvers/dag/tiles.h"

namespace coco::COCO_TARGET::dag {

// Links are used as given, so even from logits a loss can be negative.
template <class Team, class Real>
COCO_INLINE void store_score(Team& team, const Table& table, const Sequence<Real>& sequence,
                             Form form, double score) {
  store_term(team, table, sequence, form, 0 - score, true);
}

template <class V>
COCO_INLINE V at_most_one(V weight) {
  return smaller(weight, splat<V>(1));
}

// For a product of a few normalised numbers that is at most 1.
template <class V>
COCO_INLINE V as_probability(Wide<V> number) {
  constexpr int kSlack = 8;  // its mantissa may be below 1
  return scale_down(number.mantissa, smaller(number.exponent, splat<V>(kSlack)));
}

// `onward` is B / Z.
template <class V>
COCO_INLINE V emission_weight(Wide<V> arrived, Wide<V> onward, Wide<V> emission) {
  return at_most_one(as_probability(arrived * onward * inverse(emission)));
}

// One token's term of the sum for a link, but for the link's mantissa.
template <class V>
COCO_INLINE V wide_term(Wide<V> arrived, V link_exponent, Wide<V> onward) {
  return as_probability(Wide<V>{arrived.mantissa, arrived.exponent + link_exponent} * onward);
}

// How one token's paths cross a tile.
template <class Real>
struct Crossing {
  // The peaks are of A_i on the tile's rows, and of B_{i+1} / Z on its columns.
  COCO_INLINE Crossing(Real row_peak, Real column_peak, Real tile_exponent)
      : row_base(row_peak - kSourceLift),
        column_base(-(row_base + tile_exponent)),
        matters(row_peak + column_peak + tile_exponent + kLinkLift > kNegligible) {}

  // In a narrow tile, the term is the product of these two and the plain link.
  template <class V>
  COCO_INLINE V of_row(Wide<V> arrived) const {
    return lifted(arrived, splat<V>(row_base));
  }

  template <class V>
  COCO_INLINE V of_column(Wide<V> onward) const {
    return lifted(onward, splat<V>(column_base));
  }

  // As a power of two. A trained model's token crosses few tiles with more probability than this.
  static constexpr Real kNegligible = Format<Real>::kDouble ? -100 : -50;
  Real row_base, column_base;
  bool matters;
};

}  // namespace coco::COCO_TARGET::dag

// The sweep of the Directed Acyclic Transformer (Huang et al. 2022). With token i < S and frames
// k < j < T counted from 0, E = exp(links), and e_i(j) frame j's probability of token i:
//
//   A_0(j) = [j = 0] e_0(0)        A_i(j) = e_i(j) sum_k A_{i-1}(k) E(k,j)        Z = A_{S-1}(T-1)
//
// The backward sweep is the same with tokens and frames mirrored. It gives B_i(j), the sum over the
// paths that emit token i at frame j and go on to the end.
//
// A lane holds one token, and the sweep goes through the frames in tiles of 16. So a link is read
// once for a whole group of tokens, and all but the diagonal tiles are a matrix product.
#pragma once

#include "solvers/dag/numbers.h"

namespace coco::COCO_TARGET::dag {

constexpr int kSide = 16;

COCO_INLINE int tiles_of(int64_t frames) { return divide_up(frames, kSide); }

// One sweep's view of a sequence. Frames are mirrored with their padding, to keep the tiles whole.
struct Course {
  // `tokens` is 0 where no path fits.
  static COCO_INLINE Course of_target(int frames, int tokens, bool is_backward) {
    return {frames, tokens <= frames ? tokens : 0, frames - tokens, is_backward};
  }

  // Token i stands for the paths of i + 1 frames, and any of them may be the last.
  static COCO_INLINE Course of_any_length(int frames) { return {frames, frames, frames, false}; }

  COCO_INLINE int tiles() const { return tiles_of(frames); }
  COCO_INLINE int start() const { return is_backward ? tiles() * kSide - frames : 0; }

  // Each of these is its own inverse.
  COCO_INLINE int frame(int step) const { return is_backward ? tiles() * kSide - 1 - step : step; }
  COCO_INLINE int tile(int at) const { return is_backward ? tiles() - 1 - at : at; }
  COCO_INLINE int token(int at) const { return is_backward ? tokens - 1 - at : at; }

  // The first tile from which some of `count` tokens can go on to tile `to` and still finish, or
  // `to` if there is none.
  COCO_INLINE int first_source(int first_token, int count, int to) const {
    const int earliest = start() + first_token;
    return to * kSide > earliest + count + spare_frames ? to : smaller(earliest / kSide, to);
  }

  int frames, tokens, spare_frames;
  bool is_backward;
};

// Links are masked as log-probabilities are.
template <class V>
COCO_INLINE V counted_link(V given) {
  return shifted_score(given, splat<V>(0));
}

// A *narrow* tile has links within 2^150 of each other, and none masked. A token's largest source
// then brings each frame at least 2^-150 of what any source brings any frame. So plain numbers with
// one scale for each token lose nothing, however widely the sources range. These two powers of two
// place the largest source and link so that all that matters stays between 2^-126 and 2^127.
constexpr int kSourceLift = 62, kLinkLift = 28;
constexpr double kNarrowNats = 103;

template <class Real>
struct TileScale {
  enum Spread { kEmpty, kNarrow, kWide };

  static COCO_INLINE TileScale of(Real lowest, Real highest) {
    if (highest == Real(-kInfinity)) return {kEmpty, Format<Real>::kZeroExponent};
    return {highest - lowest <= Real(kNarrowNats) ? kNarrow : kWide,
            nearest_multiple_of_ln2(highest) - kLinkLift};
  }

  // A narrow tile's link as a plain number.
  template <class V>
  COCO_INLINE V plain(Wide<V> link) const {
    return relative_to(link, splat<V>(exponent));
  }

  Spread spread;
  Real exponent;
};

// number / 2^base. The bound binds only where exponents are too large to be exact.
template <class V>
COCO_INLINE V lifted(Wide<V> number, V base) {
  return scale_down(number.mantissa, smaller(number.exponent - base, splat<V>(kSourceLift)));
}

// What reaches each frame of a tile through narrow tiles. A *peak* is the largest exponent among a
// tile's sources, and `top` has to be raised to the peak plus the tile's exponent before adding it.
template <class V>
class PlainSums {
  using Real = Element<V>;

 public:
  COCO_INLINE explicit PlainSums(V top) : top_(top) {}

  COCO_INLINE void raise_top(V to) {
    // In two steps, since a factor that matters can be below the least float.
    const V drop = smaller(top_ - to, splat<V>(0)), first = larger(drop, splat<V>(-100));
    const V one = scale_down(splat<V>(1), first), other = scale_down(splat<V>(1), drop - first);
    COCO_DAG_UNROLL
    for (V& sum : sums_) sum = sum * one * other;
    top_ = larger(to, top_);
  }

  // Works on `kAtOnce` frames at a time, so that their sums fit in registers.
  template <int kAtOnce, class Source, class Link>
  COCO_INLINE void add(Source source, Real tile_exponent, Link link) {
    const V base = top_ - (tile_exponent + kSourceLift);
    COCO_DAG_UNROLL
    for (int first = 0; first < kSide; first += kAtOnce) {
      COCO_DAG_UNROLL_ON_GPU
      for (int from = 0; from < kSide; ++from) {
        const V scaled = lifted(source(from), base);
        COCO_DAG_UNROLL
        for (int to = first; to < first + kAtOnce; ++to) sums_[to] += scaled * link(from, to);
      }
    }
  }

  COCO_INLINE Wide<V> at(int to) const { return normalize(Wide<V>{sums_[to], top_ - kSourceLift}); }

 private:
  V top_, sums_[kSide]{};
};

// Any other tile goes link by link. This adds what one source brings the frames from `first` on.
template <class Number, class Link>
COCO_INLINE void pass_on(Number source, int from, int first, Link link, Number* sums) {
  COCO_DAG_UNROLL
  for (int to = 0; to < kSide; ++to) {
    if (to >= first) sums[to] = sums[to] + source * link(from, to);
  }
}

// Finishes a tile, given what reaches it from earlier ones. `emit(step, sum)` takes the sums to the
// next token's lane and multiplies them by its probability. `keep(step, state)` gets each result.
template <class Number, class Link, class Emit, class Keep>
COCO_INLINE void solve_diagonal(Number* sums, Link link, Emit emit, Keep keep) {
#ifdef __CUDACC__
  // Unrolled, wide doubles would overflow the registers.
#pragma unroll(sizeof(Number) > 8 ? 1 : kSide)
#else
  COCO_DAG_UNROLL
#endif
  for (int step = 0; step < kSide; ++step) {
    const Number state = normalize(emit(step, sums[step]));
    keep(step, state);
    pass_on(state, step, step + 1, link, sums);
  }
}

// The sum over whole paths, from `state(token, frame)` of the forward sweep.
template <class Number, class State>
COCO_INLINE Number total_of(int frames, int tokens, State state) {
  if (tokens == 0 || tokens > frames)
    return frames + tokens == 0 ? Kind<Number>::one() : Kind<Number>::zero();
  return state(tokens - 1, frames - 1);
}

}  // namespace coco::COCO_TARGET::dag

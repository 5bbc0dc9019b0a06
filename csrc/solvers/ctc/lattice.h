// One step of the CTC lattice, for sums of Wide numbers and for best paths alike.
//
// Position s of 0..S holds two states: the blank before label s, and label s (unused for s = S).
//
//   blank'[s]   = p(blank)   * (blank[s] + label[s - 1])
//   label'[s]   = p(label s) * (label[s] + through[s])
//   through[s]  = blank[s] + label[s - 1] if labels s - 1 and s differ, else blank[s]
//
// Before the first frame only blank[0] is 1, and the total is blank[S] + label[S - 1]. The backward
// sweep is the same lattice on the reversed target and frames.
//
// If repeats are not merged, a label takes one frame and needs no state. blank[s] is then every
// path that has emitted s labels, and the total is blank[S].
//
//   blank'[s]   = p(blank) * blank[s] + p(label s - 1) * blank[s - 1]
#pragma once

#include "core/wide.h"
#include "objective/terms.h"

namespace coco::COCO_TARGET {

template <class Number, bool kMerges = true>
struct States {
  Number blank, label;
};

template <class Number>
struct States<Number, false> {
  Number blank;
};

template <bool kMerges, class Number>
COCO_INLINE States<Number, kMerges> make_states(Number blank, Number label) {
  if constexpr (kMerges) {
    return {blank, label};
  } else {
    return {blank};
  }
}

// Applies `function` to the blanks of its arguments, and to their labels if they have any.
template <class Function, class Number, bool kMerges, class... More>
COCO_INLINE auto each_state(Function function, States<Number, kMerges> first, More... more) {
  using Result = States<decltype(function(first.blank, more.blank...)), kMerges>;
  if constexpr (kMerges) {
    return Result{function(first.blank, more.blank...), function(first.label, more.label...)};
  } else {
    return Result{function(first.blank, more.blank...)};
  }
}

// Calls body(merges) with that known at compile time.
template <class Body>
void with_merging(bool keeps_repeats, Body body) {
  keeps_repeats ? body(std::false_type{}) : body(std::true_type{});
}

template <class Number>
struct Crossing {
  Number blank, through;
};

// What flows into a blank, and past it, from the blank itself and the label on its near side.
template <class Number, class Mask>
COCO_INLINE Crossing<Number> cross_blank(Number blank, Number near_label, Mask may_skip) {
  const Number both = blank + near_label;
  return {both, choose(may_skip, both, blank)};
}

template <class Number, bool kMerges>
struct Step {
  States<Number, kMerges> stay, move;      // the two terms of each state's sum
  States<Number, kMerges> entered, after;  // without this frame's emissions, and with them
};

// Takes a position over one frame. `from_left` is given what the position passes to its right, and
// returns what its left neighbour passes to it.
template <class Number, bool kMerges, class Mask, class FromLeft>
COCO_INLINE Step<Number, kMerges> step_forward(States<Number, kMerges> before,
                                               States<Number> emission, Mask may_skip,
                                               FromLeft&& from_left) {
  if constexpr (kMerges) {
    const Number label_before = from_left(before.label);
    const Crossing<Number> crossing = cross_blank(before.blank, label_before, may_skip);
    const States<Number> entered{crossing.blank, before.label + crossing.through};
    return {before,
            {label_before, crossing.through},
            entered,
            {entered.blank * emission.blank, entered.label * emission.label}};
  } else {
    const Number stay = before.blank * emission.blank,
                 move = from_left(before.blank * emission.label);
    return {{stay}, {move}, before, {stay + move}};
  }
}

// The mirror image, on `beta` in place. Returns the paths that emit the position's blank on this
// frame, and its label. `alpha` is the forward states after the frame, or without merging before
// it.
template <class Number, bool kMerges, class Mask, class FromRight>
COCO_INLINE States<Number> step_back(States<Number, kMerges>& beta, States<Number, kMerges> alpha,
                                     States<Number> emission, Mask may_skip,
                                     FromRight&& from_right) {
  if constexpr (kMerges) {
    const Crossing<Number> crossing = cross_blank(beta.blank, beta.label, may_skip);
    const Number label = beta.label + from_right(crossing.through);
    beta.blank = crossing.blank * emission.blank;
    beta.label = label * emission.label;
    return {alpha.blank * crossing.blank, alpha.label * label};
  } else {
    const Number stay = beta.blank * emission.blank, move = from_right(beta.blank) * emission.label;
    beta.blank = stay + move;
    return {alpha.blank * stay, alpha.blank * move};
  }
}

template <class Real>
COCO_INLINE bool may_skip_blank(const Sequence<Real>& sequence, int position) {
  return sequence.slot_at(position) != sequence.slot_at(position - 1);
}

// Where paths stay in one state for long, rounding builds up between neighbouring states. Sweeps in
// double then keep a float gradient within 2e-6.
COCO_INLINE bool needs_double(int64_t frames, int64_t tokens) {
  return frames > 4096 && frames > 8 * tokens;
}

// A log-probability whose "sum" keeps the better path, and on a tie the left operand: staying.
template <class V>
struct Best {
  V score;
};

template <class V>
COCO_INLINE Best<V> operator+(Best<V> stay, Best<V> move) {
  return {larger(move.score, stay.score)};
}

template <class V>
COCO_INLINE Best<V> operator*(Best<V> a, Best<V> b) {
  return {a.score + b.score};
}

template <class Mask, class V>
COCO_INLINE Best<V> choose(Mask mask, Best<V> a, Best<V> b) {
  return {mask ? a.score : b.score};
}

}  // namespace coco::COCO_TARGET

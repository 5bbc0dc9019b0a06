// Where the small table lies in a call's state:
//
//   (B) Header | (B, T) Frame | for each sequence, its lists of slots and then its scores
//
// Scores go by frame and then by slot, as given: `log_prob` does the rest of the log-softmax.
//
// A wildcard is the last slot of a sequence that has one, and its class is V. No logit stands
// exactly for probability 1, so that sequence holds log-probabilities, with a `shift` and a
// `log_sum` of 0. A solver then needs to know nothing of it.
#pragma once

#include "core/portable.h"
#include "vocab/params.h"

namespace coco::COCO_TARGET {

// Where a call has a blank, it is slot 0.
constexpr int kBlankSlot = 0;
constexpr int kNoSlot = -1;

// Log-probabilities below this count as -inf, so masks such as -1e9 cost no precision.
constexpr double kImpossibleBelow = -1e6;

template <class V>
COCO_INLINE V shifted_score(V score, V shift) {
  const V shifted = score - shift;
  return shifted < splat<V>(kImpossibleBelow) ? splat<V>(-kInfinity) : shifted;
}

constexpr int kHeaderBytes = 64;

template <class Real>
struct Header {
  int64_t start;  // of the sequence's lists, in the state
  int32_t frames, tokens, slots;
  int32_t has_wildcard;  // 0 or 1
  int32_t is_poisoned;   // it uses NaN or +inf
  Real loss[kForms];     // of each term; +inf if it has no alignment, and 0 if it is not computed
  Real share[kForms];    // the derivative of the call's result by that
};

static_assert(sizeof(Header<double>) <= kHeaderBytes);

template <class Real>
struct alignas(8 * sizeof(Real)) Frame {
  Real top;           // the largest score, if the whole frame was read
  Real log_sum;       // log sum exp(logit - top), and 0 for log-probabilities
  Real inverse_sum;   // 1 / sum exp(logit - top)
  Real mean_deficit;  // the mean of (top - score) over the classes that are not masked
  Real smooth_share;  // 1 / their number
  Real total_weight;  // of the dense weights
  int32_t position;   // in the target, of the token that it is matched with
  int32_t is_live;    // false where a mask leaves it out
};

// Sizes are templates, since tracing asks for them with symbolic integers.
template <class Int>
COCO_INLINE Int bytes_before_lists(Int batch, Int frames, int real_bytes) {
  return batch * (frames * Int(8 * real_bytes) + Int(kHeaderBytes));
}

// The lists and scores of sequences that have these many tokens and slots together.
template <class Int>
COCO_INLINE Int bytes_of_lists(Int sequences, Int tokens, Int slots, Int frames, int real_bytes) {
  return (tokens + sequences * Int(2)) * Int(4 * sizeof(int32_t)) +
         slots * frames * Int(real_bytes);
}

// A whole vector can be loaded from any score.
constexpr int kTrailingBytes = 128;

template <class Real>
class Sequence {
 public:
  COCO_INLINE Sequence(const Table& table, int64_t b) : Sequence(table, b, header_of(table, b)) {}

  // The backward operators get the state from their caller, who may pass anything. A sequence that
  // does not fit in it is taken for empty.
  static COCO_INLINE Sequence untrusted(const Table& table, int64_t b) {
    const Header<Real> given = header_of(table, b);
    const auto within = [](int64_t value, int64_t most) { return value >= 0 && value <= most; };
    const bool fits = within(given.frames, table.most_frames) &&
                      within(given.tokens, table.most_tokens) &&
                      within(given.slots, given.tokens + 1) && within(given.has_wildcard, 1) &&
                      within(given.slots - given.has_wildcard, table.most_slots) &&
                      given.start % sizeof(Real) == 0 &&
                      within(given.start, table.state_bytes - kTrailingBytes -
                                              bytes_of_lists<int64_t>(1, given.tokens, given.slots,
                                                                      given.frames, sizeof(Real)));
    return {table, b, fits ? given : Header<Real>{}};
  }

  static COCO_INLINE Header<Real>& header_of(const Table& table, int64_t b) {
    return *reinterpret_cast<Header<Real>*>(table.state + b * kHeaderBytes);
  }

  COCO_INLINE Header<Real>& header() const { return *header_; }
  COCO_INLINE Frame<Real>& frame(int64_t t) const { return frames_[t]; }

  COCO_INLINE int32_t* class_of_slot() const { return list(0); }
  COCO_INLINE int32_t* slot_of_token() const { return list(1); }
  // The target's positions, by slot and then ascending, and where each slot's begin (slots + 1).
  COCO_INLINE int32_t* occurrences() const { return list(2); }
  COCO_INLINE int32_t* first_occurrence() const { return list(3); }

  // Where a slot's class lies among the scores that are here, or kUnmatched.
  COCO_INLINE int column_of(int slot) const {
    const uint32_t column = class_of_slot()[slot] - first_class_;
    return column < columns_ ? int(column) : kUnmatched;
  }

  // A frame's scores by slot, until a dense solver replaces them with its weights.
  COCO_INLINE Real* row(int64_t t) const { return reinterpret_cast<Real*>(list(4)) + t * slots; }

  // What the log-softmax still has to take off a frame's scores, in two steps.
  COCO_INLINE Real shift(int64_t t) const { return holds_logits_ ? frames_[t].top : 0; }
  COCO_INLINE Real log_sum(int64_t t) const { return holds_logits_ ? frames_[t].log_sum : 0; }

  // V is one score of frame t, or a vector of them.
  template <class V>
  COCO_INLINE V log_prob(int64_t t, V score) const {
    return shifted_score(score, splat<V>(shift(t))) - log_sum(t);
  }

  // Positions past the target, which pad a vector or a warp, read as the blank.
  COCO_INLINE int slot_at(int position) const {
    return position >= 0 && position < tokens ? slot_of_token()[position] : kBlankSlot;
  }

  COCO_INLINE int tokens_with_a_slot() const { return first_occurrence()[slots]; }

  COCO_INLINE bool has_wildcard() const { return class_slots < slots; }

  int frames, tokens, slots;
  int class_slots;  // all but the wildcard's

 private:
  COCO_INLINE Sequence(const Table& table, int64_t b, const Header<Real>& header)
      : frames(header.frames),
        tokens(header.tokens),
        slots(header.slots),
        class_slots(header.slots - header.has_wildcard),
        holds_logits_(table.from_logits && !header.has_wildcard),
        first_class_(table.own_classes.begin),
        columns_(table.own_classes.end - table.own_classes.begin),
        header_(&header_of(table, b)),
        frames_(reinterpret_cast<Frame<Real>*>(table.state + table.batch * kHeaderBytes) +
                b * table.frames),
        lists_(reinterpret_cast<int32_t*>(table.state + header.start)) {}

  COCO_INLINE int32_t* list(int64_t index) const { return lists_ + index * (tokens + 2); }

  bool holds_logits_;
  uint32_t first_class_, columns_;
  Header<Real>* header_;
  Frame<Real>* frames_;
  int32_t* lists_;
};

template <class Real>
COCO_INLINE int64_t index_of(const Table& table, const Sequence<Real>& sequence) {
  return (reinterpret_cast<char*>(&sequence.header()) - table.state) / kHeaderBytes;
}

}  // namespace coco::COCO_TARGET

// The sweep that CTC and the best path share: a block per sequence and a thread per position, with
// states in registers and neighbours by shuffle. common/ctc.h has the recurrence. A target longer
// than the block is swept in strips, each starting from the labels that the one before it left.
#pragma once

#include "common/ctc.h"
#include "cuda/launch.cuh"

namespace coco::cuda {

// Scores are fetched this many frames at a time, one fetch ahead of the serial chain.
constexpr int kAhead = 4;

template <class Real>
struct alignas(16) FrameScores {
  Real at[kAhead];
};

// A sequence with more tokens than frames is never swept.
COCO_INLINE int64_t most_positions(const Job& job) { return smaller(job.tokens, job.frames) + 1; }

inline int sweep_threads(const Job& job) { return threads_for(most_positions(job), 1); }

// The last label of a strip after each frame, for this strip and for the one before.
template <class Number>
COCO_INLINE Number* carve_edges(Arena& arena, const Job& job) {
  return arena.take<Number>(most_positions(job) > kMaxThreads ? 2 * job.frames : 0);
}

template <class Number>
struct Step {
  int t, position;
  States<Number> before, entered, after;  // entered: without this frame's emissions
  Number label_before, through;
};

// Paths gives the Number type with its zero, one, emission and tidy, and sees every step. Returns,
// on the thread that holds position S, the final blank and the label before it.
template <class Paths, class Real>
COCO_DEVICE States<typename Paths::Number> sweep(Team& team, const Sequence<Real>& sequence,
                                                 bool reversed, typename Paths::Number* edges,
                                                 const Paths& paths) {
  using Number = typename Paths::Number;
  const int frames = sequence.frames, tokens = sequence.tokens, fetches = divide_up(frames, kAhead);
  const auto fetch = [&](const Real* row, int index) {
    const int clamped = larger(smaller(index, fetches - 1), 0);
    return reinterpret_cast<const FrameScores<Real>*>(
        row)[reversed ? larger(fetches - 1, 0) - clamped : clamped];
  };
  States<Number> state;
  Number label_before;
  for (int first = 0, strip = 0; first <= tokens; first += team.size(), strip ^= 1) {
    const int position = first + team.rank();
    const int token = reversed ? tokens - 1 - position : position;
    const bool may_skip = may_skip_blank(sequence, token + reversed);
    const bool has_next_strip = first + team.size() <= tokens;
    const Real* label_row = sequence.scores(sequence.slot_at(token));
    state = {position == 0 ? Paths::one() : Paths::zero(), Paths::zero()};
    label_before = Paths::zero();
    FrameScores<Real> next_labels = fetch(label_row, 0),
                      next_blanks = fetch(sequence.scores(kBlankSlot), 0),
                      next_shifts = fetch(sequence.row(kShiftRow), 0);
    for (int index = 0; index < fetches; ++index) {
      const FrameScores<Real> labels = next_labels, blanks = next_blanks, shifts = next_shifts;
      next_labels = fetch(label_row, index + 1);
      next_blanks = fetch(sequence.scores(kBlankSlot), index + 1);
      next_shifts = fetch(sequence.row(kShiftRow), index + 1);
      if (index % (kFramesPerNormalize / kAhead) == 0) {
        state = {Paths::tidy(state.blank), Paths::tidy(state.label)};
        label_before = Paths::tidy(label_before);
      }
#pragma unroll
      for (int at = 0; at < kAhead; ++at) {
        const int t = reversed ? (fetches - index) * kAhead - 1 - at : index * kAhead + at;
        if (t >= frames) continue;
        const auto now = [&](const FrameScores<Real>& scores) {
          return reversed ? scores.at[kAhead - 1 - at] : scores.at[at];
        };
        const Crossing<Number> crossing = cross_blank(state.blank, label_before, may_skip);
        const States<Number> entered{crossing.blank, state.label + crossing.through};
        const States<Number> after{entered.blank * Paths::emission(now(blanks), now(shifts)),
                                   entered.label * Paths::emission(now(labels), now(shifts))};
        paths.see(team,
                  Step<Number>{t, position, state, entered, after, label_before, crossing.through});
        state = after;
        if (has_next_strip && team.rank() == team.size() - 1)
          edges[strip * frames + t] = state.label;
        label_before = team.from_left(state.label);
        if (team.leads())
          label_before = first > 0 ? edges[(strip ^ 1) * frames + t] : Paths::zero();
      }
    }
    team.sync();  // the next strip, or the caller, reads what this one wrote
  }
  return {state.blank, label_before};
}

// Whether this thread gets the result of `sweep`.
template <class Real>
COCO_DEVICE bool ends_sweep(const Team& team, const Sequence<Real>& sequence) {
  return team.rank() == sequence.tokens % team.size();
}

}  // namespace coco::cuda

// Following one path: back through a sweep of Best numbers, or forward by looking one link ahead.
#pragma once

#include "objective/own_input.h"
#include "solvers/dag/weights.h"
#include "solvers/greedy/collapse.h"

namespace coco::COCO_TARGET::dag {

template <class Real>
struct Choice {
  Real score;
  int at;
};

// The first place in [begin, end) with the best score. NaN counts as +inf.
template <class Team, class ScoreAt>
COCO_INLINE auto best_of(Team& team, int begin, int end, ScoreAt score_at) {
  using Real = decltype(score_at(0));
  Choice<Real> mine{Real(-kInfinity), begin};
  for (int at = begin + team.rank(); at < end; at += team.size()) {
    const Real score = smaller(score_at(at), Real(kInfinity));
    if (score > mine.score) mine = {score, at};
  }
  team.progress(end - begin);
  const Real top = team.max(mine.score);
  return Choice<Real>{top, -team.max(mine.score == top ? -mine.at : -end)};
}

// Has the leader call visit(token, frame) along the best path of `tokens`, which must exist. Each
// step is chosen again from `state(token, frame)`, which costs less than recording every choice.
template <class Real, class Team, class State, class Visit>
COCO_INLINE void trace_back(Team& team, const OwnInput& links, int64_t b, int frames, int tokens,
                            State state, Visit visit) {
  for (int token = tokens - 1, frame = frames - 1;; --token) {
    if (team.leads()) visit(token, frame);
    if (token == 0) return;
    frame =
        best_of(team, token - 1, frame, [&](int from) {
          return state(token - 1, from).log + counted_link(load_input<Real>(links, b, from, frame));
        }).at;
  }
}

template <class Team, class Real, class State>
COCO_INLINE void store_best_path(Team& team, const DagBestPath& job, int64_t b,
                                 const Sequence<Real>& sequence, State state) {
  const Real score = total_of<Best<Real>>(sequence.frames, sequence.tokens, state).log;
  if (score > Real(-kInfinity) && sequence.tokens > 0) {
    trace_back<Real>(team, job.links, b, sequence.frames, sequence.tokens, state,
                     [&](int token, int frame) { sequence.frame(frame).position = token; });
  }
  store_score(team, job.task.table, sequence, DagBestPath::kForm, score);
}

// One sequence to decode. If it has no path, or uses NaN or +inf, it gets no tokens.
template <class Real>
class Decoding {
 public:
  COCO_INLINE Decoding(const DagDecode& job, int64_t b, bool reports_faults = false)
      : frames(
            read_length(job.best.lengths, "input_lengths", b, job.output.frames, reports_faults)),
        job_(job),
        b_(b),
        first_(b * job.output.frames) {}

  // Of the frame's best class.
  COCO_INLINE Real log_prob(int t) const {
    const LikelyClasses& best = job_.best;
    if (best.counts[first_ + t] <= 0) return -kInfinity;
    return static_cast<const Real*>(best.class_scores)[first_ + t] + best.offsets[first_ + t];
  }

  COCO_INLINE void poison() const { job_.best.counts[first_] = kPoisonedFrame; }

  template <class Team>
  COCO_INLINE void look_ahead(Team& team) const {
    int length = can_start(team);
    for (int frame = 0; length > 0; ++length) {
      if (team.leads()) emit(length - 1, frame);
      if (frame == frames - 1) break;
      const Choice<Real> next = best_of(team, frame + 1, frames, [&](int to) {
        return counted_link(load_input<Real>(job_.links, b_, frame, to)) + log_prob(to);
      });
      if (!is_finite(next.score)) return finish(team, 0);
      frame = next.at;
    }
    finish(team, length);
  }

  // `state` is from a sweep over Course::of_any_length.
  template <class Team, class State>
  COCO_INLINE void follow_viterbi(Team& team, State state) const {
    if (!can_start(team)) return finish(team, 0);
    const Choice<double> last = best_of(team, 0, frames, [&](int token) {
      const double length = token + 1, power = job_.length_penalty;
      // A GPU's pow is not exact, and could settle a tie.
      return state(token, frames - 1).log / (power == 1 ? length : ::pow(length, power));
    });
    if (!is_finite(last.score)) return finish(team, 0);
    trace_back<Real>(team, job_.links, b_, frames, last.at + 1, state,
                     [&](int token, int frame) { emit(token, frame); });
    finish(team, last.at + 1);
  }

  const int frames;

 private:
  static COCO_INLINE bool is_finite(double score) { return ::fabs(score) < kInfinity; }

  template <class Team>
  COCO_INLINE bool can_start(Team& team) const {
    int is_poisoned = false;
    for (int t = team.rank(); t < frames; t += team.size())
      is_poisoned |= job_.best.counts[first_ + t] == kPoisonedFrame;
    return !team.max(is_poisoned) && frames > 0 && is_finite(log_prob(0));
  }

  COCO_INLINE void emit(int token, int frame) const {
    job_.output.tokens[first_ + token] = job_.best.classes[first_ + frame];
  }

  template <class Team>
  COCO_INLINE void finish(Team& team, int length) const {
    if (team.leads()) job_.output.counts[b_] = length;
    team.sync();
    collapse(team, job_.output, b_);
  }

  const DagDecode& job_;
  const int64_t b_, first_;
};

}  // namespace coco::COCO_TARGET::dag

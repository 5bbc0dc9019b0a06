// CTC's sweeps on CUDA. The two directions of a sequence run at once, on two blocks.
#pragma once

#include <functional>

#include "solvers/ctc/history.cuh"

namespace coco::cuda {

enum class Kept { nothing, checkpoints, frames };

template <class Real, bool kMerges>
struct AllPaths {
  using Number = Wide<Real>;
  using State = States<Number, kMerges>;
  using Cell = typename History<Real, kMerges>::Cell;

  static COCO_DEVICE Number zero() { return wide_zero<Real>(); }
  static COCO_DEVICE Number emission(Real score, Real shift) {
    return wide_exp(shifted_score(score, shift));
  }
  static COCO_DEVICE Number normalized(Number number) { return normalize(number); }

  COCO_DEVICE State start(int position) const {
    if (resumed && position <= tokens) return resumed[position];
    return make_states<kMerges>(choose(position == 0, Number{1, 0}, zero()), zero());
  }

  COCO_DEVICE void finish(int, State) const {}

  // Writes a position's frames or its checkpoints, or nothing.
  struct Recorder {
    COCO_DEVICE void open_chunk(unsigned chunk, State states) {
      const bool is_checkpoint = chunk == next_checkpoint;
      cell += keeps_frames || is_checkpoint ? stride : 0;
      next_checkpoint += is_checkpoint ? chunks_per_segment : 0;
      if (is_checkpoint) *cell = {states};
    }

    // Only the forward sweep's states include their frame's emission, so a product counts it once.
    // Without merging neither does, since one state emits both the blank and the label.
    COCO_DEVICE void record(int at, const Step<Number, kMerges>& step) const {
      const auto pick = [&](Number entered, Number after) {
        return choose(reversed || !kMerges, entered, after);
      };
      const Cell kept{each_state(pick, step.entered, step.after)};
      if (keeps_frames) cell[at * kWarp] = kept;
    }

    Cell* cell;  // the last that was opened
    int64_t stride;
    bool reversed, keeps_frames;
    unsigned next_checkpoint = ~0u, chunks_per_segment = 0;
  };

  COCO_DEVICE Recorder recorder(const Course& course, int position) const {
    const int t = course.frame(0);
    const Kept mine = position <= tokens ? kept : Kept::nothing;
    Recorder recorder{history.cells, course.direction() * history.width, reversed,
                      mine == Kept::frames};
    if (mine == Kept::frames) {
      recorder.stride *= kChunk;
      recorder.cell = &history.at_frame(b, reversed, t)[position] - recorder.stride;
    } else if (mine == Kept::checkpoints) {
      // The first segment needs no checkpoint, and in a reversed sweep it may be short.
      const unsigned segment = history.segment;
      recorder.cell = history.checkpoint(b, reversed, t) + position;
      recorder.next_checkpoint = (reversed ? t % segment + 1 : segment) / kChunk;
      recorder.chunks_per_segment = segment / kChunk;
    }
    return recorder;
  }

  const History<Real, kMerges>& history;
  int64_t b;
  int tokens;
  bool reversed;
  Kept kept;
  const Cell* resumed;  // null at the start of the sweep
};

// Weights are worked out in two runs, of which each takes the sequences that need its precision.
template <class Precise, class Real>
COCO_DEVICE bool belongs_to_run(const Sequence<Real>& sequence) {
  return sizeof(Real) == 8 ||
         needs_double(sequence.frames, sequence.tokens) == (sizeof(Precise) == 8);
}

// An item is one direction of one sequence, or with `replays` of one segment of the window.
template <class Real, class Precise, bool kMerges>
struct Sweeps {
  using Space = SweepSpace<Real, Wide<Precise>>;
  static constexpr Build kBuild{Shared::hot, Shared::hot};

  COCO_INLINE int64_t courses() const { return replays ? history.window / history.segment : 1; }
  int64_t items(int64_t sequences) const { return sequences * courses() * (history.cells ? 2 : 1); }

  COCO_INLINE Space carve(Arena& hot, Arena& bulk) const {
    return {hot, bulk, table, replays ? history.segment : history.frames};
  }

  COCO_DEVICE void operator()(Team& team, int64_t item, const Space& space) const {
    const bool reversed = history.cells && item % 2;
    const int64_t pair = history.cells ? item / 2 : item;
    const int64_t b = history.first_sequence + pair / courses();
    const Sequence<Real> sequence(table, b);
    if (sequence.header().is_poisoned || (history.cells && !belongs_to_run<Precise>(sequence)))
      return;
    double score = -kInfinity;
    if (sequence.tokens <= sequence.frames) {
      const int end = with_silent_frames(sequence.frames);
      Course course{0, end, reversed, 0, sequence.tokens};
      const typename History<Precise, kMerges>::Cell* resumed = nullptr;
      if (replays) {
        const int64_t begin = history.window_start + pair % courses() * history.segment;
        if (begin >= sequence.frames) return;
        course.begin = begin;
        course.end = smaller<int64_t>(begin + history.segment, end);
        if (reversed ? course.end < end : begin > 0)
          resumed = history.checkpoint(b, reversed, begin);
      }
      const Kept kept = !history.cells                    ? Kept::nothing
                        : history.checkpoints && !replays ? Kept::checkpoints
                                                          : Kept::frames;
      const AllPaths<Precise, kMerges> paths{history, b, sequence.tokens, reversed, kept, resumed};
      score = wide_log(sweep(team, sequence, course, space, paths));
    }
    if (!reversed && !replays) store_shifted_score(team, table, sequence, kDense, score);
  }

  Table table;
  History<Precise, kMerges> history;
  bool replays;
};

template <class Real, class Precise = Real, bool kMerges = true>
using SweepPlan = Plan<Sweeps<Real, Precise, kMerges>, Shared::hot>;

// Solves the task, and then reduces if `reduce` has a loss to write. Unless the task is empty, the
// first launch is left to `start_first`, which may add work to it.
template <class Real, bool kMerges>
void solve_ctc(const Context& context, const Task& task, const Reduce& reduce,
               const std::function<void(const SweepPlan<Real, Real, kMerges>&)>& start_first);

}  // namespace coco::cuda

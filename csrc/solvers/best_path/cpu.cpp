// The best CTC path for one sequence per thread, summed in double so that near-ties come out right.
#include "solvers/best_path/spans.h"
#include "solvers/best_path/trace.h"
#include "solvers/ctc/tiling.h"

namespace coco::COCO_TARGET {
namespace {

// They then stay in a core's own cache, and an hour of speech takes 6 MB beside the table.
constexpr int64_t kMostMoveBytes = 1 << 20;

template <class Real, bool kMerges>
class Sweeper {
  using V = Vector<double>;

 public:
  using Cell = States<Best<V>, kMerges>;
  using Word = uint8_t;
  static constexpr int kGrain = kLanes<double>, kBits = kGrain;
  using Record = Moves<Word, kBits, kMerges>;
  using Moved = typename Record::Moved;

  COCO_INLINE Sweeper(Arena& arena, const Sequence<Real>& sequence)
      : tiling(arena, sequence), tokens_(sequence.tokens) {}

  static COCO_INLINE Cell cell(bool is_start) {
    const V impossible = splat<V>(-kInfinity);
    return make_states<kMerges, Best<V>>(
        {lane_numbers<double>() < int64_t{is_start} ? V{} : impossible}, {impossible});
  }

  void advance(Solo& team, Cell* live, Range frames, const Cone& cone, const Record& moves,
               bool records) const {
    for (int64_t t = frames.begin; t < frames.end; t += kGrain) {
      const int count = smaller<int64_t>(kGrain, frames.end - t);
      const Range band{cone.cells(t, kGrain).begin, cone.cells(t + count, kGrain).end};
      team.progress(kGrain * kGrain * (band.end - band.begin));
      tiling.load_slots(t / kGrain);
      if (records) {
        advance_tile(live, band, count, [=](int frame, int64_t block, Moved moved) {
          moves.word(t + frame, block) = moved;
        });
      } else {
        advance_tile(live, band, kGrain, [](int, int64_t, Moved) {});
      }
    }
  }

  Ending ending(const Cell* live, const Record&) const {
    const double blank = live[tokens_ / kGrain].blank.score[tokens_ % kGrain];
    double label = -kInfinity;
    if constexpr (kMerges) {
      if (tokens_ > 0) label = live[(tokens_ - 1) / kGrain].label.score[(tokens_ - 1) % kGrain];
    }
    return {larger(label, blank), label > blank};
  }

  const Tiling<double, Real> tiling;

 private:
  // A block goes through all the tile's frames in registers, since a long target's states outgrow
  // the nearest cache.
  template <class Keep>
  COCO_INLINE void advance_tile(Cell* live, Range band, int frames, Keep keep) const {
    const Tiling<double, Real> tiling = this->tiling;
    const auto is_better = [](Best<V> a, Best<V> b) {
      return Word(greater_bits(a.score, b.score));
    };
    V blanks[kGrain], left[kGrain];
#pragma GCC unroll 8
    for (int frame = 0; frame < kGrain; ++frame) {
      blanks[frame] = splat<V>(tiling.by_slot[kBlankSlot][frame]);
      left[frame] = splat<V>(-kInfinity);
    }
    for (int64_t block = band.begin; block < band.end; ++block) {
      V scores[kGrain];
      tiling.block_scores(block, scores);
      const auto may_skip = tiling.may_skip[block] < 0;
      Cell states = live[block];
#pragma GCC unroll 8
      for (int frame = 0; frame < kGrain; ++frame) {
        if (frame >= frames) break;
        const auto pass_on = [&](Best<V> passed) {
          const V received = left_neighbours(left[frame], passed.score);
          left[frame] = passed.score;
          return Best<V>{received};
        };
        const auto step =
            step_forward(states, {{blanks[frame]}, {scores[frame]}}, may_skip, pass_on);
        keep(frame, block, each_state(is_better, step.move, step.stay));
        states = step.after;
      }
      live[block] = states;
    }
  }

  const int tokens_;
};

template <class Real, bool kMerges>
struct Viterbi {
  COCO_INLINE Viterbi(Arena& arena, const Sequence<Real>& sequence, std::bool_constant<kMerges>)
      : sweeper(arena, sequence),
        trace(arena, sequence.frames < sequence.tokens ? 0 : sequence.frames, sequence.tokens,
              kMostMoveBytes) {}

  Sweeper<Real, kMerges> sweeper;
  Trace<Sweeper<Real, kMerges>> trace;
};

}  // namespace

COCO_KERNEL(BestPath) {
  with_merging(job.keeps_repeats, [&](auto merges) {
    solve_each(
        context, job.task, 0.3,
        [=](Arena& arena, const auto& sequence) { return Viterbi(arena, sequence, merges); },
        [&](Solo& team, const auto& sequence, const auto& viterbi) {
          viterbi.sweeper.tiling.describe_target();
          viterbi.trace.run(team, job.task.table, sequence, viterbi.sweeper);
        });
  });
}

COCO_KERNEL(WriteSpans) {
  Solo team;
  with_real(job.table.is_double, [&](auto real) {
    for_each_item(context, {job.table.batch, 5.0 * job.table.batch * job.table.frames, 0},
                  [&](int64_t b, Arena&) { write_spans<decltype(real)>(team, job, b); });
  });
}

}  // namespace coco::COCO_TARGET

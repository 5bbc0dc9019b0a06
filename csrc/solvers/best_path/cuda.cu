// The best CTC path, summed in double so that near-ties come out right. A warp's moves are a ballot
// a state, which keeps the table that the trace reads small enough for shared memory.
#include "objective/solve_each.cuh"
#include "solvers/best_path/spans.h"
#include "solvers/best_path/trace.h"
#include "solvers/ctc/sweep.cuh"

namespace coco::cuda {
namespace {

template <bool kMerges>
struct BestPaths {
  using Number = Best<double>;
  using State = States<Number, kMerges>;
  using Record = Moves<unsigned, kWarp, kMerges>;

  static COCO_DEVICE Number zero() { return {-kInfinity}; }
  static COCO_DEVICE Number emission(double score, double shift) {
    return {shifted_score(score, shift)};
  }
  static COCO_DEVICE Number normalized(Number number) { return number; }

  COCO_DEVICE State start(int position) const {
    return holds(position) ? live[position] : make_states<kMerges>(zero(), zero());
  }

  COCO_DEVICE void finish(int position, State states) const {
    if (holds(position)) live[position] = states;
  }

  struct Recorder {
    COCO_DEVICE void open_chunk(unsigned, State) const {}

    COCO_DEVICE void record(int, const Step<Number, kMerges>& step) {
      const auto is_better = [](Number a, Number b) {
        return __ballot_sync(kAllLanes, a.score > b.score);
      };
      const auto moved = each_state(is_better, step.move, step.stay);
      if (writes) *word = moved;
      word += stride;
    }

    typename Record::Moved* word;
    int stride;
    bool writes;
  };

  COCO_DEVICE Recorder recorder(const Course& course, int position) const {
    return {&moves.word(course.begin, position / kWarp), moves.words,
            records && position % kWarp == 0};
  }

  COCO_DEVICE bool holds(int position) const { return position >= lowest && position <= highest; }

  State* live;
  int lowest, highest;  // the positions of the cone
  Record moves;
  bool records;
};

// trace.h says what a sweeper does.
template <class Real, bool kMerges>
struct Sweeper {
  using Cell = typename BestPaths<kMerges>::State;
  using Record = typename BestPaths<kMerges>::Record;
  static constexpr int kGrain = 1, kBits = kWarp;

  static COCO_DEVICE Cell cell(bool is_start) {
    return make_states<kMerges, Best<double>>({is_start ? 0 : -kInfinity}, {-kInfinity});
  }

  COCO_DEVICE void advance(Team& team, Cell* live, Range frames, const Cone& cone, Record moves,
                           bool records) const {
    moves.moved = moved;
    const int lowest = cone.cells(frames.begin, 1).begin,
              highest = cone.cells(frames.end, 1).end - 1;
    const int end = frames.end < sequence.frames ? frames.end : with_silent_frames(frames.end);
    // From the start of a word, so that a warp's ballot is one.
    const Course course{int(frames.begin), end, false, lowest / kWarp * kWarp, highest};
    sweep(team, sequence, course, space, BestPaths<kMerges>{live, lowest, highest, moves, records});
  }

  // The path ends on the last label if it moved to the last blank only on the first silent frame.
  COCO_DEVICE Ending ending(const Cell* live, const Record& moves) const {
    return {live[sequence.tokens].blank.score, moves.at(sequence.frames, sequence.tokens).blank};
  }

  const Sequence<Real>& sequence;
  const SweepSpace<Real, Best<double>>& space;
  // The trace's own pointer comes out of memory, which hides from the compiler where it points.
  typename Record::Moved* moved;
};

template <class Real, bool kMerges>
struct Viterbi {
  static constexpr Build kBuild{Shared::hot, Shared::all};

  struct Space {
    SweepSpace<Real, Best<double>> sweep;
    Trace<Sweeper<Real, kMerges>> trace;
    Trace<Sweeper<Real, kMerges>>* shared_trace;  // in registers, it would crowd out the sweep
  };

  COCO_INLINE Space carve(Arena& hot, Arena& bulk) const {
    const Table& table = job.task.table;
    return {{hot, bulk, table, with_silent_frames(table.most_frames)},
            {bulk, table.most_frames, most_positions(table) - 1, COCO_WORKSPACE_BUDGET / 64},
            hot.take<Trace<Sweeper<Real, kMerges>>>(1)};
  }

  COCO_DEVICE void operator()(Team& team, const Sequence<Real>& sequence,
                              const Space& space) const {
    if (team.leads()) *space.shared_trace = space.trace;
    team.sync();
    space.shared_trace->run(team, job.task.table, sequence,
                            Sweeper<Real, kMerges>{sequence, space.sweep, space.trace.moved()});
  }

  BestPath job;
};

template <class Real>
using Merging = Viterbi<Real, true>;
template <class Real>
using NotMerging = Viterbi<Real, false>;

template <class Real>
struct SpansOfSequence : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t b, NoSpace) const {
    write_spans<Real>(team, job, b);
  }
  WriteSpans job;
};

}  // namespace

COCO_KERNEL(BestPath) {
  const int threads = sweep_threads(job.task.table);
  job.keeps_repeats ? solve_each<NotMerging>(context, job, threads)
                    : solve_each<Merging>(context, job, threads);
}

COCO_KERNEL(WriteSpans) {
  with_real(job.table.is_double, [&](auto real) {
    launch(context, job.table.batch, threads_for(job.table.frames, 1),
           SpansOfSequence<decltype(real)>{{}, job});
  });
}

}  // namespace coco::cuda

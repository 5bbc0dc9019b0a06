// A graph's best path, for one sequence per thread, summed in double so that near-ties come out
// right.
#include "solvers/graph/forward.h"
#include "solvers/graph/trace.h"

namespace coco::COCO_TARGET {
namespace {

template <class Real>
class BestOfGraph {
  using V = Vector<double>;
  using Number = Best<V>;
  static constexpr int kSize = kLanes<double>;

 public:
  COCO_INLINE BestOfGraph(Arena& arena, const GraphBestPath& job, const Sequence<Real>& sequence)
      : forward_(arena, job.task.table, job.circuits, sequence, true, false),
        emissions_(arena.take<Number>(kSize * forward_.tokens.end)) {}

  double run(Solo& team, const GraphBestPath& job, const Sequence<Real>& sequence) {
    forward_.start(team, job.log_weights);
    GraphTrace trace(forward_.circuit, forward_.factoring.edge_logs, forward_.merges_repeats);
    return forward_.history.sweep(
        team, sequence.frames, forward_.blocks, [&](Range frames) { advance(team, frames); },
        [&](const Number* row) { return trace.start(row); },
        [&](Range frames) { trace.follow(sequence, forward_.history, frames); });
  }

 private:
  void advance(Solo& team, Range frames) const {
    const Tiling<double, Real>& tiling = forward_.tiling;
    for (int64_t t = frames.begin; t < frames.end; t += kSize) {
      tiling.load_slots(t / kSize);
      Number blanks[kSize];
      for (int frame = 0; frame < kSize; ++frame)
        blanks[frame] = {splat<V>(tiling.by_slot[kBlankSlot][frame])};
      for (int64_t block = 0; block < forward_.tokens.end; ++block) {
        V scores[kSize];
        tiling.block_scores(block, scores);
        for (int frame = 0; frame < kSize; ++frame)
          emissions_[block * kSize + frame] = {scores[frame]};
      }
      forward_.advance_tile(team, forward_.history.row(t, frames.begin),
                            tiling.frames_in(t / kSize), emissions_, blanks);
    }
  }

  ForwardSweep<Number, Real> forward_;
  Number* const emissions_;
};

}  // namespace

COCO_KERNEL(GraphBestPath) {
  const Table& table = job.task.table;
  solve_each(
      context, job.task, nanoseconds_per_cell(table, job.circuits),
      [&](Arena& arena, const auto& sequence) { return BestOfGraph(arena, job, sequence); },
      [&](Solo& team, const auto& sequence, auto&& best) {
        store_shifted_score(team, table, sequence, GraphBestPath::kForm,
                            best.run(team, job, sequence), true);
      });
}

}  // namespace coco::COCO_TARGET

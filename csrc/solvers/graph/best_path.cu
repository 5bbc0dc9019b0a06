// A graph's best path on CUDA, with the CPU's arithmetic, so that ties fall the same way.
#include "solvers/graph/sweep.cuh"
#include "solvers/graph/trace.h"

namespace coco::cuda {
namespace {

template <class Real>
struct BestOfGraph {
  using Number = Best<double>;
  static constexpr Build kBuild{Shared::nothing, Shared::hot};

  COCO_INLINE SweepSpace<Number> carve(Arena& hot, Arena& bulk) const {
    return {hot, bulk, job.task, job.circuits, true, false};
  }

  COCO_DEVICE void operator()(Team& team, const Sequence<Real>& sequence,
                              const SweepSpace<Number>& space) const {
    const int64_t b = index_of(job.task.table, sequence);
    const bool merges_repeats = job.circuits.merges_repeats;
    const BlockSweep<Number, Real> sweep(team, sequence, space, job.circuits, b);
    space.factoring.weigh(team, sweep.circuit, job.log_weights, b, merges_repeats, true);
    sweep.start();
    GraphTrace trace(sweep.circuit, space.factoring.edge_logs, merges_repeats);
    const double score = space.history.sweep(
        team, sequence.frames, sweep.circuit.end, [&](Range frames) { sweep.advance(frames); },
        [&](const Number* row) { return trace.start(row); },
        [&](Range frames) {
          if (team.leads()) trace.follow(sequence, space.history, frames);
        });
    store_shifted_score(team, job.task.table, sequence, GraphBestPath::kForm, score, true);
  }

  GraphBestPath job;
};

}  // namespace

COCO_KERNEL(GraphBestPath) { solve_each<BestOfGraph>(context, job, sweep_threads(job.circuits)); }

}  // namespace coco::cuda

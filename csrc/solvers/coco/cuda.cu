// The matching and CTC's sweeps each leave most of a GPU idle, so they share a launch. Both only
// read the table's scores, which the occupancy replaces in a later one.
#include "solvers/coco/params.h"
#include "solvers/ctc/all_paths.cuh"
#include "solvers/oaxe/matching.cuh"

namespace coco::cuda {

COCO_KERNEL(CocoAndReduce) {
  with_real(job.ctc.task.table.is_double, [&](auto real) {
    using Real = decltype(real);
    solve_ctc<Real, true>(context, job.ctc.task, job.reduce, [&](const SweepPlan<Real>& sweeps) {
      with_matching_plan<Real>(context, job.oaxe, sweeps.layout.blocks,
                               [&](const auto& matching) { start(context, matching, sweeps); });
    });
  });
}

}  // namespace coco::cuda

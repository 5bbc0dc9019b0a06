#include "objective/solve_each.h"
#include "solvers/axe/axe.h"

namespace coco::COCO_TARGET {
namespace {

template <class Real>
void replace_scores_with_costs(const Sequence<Real> sequence) {
  for (int t = 0; t < sequence.frames; ++t) {
    const Real shift = sequence.shift(t), log_sum = sequence.log_sum(t);
    Real* row = sequence.row(t);
    for (int slot = 0; slot < sequence.slots; ++slot)
      row[slot] = log_sum - shifted_score(row[slot], shift);
  }
}

}  // namespace

COCO_KERNEL(Axe) {
  solve_each(
      context, job.task, 1.0,
      [](Arena& arena, const auto& sequence) {
        return AxeSpace(arena, arena, sequence.frames, sequence.tokens);
      },
      [&](Solo& team, const auto& sequence, const AxeSpace& space) {
        replace_scores_with_costs(sequence);
        solve_axe(team, job, sequence, space);
      });
}

}  // namespace coco::COCO_TARGET

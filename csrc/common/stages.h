// The stages that each back end defines in files of their own. job.h says what they take.
#pragma once

#include "common/job.h"

namespace coco::COCO_TARGET {

void gather(const Context&, const Job&, const Frames& scores);
void scatter(const Context&, const Job&, const Frames& scores, const Array& upstream,
             const Array& gradient);
void solve_ctc(const Context&, const Job&, Range sequences);
void solve_best_path(const Context&, const Job&, Range sequences);
void solve_axe(const Context&, const Job&, Range sequences);
void solve_matching(const Context&, const Job&, Range sequences);
void assign(const Context&, const Assignment&);

inline void solve(const Context& context, const Job& job, Range sequences) {
  if (job.options.matching != Matching::none) solve_matching(context, job, sequences);
  if (job.options.lattice == Lattice::ctc) solve_ctc(context, job, sequences);
  if (job.options.lattice == Lattice::best_path) solve_best_path(context, job, sequences);
  if (job.options.lattice == Lattice::axe) solve_axe(context, job, sequences);
}

}  // namespace coco::COCO_TARGET

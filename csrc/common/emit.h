// Writes a solved sequence's path out as an alignment, or as decoded tokens.
#pragma once

#include "common/objective.h"

namespace coco::COCO_TARGET {

// The path holds each frame's best class: merge repeats, then drop blanks.
template <class Real>
COCO_INLINE void collapse_path(const Job& job, const Sequence<Real>& sequence,
                               int64_t* __restrict__ tokens) {
  const int32_t* path = sequence.row(kPathRow);
  int count = 0;
  for (int t = 0, previous = -1; t < sequence.frames; previous = path[t++]) {
    if (path[t] != previous && path[t] != job.options.blank) tokens[count++] = path[t];
  }
}

template <class Real, class Team>
COCO_INLINE void emit_alignment(Team& team, const Job& job, int64_t b, const Alignment& out) {
  const Sequence<Real> sequence(job, b);
  const bool greedy = job.options.lattice == Lattice::greedy;
  const double score = sequence.header(kPoisoned) ? kNotANumber : 0 - mixed_loss(job, sequence);
  const int64_t unmatched_label =
      job.options.lattice == Lattice::best_path ? job.options.blank : -1;
  const int aligned = score > -kInfinity && !greedy ? sequence.frames : 0;
  int64_t* labels = out.labels + b * job.frames;
  for (int64_t t = team.rank(); t < job.frames; t += team.size()) {
    const int position = t < aligned ? sequence.row(kPathRow)[t] : kIgnored;
    out.target_index[b * job.frames + t] = larger(position, -1);
    labels[t] = position >= 0            ? sequence.row(kClassRow)[sequence.slot_at(position)]
                : position == kUnmatched ? unmatched_label
                                         : -1;
  }
  team.sync();
  if (!team.leads()) return;
  static_cast<Real*>(out.score)[b] = score;
  if (greedy) collapse_path(job, sequence, labels);
}

}  // namespace coco::COCO_TARGET

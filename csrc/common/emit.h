// Writes a solved sequence's path out as an alignment, or as decoded tokens.
#pragma once

#include "common/objective.h"

namespace coco::COCO_TARGET {

// The path holds each frame's best class: merge repeats, then drop blanks.
template <class Real, class Team>
COCO_INLINE void emit_tokens(Team& team, const Job& job, int64_t b, const Alignment& out) {
  const Sequence<Real> sequence(job, b);
  const int32_t* path = sequence.row(kPathRow);
  int64_t* __restrict__ tokens = out.labels + b * job.frames;
  int count = 0;
  for (int t = 0, previous = -1; team.leads() && t < sequence.frames; previous = path[t++]) {
    if (path[t] != previous && path[t] != job.options.blank) tokens[count++] = path[t];
  }
  count = team.sum(count);
  for (int64_t at = count + team.rank(); at < job.frames; at += team.size()) tokens[at] = -1;
  if (team.leads()) out.target_index[b] = count;
}

template <class Real, class Team>
COCO_INLINE void emit_alignment(Team& team, const Job& job, int64_t b, const Alignment& out) {
  const Sequence<Real> sequence(job, b);
  const double score = sequence.header(kPoisoned) ? kNotANumber : 0 - mixed_loss(job, sequence);
  if (team.leads()) static_cast<Real*>(out.score)[b] = score;
  if (job.options.lattice == Lattice::greedy) return emit_tokens<Real>(team, job, b, out);
  const int64_t unmatched_label =
      job.options.lattice == Lattice::best_path ? job.options.blank : -1;
  // A score that overflowed has no path either.
  const int aligned = ::fabs(score) < kInfinity ? sequence.frames : 0;
  for (int64_t t = team.rank(); t < job.frames; t += team.size()) {
    const int position = t < aligned ? sequence.row(kPathRow)[t] : kIgnored;
    out.target_index[b * job.frames + t] = larger(position, -1);
    out.labels[b * job.frames + t] = position >= 0
                                         ? sequence.row(kClassRow)[sequence.slot_at(position)]
                                     : position == kUnmatched ? unmatched_label
                                                              : -1;
  }
}

}  // namespace coco::COCO_TARGET

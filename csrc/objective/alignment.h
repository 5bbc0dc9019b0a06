// Writes a solved sequence's path out as an alignment.
#pragma once

#include "objective/params.h"
#include "vocab/table.h"

namespace coco::COCO_TARGET {

template <class Real, class Team>
COCO_INLINE void write_alignment(Team& team, const WriteAlignment& job, int64_t b) {
  const Sequence<Real> sequence(job.table, b);
  const Real score =
      sequence.header().is_poisoned ? kNotANumber : 0 - sequence.header().loss[kPath];
  if (team.leads()) static_cast<Real*>(job.score)[b] = score;
  // A score that overflowed has no path either.
  const int aligned = ::fabs(score) < kInfinity ? sequence.frames : 0;
  const int64_t frames = job.table.frames;
  const auto label_of = [&](int slot) -> int64_t {
    return slot < sequence.class_slots ? sequence.class_of_slot()[slot] : job.wildcard;
  };
  for (int64_t t = team.rank(); t < frames; t += team.size()) {
    const int position = t < aligned ? sequence.frame(t).position : kUnmatched;
    job.target_index[b * frames + t] = position;
    job.labels[b * frames + t] = position >= 0 ? label_of(sequence.slot_at(position))
                                 : t < aligned ? job.unmatched_label
                                               : -1;
  }
}

}  // namespace coco::COCO_TARGET

// Greedy CTC decoding, once each frame's best class is known.
#pragma once

#include "core/fault.h"
#include "solvers/greedy/params.h"

namespace coco::COCO_TARGET {

template <class Team>
COCO_INLINE void collapse(Team& team, const Collapse& job, int64_t b) {
  const int frames = read_length(job.input_lengths, "input_lengths", b, job.frames, team.leads());
  int64_t* tokens = job.tokens + b * job.frames;
  uint64_t count = 0;
  // A round overwrites only frames that have been read, and its own last one with the same class.
  for (int first = 0; first < frames; first += team.size()) {
    const int t = first + team.rank();
    const int64_t label = t < frames ? tokens[t] : job.blank;
    const bool is_token =
        label != job.blank && (!job.merges_repeats || t == 0 || label != tokens[t - 1]);
    const uint64_t place = team.running_sum(is_token, count);
    if (is_token) tokens[place] = label;
    team.sync();
  }
  for (int64_t at = count + team.rank(); at < job.frames; at += team.size()) tokens[at] = -1;
  if (team.leads()) job.counts[b] = count;
}

}  // namespace coco::COCO_TARGET

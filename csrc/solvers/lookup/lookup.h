// gather_log_probs, which hands the table out and takes its weights from the caller.
#pragma once

#include "solvers/lookup/params.h"
#include "vocab/table.h"

namespace coco::COCO_TARGET {

template <class Real, class Team>
COCO_INLINE void visit_frame(Team& team, const Lookup& job, int64_t b, int64_t t) {
  const Sequence<Real> sequence(job.task.table, b);
  Real* out = static_cast<Real*>(job.log_probs) + (b * job.task.table.frames + t) * job.width;
  const int tokens = t < sequence.frames ? sequence.tokens : 0;
  for (int token = tokens + team.rank(); token < job.width; token += team.size()) out[token] = 0;
  if (tokens == 0) return;
  const int32_t* slot_of = sequence.slot_of_token();
  const Real* scores = sequence.row(t);
  const Real shift = sequence.shift(t);
  const Real log_sum = sequence.header().is_poisoned ? kNotANumber : sequence.log_sum(t);
  // Two loops, so that a CPU can vectorise the second.
  for (int token = team.rank(); token < tokens; token += team.size())
    out[token] = scores[larger(slot_of[token], 0)];
  for (int token = team.rank(); token < tokens; token += team.size()) {
    const Real log_prob = shifted_score(out[token], shift) - log_sum;
    out[token] = slot_of[token] == kNoSlot ? 0 : log_prob;
  }
}

// A weight is on -log p, so it is the gradient's negative. The state is not trusted here.
template <class Real, class Team>
COCO_INLINE void visit_frame(Team& team, const LookupWeights& job, int64_t b, int64_t t) {
  const auto sequence = Sequence<Real>::untrusted(job.table, b);
  if (t >= sequence.frames) return;
  const Array& upstream = job.upstream;
  const Real* given =
      static_cast<const Real*>(upstream.data) + b * upstream.stride[0] + t * upstream.stride[1];
  const int32_t *starts = sequence.first_occurrence(), *occurrences = sequence.occurrences();
  const uint32_t tokens = sequence.tokens, last = job.width - 1;
  const int64_t stride = upstream.stride[2];
  const auto given_at = [=](uint32_t at) {
    return given[smaller<uint32_t>(occurrences[at], last) * stride];
  };
  Real* weights = sequence.row(t);
  double total = 0;
  for (int slot = team.rank(); slot < sequence.slots && tokens > 0; slot += team.size()) {
    const uint32_t first = smaller<uint32_t>(starts[slot], tokens - 1), end = starts[slot + 1];
    Real weight = -given_at(first);
    for (uint32_t at = first + 1; __builtin_expect(at < end, false) && at < tokens; ++at)
      weight -= given_at(at);
    total += weights[slot] = weight;
  }
  total = team.sum(total);
  if (team.leads()) sequence.frame(t).total_weight = total;
}

}  // namespace coco::COCO_TARGET

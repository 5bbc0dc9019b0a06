// From the solvers' values to the loss.
#pragma once

#include "objective/params.h"
#include "vocab/table.h"

namespace coco::COCO_TARGET {

template <class Real>
COCO_INLINE double tokens_counted(const Prepare& job, int64_t b) {
  return job.token_counts.data ? load_integer(job.token_counts, b)
                               : Sequence<Real>(job.table, b).tokens_with_a_slot();
}

// `batch_tokens` is 1 but for the mean over tokens.
template <class Real>
COCO_INLINE void store_shares(const Prepare& job, int64_t b, double batch_tokens) {
  const Sequence<Real> sequence(job.table, b);
  const double divisor = job.reduction == Reduction::mean
                             ? larger(tokens_counted<Real>(job, b), 1.0) * double(job.whole_batch)
                             : larger(batch_tokens, 1.0);
  const double scale = 1 / divisor;
  for (int form = 0; form < kForms; ++form)
    sequence.header().share[form] = job.weight[form] * scale;
}

// Turns each thread's `parts` into the whole batch's sums. False if those are not known yet.
template <class Team, class... Parts>
COCO_INLINE bool sum_over_batch(Team& team, const BatchSums& sums, Parts&... parts) {
  static_assert(sizeof...(parts) <= BatchSums::kMost);
  ((parts = team.sum(parts)), ...);
  if (!sums.values) return true;
  double* value = sums.values;
  if (sums.are_known) {
    ((parts = *value++), ...);
  } else if (team.leads()) {
    ((*value++ = parts), ...);
  }
  return sums.are_known;
}

// The mean over tokens needs every sequence to have been started.
template <class Real, class Team>
COCO_INLINE void share_by_token_count(Team& team, const Prepare& job) {
  double tokens = 0;
  for (int64_t b = team.rank(); b < job.table.batch; b += team.size())
    tokens += tokens_counted<Real>(job, b);
  if (!sum_over_batch(team, job.batch_sums, tokens)) return;
  for (int64_t b = team.rank(); b < job.table.batch; b += team.size())
    store_shares<Real>(job, b, tokens);
}

template <class Team, class Real, class Value>
COCO_INLINE double sum_over_frames(Team& team, const Sequence<Real>& sequence, Value value_at) {
  double sum = 0;
  for (int t = team.rank(); t < sequence.frames; t += team.size()) sum += value_at(t);
  return team.sum(sum);
}

// Records a solver's loss, +inf if there is no alignment. Only the leader's `loss` counts.
// Paths that are `weighted` by a solver's own input may sum to over 1, even from logits.
template <class Team, class Real>
COCO_INLINE void store_term(Team& team, const Table& table, const Sequence<Real>& sequence,
                            Form form, double loss, bool weighted = false) {
  // Rounding can leave a sure path just below 0. With a wildcard, paths may really sum to over 1.
  if (table.from_logits && !sequence.header().has_wildcard && !weighted && loss <= 0) loss = 0;
  if (const double smoothing = table.label_smoothing; smoothing > 0) {
    const double uniform = sum_over_frames(team, sequence, [&](int t) {
      const Frame<Real>& frame = sequence.frame(t);
      return frame.smooth_share > 0
                 ? double(frame.mean_deficit) + frame.log_sum + (table.from_logits ? 0 : -frame.top)
                 : 0;
    });
    if (loss != kInfinity) loss = (1 - smoothing) * loss + smoothing * uniform;
  }
  if (team.leads()) sequence.header().loss[form] = loss;
}

// For a solver whose paths visit every frame once. It can run on shifted scores, since the rest of
// the log-softmax is the same for every path.
template <class Team, class Real>
COCO_INLINE void store_shifted_score(Team& team, const Table& table, const Sequence<Real>& sequence,
                                     Form form, double score, bool weighted = false) {
  const double log_sums =
      sum_over_frames(team, sequence, [&](int t) { return sequence.log_sum(t); });
  store_term(team, table, sequence, form, log_sums - score, weighted);
}

template <class Real, class Team>
COCO_INLINE void reduce_losses(Team& team, const Reduce& job) {
  Real* loss = static_cast<Real*>(job.loss);
  double sum = 0;
  for (int64_t b = team.rank(); b < job.table.batch; b += team.size()) {
    const Header<Real>& header = Sequence<Real>::header_of(job.table, b);
    const auto term = [&](Form form) {
      return header.loss[form] == Real(kInfinity) ? kInfinity
                                                  : double(header.share[form]) * header.loss[form];
    };
    const auto reported = [&](double value) {
      if (header.is_poisoned) return kNotANumber;
      return value == kInfinity && job.zero_infinity ? 0 : value;
    };
    if (job.terms_are_apart) {
      loss[b] = reported(term(kDense));
      loss[job.table.batch + b] = reported(term(kPath));
      continue;
    }
    const bool is_feasible = term(kDense) != kInfinity && term(kPath) != kInfinity;
    const double mixed = reported(is_feasible ? term(kDense) + term(kPath) : kInfinity);
    if (job.reduction == Reduction::none) loss[b] = mixed;
    sum += mixed;
  }
  sum = team.sum(sum);
  if (team.leads() && job.reduction != Reduction::none) *loss = sum;
}

}  // namespace coco::COCO_TARGET

// From a solver's value to the loss, and from the loss's gradient back to each term's weight.
#pragma once

#include "common/sequence.h"

namespace coco::COCO_TARGET {

template <class Team, class Real>
COCO_INLINE double sum_over_frames(Team& team, const Sequence<Real>& sequence, TableRow row) {
  double sum = 0;
  for (int t = team.rank(); t < sequence.frames; t += team.size()) sum += sequence.row(row)[t];
  return team.sum(sum);
}

// Records a solver's loss, +inf if there is no alignment. Only the leader's `loss` counts.
template <class Team, class Real>
COCO_INLINE void store_term(Team& team, const Job& job, const Sequence<Real>& sequence, Total term,
                            double loss) {
  if (job.options.from_logits && loss <= 0) loss = 0;  // rounding can leave a sure path just below
  if (const double smoothing = job.options.label_smoothing; smoothing > 0) {
    const double uniform = sum_over_frames(team, sequence, kSmoothCostRow);
    if (loss != kInfinity) loss = (1 - smoothing) * loss + smoothing * uniform;
  }
  if (team.leads()) sequence.total(term) = loss;
}

// Lattices run on shifted scores: every path visits every frame once, so the rest of the
// log-softmax is a constant.
template <class Team, class Real>
COCO_INLINE void store_lattice_score(Team& team, const Job& job, const Sequence<Real>& sequence,
                                     double shifted_score) {
  store_term(team, job, sequence, kLatticeLoss,
             sum_over_frames(team, sequence, kLogSumRow) - shifted_score);
}

// A term that was not computed holds 0.
template <class Real>
COCO_INLINE double mixed_loss(const Job& job, const Sequence<Real>& sequence) {
  const double weight = job.options.lattice_weight;
  const double lattice = sequence.total(kLatticeLoss), matching = sequence.total(kMatchingLoss);
  if (lattice == kInfinity || matching == kInfinity) return kInfinity;
  return weight * lattice + (1 - weight) * matching;
}

// `loss` is a scalar, (B) or (2, B), as the reduction says.
template <class Real, class Team>
COCO_INLINE void reduce_losses(Team& team, const Job& job, Real* loss) {
  const Reduction reduction = job.options.reduction;
  double sum = 0;
  for (int64_t b = team.rank(); b < job.batch; b += team.size()) {
    const Sequence<Real> sequence(job, b);
    const auto reported = [&](double value) {
      if (sequence.header(kPoisoned)) return kNotANumber;
      return value == kInfinity && job.options.zero_infinity ? 0 : value;
    };
    if (reduction == Reduction::terms) {
      loss[b] = reported(sequence.total(kLatticeLoss));
      loss[job.batch + b] = reported(sequence.total(kMatchingLoss));
    } else if (reduction == Reduction::none) {
      loss[b] = reported(mixed_loss(job, sequence));
    } else {
      sum += reported(mixed_loss(job, sequence)) * sequence.total(kReductionScale);
    }
  }
  sum = team.sum(sum);
  if (team.leads() && reduction != Reduction::terms && reduction != Reduction::none) *loss = sum;
}

template <class Real>
struct TermWeights {
  Real lattice, matching, smoothing;
};

template <class Real>
COCO_INLINE TermWeights<Real> term_weights(const Job& job, const Sequence<Real>& sequence,
                                           const Array& upstream, int64_t b) {
  const Real* given = static_cast<const Real*>(upstream.data) + b * upstream.stride[1];
  const bool has_lattice = sequence.total(kLatticeLoss) != Real(kInfinity);
  const bool has_matching = sequence.total(kMatchingLoss) != Real(kInfinity);
  Real lattice = 0, matching = 0;
  if (job.options.reduction == Reduction::terms) {
    if (has_lattice) lattice = given[0];
    if (has_matching) matching = given[upstream.stride[0]];
  } else if (has_lattice && has_matching) {
    const Real scaled = given[0] * sequence.total(kReductionScale);
    lattice = scaled * Real(job.options.lattice_weight);
    matching = scaled * Real(1 - job.options.lattice_weight);
  }
  const Real smoothing = job.options.label_smoothing, kept = 1 - job.options.label_smoothing;
  return {kept * lattice, kept * matching, smoothing > 0 ? smoothing * (lattice + matching) : 0};
}

}  // namespace coco::COCO_TARGET

// What it costs DETR (Carion et al. 2020) to match a true box with each query, as a weighted sum of
//
//   -p(the box's class),   the L1 distance of the boxes,   -(generalised IoU)
//
// where the generalised IoU is overlap / union - (hull - union) / hull, all three being areas.
#pragma once

#include "core/wide.h"
#include "solvers/boxes/params.h"

namespace coco::COCO_TARGET {

// Two boxes along one axis.
template <class Real>
struct Intervals {
  COCO_INLINE Intervals(const Real* a, const Real* b) {
    const Real centre_gap = ::fabs(a[0] - b[0]), size_gap = ::fabs(a[2] - b[2]);
    // The hull is this much longer than the mean size, and the overlap this much shorter.
    const Real spread = larger(centre_gap, size_gap / 2), mean_size = (a[2] + b[2]) / 2;
    distance = centre_gap + size_gap;
    hull = mean_size + spread;
    overlap = larger(mean_size - spread, Real(0));
  }

  Real distance, hull, overlap;
};

template <class Real, class Team>
COCO_INLINE void write_box_costs(Team& team, const BoxCosts& job, int64_t row) {
  const int64_t image = row / job.most_boxes, place = row % job.most_boxes;
  const int64_t box = clamp<int64_t>(job.starts[image], 0, job.boxes) + place;
  Real* __restrict__ cost = static_cast<Real*>(job.cost) + row * job.queries;
  const auto fill = [&](Real value) {
    for (int64_t query = team.rank(); query < job.queries; query += team.size())
      cost[query] = value;
  };
  if (box >= smaller(job.starts[image + 1], job.boxes)) return fill(0);
  const int64_t label = job.labels[box];
  const Real* wanted = static_cast<const Real*>(job.wanted) + 4 * box;
  // The matching then refuses the image, and a GPU needs no assertion.
  if (label < 0 || label >= job.classes || wanted[2] < 0 || wanted[3] < 0) return fill(kNotANumber);

  const int64_t first = image * job.queries;
  const Real* probability =
      static_cast<const Real*>(job.probabilities) + first * job.classes + label;
  const Real* guesses = static_cast<const Real*>(job.guessed) + 4 * first;
  const Real by_class = job.class_weight, by_distance = job.distance_weight,
             by_overlap = job.overlap_weight;
  constexpr Real kDearest = -Format<Real>::kLowest;
  for (int64_t query = team.rank(); query < job.queries; query += team.size()) {
    const Real* guessed = guesses + 4 * query;
    const Intervals<Real> x(wanted, guessed), y(wanted + 1, guessed + 1);
    const Real overlap = x.overlap * y.overlap, hull = x.hull * y.hull;
    const Real either = wanted[2] * wanted[3] + guessed[2] * guessed[3] - overlap;
    const Real sum = by_distance * (x.distance + y.distance) -
                     by_class * probability[query * job.classes] -
                     by_overlap * (overlap / either - (hull - either) / hull);
    // A query that has diverged is matched last, and does not end the training.
    cost[query] = ::fabs(sum) < kDearest ? sum : kDearest;
  }
}

}  // namespace coco::COCO_TARGET

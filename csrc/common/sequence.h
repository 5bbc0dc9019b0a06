// One sequence's part of a job's index and table. job.h lists their rows.
#pragma once

#include "common/portable.h"

namespace coco::COCO_TARGET {

enum Header { kFrameCount, kTokenCount, kSlotCount, kPoisoned };  // poisoned: it uses NaN or +inf
enum Total { kLatticeLoss, kMatchingLoss, kReductionScale };

// With a lattice, the blank is slot 0.
constexpr int kBlankSlot = 0;

// Log-probabilities below this count as -inf, so masks such as -1e9 cost no precision.
constexpr double kImpossibleBelow = -1e6;

template <class V>
COCO_INLINE V shifted_score(V score, V shift) {
  const V shifted = score - shift;
  return shifted < splat<V>(kImpossibleBelow) ? splat<V>(-kInfinity) : shifted;
}

template <class Real>
struct Sequence {
  COCO_INLINE Sequence(const Job& job, int64_t b)
      : index_(job.index + b * kIndexRows * job.index_width),
        table_(static_cast<Real*>(job.table) + b * job.table_rows * job.table_width),
        index_width_(job.index_width),
        table_width_(job.table_width),
        occupancy_row_(kTableRows + job.slots) {
    // The backward op is handed the index by its caller, so the counts are not trusted.
    frames = clamp<int>(header(kFrameCount), 0, job.frames);
    tokens = clamp<int>(header(kTokenCount), 0, job.tokens);
    slots = clamp<int>(header(kSlotCount), 0, job.slots);
  }

  COCO_INLINE int32_t* row(IndexRow row) const { return index_ + row * index_width_; }
  COCO_INLINE Real* row(TableRow row) const { return table_ + row * table_width_; }
  COCO_INLINE int32_t& header(Header field) const { return index_[field]; }
  COCO_INLINE Real& total(Total field) const { return row(kTotalsRow)[field]; }
  COCO_INLINE Real* scores(int slot) const { return table_ + (kTableRows + slot) * table_width_; }
  COCO_INLINE Real* occupancy(int slot) const {
    return table_ + (occupancy_row_ + slot) * table_width_;
  }

  // Positions past the target, which pad a vector or a warp, read as the blank.
  COCO_INLINE int slot_at(int position) const {
    return position >= 0 && position < tokens ? row(kSlotRow)[position] : kBlankSlot;
  }

  int frames, tokens, slots;

 private:
  int32_t* index_;
  Real* table_;
  int64_t index_width_, table_width_, occupancy_row_;
};

// Row stride of a cost matrix: whole vectors, and never a multiple of the cache's set stride.
COCO_INLINE int64_t cost_stride(int64_t columns) {
  return (divide_up(columns, kFrameTile) | 1) * kFrameTile;
}

// cost[slot][frame] = -log p, and +inf on ignored frames and on the padding.
template <class Team, class Real>
COCO_INLINE void fill_costs(Team& team, const Sequence<Real>& sequence, Real* __restrict__ cost) {
  const Real* shift = sequence.row(kShiftRow);
  const Real* log_sum = sequence.row(kLogSumRow);
  const int32_t* path = sequence.row(kPathRow);
  const int padded = round_up(sequence.frames, kFrameTile);
  for (int slot = 0; slot < sequence.slots; ++slot) {
    const Real* scores = sequence.scores(slot);
    Real* row = cost + slot * cost_stride(sequence.frames);
    for (int t = team.rank(); t < padded; t += team.size()) {
      const Real live = log_sum[t] - shifted_score(scores[t], shift[t]);
      row[t] = path[t] == kIgnored ? Real(kInfinity) : live;
    }
  }
  team.sync();
}

}  // namespace coco::COCO_TARGET

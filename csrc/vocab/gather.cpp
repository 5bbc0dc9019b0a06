// The forward vocabulary pass on the CPU. gather.h has its maths.
#include "vocab/gather.h"

#include "core/solo.h"
#include "vocab/rows.h"

namespace coco::COCO_TARGET {
namespace {

// Each lane's sums over a block, whose scores are no more than `top`.
template <bool kLogits, bool kSmooth, bool kMayBeTop = true, class Storage, class Real>
COCO_INLINE auto sum_block(const Storage* block, int64_t size, Real top, const Storage* upcoming) {
  using V = Vector<Real>;
  FrameSums<V> sums;
  read_block(block, size, upcoming, [&](int64_t, V scores) {
    sums.template add<kLogits, kSmooth, kMayBeTop>(scores, splat<V>(top));
  });
  return sums;
}

// Raises `top` to the row's largest score on the way.
template <bool kLogits, bool kSmooth, class Storage, class Real>
COCO_INLINE FrameSums<double> sum_row(const Storage* row, int64_t width, const Storage* next_row,
                                      Real& top) {
  using V = Vector<Real>;
  FrameSums<double> frame;
  for (int64_t begin = 0, size; begin < width; begin += size) {
    size = block_size(width - begin);
    const Storage* block = row + begin;
    const Real block_top = top_of_block(block, size);
    if (begin > 0) frame.raise_top(top, block_top);
    top = larger(block_top, top);
    const Storage* upcoming = begin + size < width ? block + size : next_row;
    const FrameSums<V> sums = kLogits && block_top < top
                                  ? sum_block<kLogits, kSmooth, false>(block, size, top, upcoming)
                                  : sum_block<kLogits, kSmooth>(block, size, top, upcoming);
    if constexpr (kLogits) {
      frame.peaks += lane_sum(sums.peaks);
      frame.others += lane_sum(sums.others);
    }
    if constexpr (kSmooth) {
      frame.deficit += lane_sum(sums.deficit);
      frame.unmasked += lane_sum(sums.unmasked);
      frame.lowest = smaller<double>(lane_min(sums.lowest)[0], frame.lowest);
    }
  }
  return frame;
}

// As many frames of a run as a vector has lanes. On a small vocabulary, finishing each frame by
// itself would take longer than reading it.
template <class Storage, bool kLogits, bool kSmooth>
class FrameGroup {
  using Real = RealOf<Storage>;
  using V = Vector<Real>;
  static constexpr int kSize = kLanes<Real>;

 public:
  COCO_INLINE FrameGroup(const Table& table, const Run& run, const Rows<Storage>& rows, int first)
      : table_(table),
        run_(run),
        rows_(rows),
        first_(first),
        count_(smaller(kSize, run.count - first)) {}

  COCO_INLINE void gather() const {
    const FrameTotals<V> totals = rows_.width < kShortRow ? sum_together() : sum_in_turn();
    Solo team;
    for (int lane = 0; lane < count_; ++lane) {
      const Sequence<Real> owner = sequence(lane);
      const int64_t t = run_.t[first_ + lane];
      totals.template store<kSmooth>(owner, t, [=](const V& values) { return values[lane]; });
      if (!table_.is_shard) add_wildcard<kLogits>(team, owner, t);
    }
  }

 private:
  COCO_INLINE Sequence<Real> sequence(int lane) const { return {table_, run_.b[first_ + lane]}; }
  COCO_INLINE const Storage* row(int lane) const {
    return rows_[smaller(first_ + lane, run_.count - 1)];
  }
  COCO_INLINE Real first_top(int lane) const {
    lane = smaller(lane, count_ - 1);
    return starting_top<kLogits>(table_, sequence(lane), run_.t[first_ + lane]);
  }
  COCO_INLINE void pick(int lane) const {
    pick_scores<true>(sequence(lane), run_.t[first_ + lane], row(lane), 1, 0, 1);
  }

  COCO_INLINE FrameTotals<V> sum_in_turn() const {
    V tops{};
    FrameSums<V> all;
    for (int lane = 0; lane < count_; ++lane) {
      Real top = first_top(lane);
      FrameSums<double> sums;
      do {
        sums = sum_row<kLogits, kSmooth>(row(lane), rows_.width, row(lane + 1), top);
      } while (kSmooth && is_masked<Real>(sums.lowest, top));
      pick(lane);
      const auto put = [&](V& values, Real value) {
        values = lane_numbers<Real>() == lane ? splat<V>(value) : values;
      };
      put(tops, top);
      put(all.peaks, sums.peaks);
      put(all.others, sums.others);
      put(all.deficit, sums.deficit);
      put(all.unmasked, sums.unmasked);
    }
    return {tops, all};
  }

  COCO_INLINE FrameTotals<V> sum_together() const {
    const auto maximum = [](V a, V b) { return larger(a, b); };
    V peaks[kSize], others[kSize], deficit[kSize], unmasked[kSize];
    for (int lane = 0; lane < kSize; ++lane)
      peaks[lane] = fold_lanes(row(lane), rows_.width, first_top(lane), maximum);
    const V tops = across_each(peaks, maximum);
    for (int lane = 0; lane < kSize; ++lane) {
      FrameSums<V> sums;
      if (lane < count_) {
        sums = sum_block<kLogits, kSmooth>(row(lane), rows_.width, tops[lane], row(lane));
        pick(lane);
      }
      peaks[lane] = sums.peaks;
      others[lane] = sums.others;
      if constexpr (kSmooth) deficit[lane] = sums.deficit, unmasked[lane] = sums.unmasked;
    }
    FrameSums<V> all{sum_of_each(peaks), sum_of_each(others)};
    if constexpr (kSmooth) all.deficit = sum_of_each(deficit), all.unmasked = sum_of_each(unmasked);
    return {tops, all};
  }

  const Table& table_;
  const Run& run_;
  const Rows<Storage>& rows_;
  const int first_, count_;
};

template <class Storage, bool kLogits, bool kSmooth>
void gather(const Context& context, const Table& table, const Frames& scores) {
  using Real = RealOf<Storage>;
  Arena measure;
  if constexpr (kLogits || kSmooth) Rows<Storage>(measure, scores, scores.values);
  const auto is_live = [&](int64_t b, int64_t t) {
    const Sequence<Real> sequence(table, b);
    return t < sequence.frames && sequence.frame(t).is_live;
  };
  for_each_run(context, scores, scores.values, {0, 0, measure.used()}, is_live,
               [&](const Run& run, [[maybe_unused]] Arena& arena) {
                 if constexpr (kLogits || kSmooth) {
                   Rows<Storage> rows(arena, scores, scores.values);
                   rows.locate(scores, run);
                   rows.read();
                   for (int first = 0; first < run.count; first += kLanes<Real>)
                     FrameGroup<Storage, kLogits, kSmooth>(table, run, rows, first).gather();
                 } else {
                   Solo team;
                   for (int at = 0; at < run.count; ++at) {
                     const Sequence<Real> sequence(table, run.b[at]);
                     pick_scores<false>(
                         sequence, run.t[at],
                         frame_start<Storage>(scores, scores.values, run.b[at], run.t[at]),
                         scores.values.stride[2], 0, 1);
                     if (!table.is_shard) add_wildcard<false>(team, sequence, run.t[at]);
                   }
                 }
               });
}

}  // namespace

COCO_KERNEL(Gather) {
  with_variant(job.table, job.scores, [&](auto storage, auto logits, auto smooths) {
    gather<decltype(storage), logits, smooths>(context, job.table, job.scores);
  });
}

}  // namespace coco::COCO_TARGET

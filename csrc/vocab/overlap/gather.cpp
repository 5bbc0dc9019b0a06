// The forward pass with overlaps on the CPU. gather.h has its maths.
#include "vocab/overlap/gather.h"

#include "vocab/overlap/stretches.h"

namespace coco::COCO_TARGET {
namespace {

template <class Storage>
class StretchReader {
  using Real = RealOf<Storage>;
  using V = Vector<Real>;

 public:
  StretchReader(Arena& arena, const OverlapGather& job)
      : job_(job),
        rows_(arena, job.scores, job.scores.values),
        previous_(arena.take<Real>(rows_.width())),
        block_tops_(arena.take<Real>(divide_up(rows_.width(), kBlock))) {}

  void read(int64_t b, Range stretch) {
    const int64_t end = smaller<int64_t>(stretch.end, Sequence<Real>(job_.table, b).frames);
    if (stretch.begin >= end) return;
    Solo team;
    for (int64_t t = larger<int64_t>(stretch.begin - 1, 0); t < end; ++t) {
      const Storage* row = rows_.read(b, t, end);
      const OverlapSums<double> sums = sum_row(row, rows_.after(t));
      if (t >= stretch.begin) finish_frame(team, job_, b, t, row, 1, top_, sums);
    }
  }

 private:
  // The row then becomes the previous one.
  COCO_INLINE OverlapSums<double> sum_row(const Storage* row, const Storage* next_row) {
    const int64_t width = rows_.width();
    Real top = initial_top<Real>(true);
    OverlapSums<double> frame;
    for (int64_t begin = 0, size; begin < width; begin += size) {
      size = block_size(width - begin);
      const Storage* block = row + begin;
      const Real block_top = top_of_block(block, size);
      if (begin > 0) frame.raise_top(top, block_top);
      top = larger(block_top, top);
      const Storage* upcoming = begin + size < width ? block + size : next_row;
      OverlapSums<double> sums =
          block_top < top ? sum_block<false>(block, size, top, previous_ + begin, upcoming)
                          : sum_block<true>(block, size, top, previous_ + begin, upcoming);
      sums.raise_previous_top(block_tops_[begin / kBlock], top_);
      block_tops_[begin / kBlock] = top;
      frame += sums;
    }
    top_ = top;
    return frame;
  }

  template <bool kMayBeTop>
  static COCO_INLINE OverlapSums<double> sum_block(const Storage* block, int64_t size, Real top,
                                                   Real* previous, const Storage* upcoming) {
    OverlapSums<V> sums;
    read_block(block, size, upcoming, [&](int64_t at, V scores) {
      store(previous + at,
            sums.template add<kMayBeTop>(scores, splat<V>(top), load(previous + at)));
    });
    return sums.across([](V lanes) -> double { return lane_sum(lanes); });
  }

  const OverlapGather& job_;
  RowsInOrder<Storage> rows_;
  // The last row's exp(score - top), each block against the top that had been seen by its end.
  Real *const previous_, *const block_tops_;
  Real top_ = initial_top<Real>(true);
};

}  // namespace

COCO_KERNEL(OverlapGather) {
  with_storage(job.scores.values.dtype, [&](auto storage) {
    using Reader = StretchReader<decltype(storage)>;
    Arena measure;
    Reader(measure, job);
    for_each_stretch(context, job.scores, 1, measure.used(),
                     [&](int64_t b, Range frames, int64_t, Arena& arena) {
                       Reader(arena, job).read(b, frames);
                     });
  });
}

}  // namespace coco::COCO_TARGET

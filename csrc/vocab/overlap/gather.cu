// The forward pass with overlaps on CUDA. gather.h has its maths. One launch sums each tile against
// its own top score, and a second joins a frame's tiles.
#include "vocab/overlap/gather.h"
#include "vocab/overlap/tiles.cuh"

namespace coco::cuda {
namespace {

template <class Real>
struct alignas(2 * sizeof(Real)) TileSums {
  Real top, previous_top, peaks, others, product_peaks, product_others;
};

// Room for the tiles of each frame that `scores` holds.
template <class Storage>
class TileTable {
  using Sums = TileSums<RealOf<Storage>>;

 public:
  TileTable(const Context& context, const Frames& scores)
      : tiles(divide_up(scores.classes, kTileClasses<Storage>)),
        sums_(static_cast<Sums*>(
            context.allocate(context.owner, rows_held(scores) * tiles * sizeof(Sums)))) {}

  COCO_DEVICE Sums* of_frame(const Frames& scores, int64_t b, int64_t t) const {
    const int64_t first_row = scores.starts ? scores.starts[b] - scores.rows.begin
                                            : (b - scores.sequences.begin) * scores.length;
    return sums_ + (first_row + t) * tiles;
  }

  int tiles;

 private:
  Sums* sums_;
};

template <class Real>
COCO_DEVICE Real warp_top(Real mine) {
  return warp_reduce(fmax(mine, initial_top<Real>(true)),
                     [](Real a, Real b) { return fmax(a, b); });
}

template <class Real>
COCO_DEVICE OverlapSums<Real> warp_sums(const OverlapSums<Real>& mine) {
  return mine.across(
      [](Real value) { return warp_reduce(value, [](Real a, Real b) { return a + b; }); });
}

template <class Storage, bool kPacked>
struct SumTile {
  using Real = RealOf<Storage>;

  COCO_DEVICE void operator()(Team& team, int64_t b, Range stretch, int64_t index) const {
    const int end = smaller<int64_t>(stretch.end, Sequence<Real>::header_of(job.table, b).frames);
    if (stretch.begin >= end) return;
    const Array& values = job.scores.values;
    const Tile<Storage, kPacked> tile(team, index, job.scores.classes);
    int t = larger<int>(stretch.begin - 1, 0);
    const Storage* row = frame_start<Storage>(job.scores, values, b, t);
    TileSums<Real>* out = table.of_frame(job.scores, b, stretch.begin) + index;
    auto upcoming = tile.load(row, values.stride[2]);
    Real previous[kTileValues<Storage>] = {}, previous_top = 0;
    // Hot loop: summing a tile with its overlaps, a frame.
#pragma unroll 1
    for (; t < end; ++t) {
      const auto scores = upcoming;
      if (t + 1 < end) upcoming = tile.load(row += values.stride[1], values.stride[2]);
      const Real top = warp_top(scores.top());
      OverlapSums<Real> sums;
#pragma unroll
      for (int at = 0; at < kTileValues<Storage>; ++at)
        previous[at] = sums.template add<true, Storage>(scores[at], top, previous[at]);
      sums = warp_sums(sums);
      if (t >= stretch.begin) {
        if (team.leads()) {
          *out = {top,
                  previous_top,
                  sums.own.peaks,
                  sums.own.others,
                  sums.product.peaks,
                  sums.product.others};
        }
        out += table.tiles;
      }
      previous_top = top;
    }
  }

  OverlapGather job;
  TileTable<Storage> table;
};

template <class Storage>
struct JoinTiles : NoSpace {
  using Real = RealOf<Storage>;

  COCO_DEVICE void operator()(Team& team, int64_t b, int64_t t, NoSpace) const {
    if (t >= Sequence<Real>::header_of(job.table, b).frames) return;
    const TileSums<Real>* tiles = table.of_frame(job.scores, b, t);
    Real top = -kInfinity, previous_top = -kInfinity;
    for (int at = team.lane(); at < table.tiles; at += kWarp) {
      top = fmax(tiles[at].top, top);
      previous_top = fmax(tiles[at].previous_top, previous_top);
    }
    top = warp_top(top);
    previous_top = warp_top(previous_top);
    OverlapSums<Real> mine;
    for (int at = team.lane(); at < table.tiles; at += kWarp) {
      const TileSums<Real> tile = tiles[at];
      OverlapSums<Real> sums{{tile.peaks, tile.others}, {tile.product_peaks, tile.product_others}};
      sums.raise_top(tile.top, top);
      sums.raise_previous_top(tile.previous_top, previous_top);
      mine += sums;
    }
    const Array& values = job.scores.values;
    finish_frame(team, job, b, t, frame_start<Storage>(job.scores, values, b, t), values.stride[2],
                 top, warp_sums(mine));
  }

  OverlapGather job;
  TileTable<Storage> table;
};

}  // namespace

COCO_KERNEL(OverlapGather) {
  const Frames& scores = job.scores;
  if (rows_held(scores) == 0) return;
  with_storage(scores.values.dtype, [&](auto storage) {
    using Storage = decltype(storage);
    const TileTable<Storage> table(context, scores);
    is_in_packets<Storage>(scores.values, scores.classes)
        ? launch_tiles<Storage>(context, SumTile<Storage, true>{job, table})
        : launch_tiles<Storage>(context, SumTile<Storage, false>{job, table});
    launch(context, (scores.sequences.end - scores.sequences.begin) * scores.length, kWarp,
           EachFrame<Storage, JoinTiles<Storage>>{{{}, job, table}});
  });
}

}  // namespace coco::cuda

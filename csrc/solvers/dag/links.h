// One sequence's links on the CPU, as the tiles on and above the diagonal.
#pragma once

#include "core/threads.h"
#include "objective/own_input.h"
#include "solvers/dag/tiles.h"

namespace coco::COCO_TARGET::dag {

template <template <class> class Number, class Real>
class LinkTiles {
  using V = Vector<Real>;
  using Numbers = Kind<Number<V>>;
  using Scale = TileScale<Real>;
  static constexpr int kStep = kLanes<Real>, kCells = kSide * kSide;

 public:
  // A narrow tile has its plain links as the first part, and no second.
  struct Tile {
    template <bool kMirrored>
    COCO_INLINE Real value(int from, int to, int part = 0) const {
      return parts[part][kMirrored ? kCells - 1 - (to * kSide + from) : from * kSide + to];
    }

    template <bool kMirrored>
    COCO_INLINE Number<V> link(int from, int to) const {
      return Numbers::of_parts(
          [&](int part) { return splat<V>(value<kMirrored>(from, to, part)); });
    }

    Scale& scale;
    Real* parts[2];
  };

  COCO_INLINE LinkTiles(Arena& arena, int frames)
      : frames_(frames),
        tiles_(tiles_of(frames)),
        count_(tiles_ * (tiles_ + 1) / 2),
        scales_(arena.take<Scale>(count_)),
        cells_(arena.take<Real>(Numbers::kParts * count_ * kCells)) {}

  COCO_INLINE Tile tile(int64_t row, int64_t column) const {
    const int64_t at = row * tiles_ - row * (row + 1) / 2 + column;
    Real* first = cells_ + at * kCells;
    return {scales_[at], {first, first + (Numbers::kParts - 1) * count_ * kCells}};
  }

  // False if a link is NaN or +inf.
  bool read(Solo& team, const OwnInput& links, int64_t b) const {
    bool is_usable = true;
    with_storage(links.values.dtype, [&](auto storage) {
      for (int row = 0; row < tiles_ && is_usable; ++row) {
        is_usable = copy_rows<decltype(storage)>(links, b, row);
        for (int column = row; column < tiles_; ++column) convert(tile(row, column), column);
        team.progress(int64_t{kSide} * frames_);
      }
    });
    return is_usable;
  }

 private:
  // What is not to be read becomes -inf.
  template <class Storage>
  bool copy_rows(const OwnInput& links, int64_t b, int tile_row) const {
    const int64_t* stride = links.values.stride;
    const Integers<Real> lanes = lane_numbers<Real>();
    const int frames = frames_, end = tiles_ * kSide;
    const int64_t in_vectors = stride[2] == 1 ? links.width - kStep : -1;
    Real* const cells = tile(tile_row, tile_row).parts[0];
    Integers<Real> is_bad{};
    for (int row = 0, from = tile_row * kSide; row < kSide; ++row, ++from) {
      const Storage* given = static_cast<const Storage*>(links.values.data) + b * stride[0] +
                             smaller(from, frames - 1) * stride[1];
      for (int64_t at = 0, to = tile_row * kSide; to < end; at += kStep, to += kStep) {
        V values{};
        if (std::is_same_v<RealOf<Storage>, Real> && to <= in_vectors) {
          prefetch(given + to, kRowsAhead * stride[1]);
          values = bit_cast<V>(load(given + to));
        } else {
          for (int lane = 0; lane < kStep && to + lane < frames; ++lane)
            values[lane] = widen(given[(to + lane) * stride[2]]);
        }
        const auto is_read = (lanes > int(from - to)) & (lanes < int(frames - to));
        values = is_read ? counted_link(values) : splat<V>(-kInfinity);
        is_bad |= ~(values < splat<V>(kInfinity));
        store(cells + at / kSide * kCells + row * kSide + at % kSide, values);
      }
    }
    return lane_max(is_bad ? splat<V>(1) : V{})[0] == 0;
  }

  COCO_INLINE void convert(Tile tile, int column) const {
    Real* const cells = tile.parts[0];
    V lowest = splat<V>(kInfinity), highest = splat<V>(-kInfinity);
    for (int first = 0; first < kSide; first += kStep) {
      V least = lowest;
      for (int at = first; at < kCells; at += kSide) {
        least = smaller(load(cells + at), least);
        highest = larger(load(cells + at), highest);
      }
      lowest = lane_numbers<Real>() < frames_ - column * kSide - first ? least : lowest;
    }
    const Scale scale = tile.scale = Scale::of(lane_min(lowest)[0], lane_max(highest)[0]);
    if constexpr (Numbers::kSums) {
      for (int at = 0; at < kCells; at += kStep) {
        const Wide<V> link = wide_exp(load(cells + at));
        store(cells + at, scale.spread == Scale::kNarrow ? scale.plain(link) : link.mantissa);
        if (scale.spread != Scale::kNarrow) store(tile.parts[1] + at, link.exponent);
      }
    }
  }

  // The hardware is slow to follow rows that are read only in part.
  static constexpr int kRowsAhead = 8;
  const int frames_;
  const int64_t tiles_, count_;
  Scale* const scales_;
  Real* const cells_;
};

}  // namespace coco::COCO_TARGET::dag

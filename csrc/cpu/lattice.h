// What the CPU's CTC and best-path sweeps share. Vectors run along the target, a block of positions
// each, and frames are taken a tile of as many at a time. The table runs along frames, so a tile's
// scores come from one transposition per block and need no gather.
#pragma once

#include "common/ctc.h"
#include "cpu/kernels.h"

namespace coco::COCO_TARGET {

// Lane is the type that the sweep computes in, Real the table's.
template <class Lane, class Real>
class Tiling {
 public:
  using V = Vector<Lane>;
  static constexpr int kSize = kLanes<Lane>;

  Tiling(Arena& arena, const Sequence<Real>& sequence)
      : blocks(sequence.tokens / kSize + 1),
        tiles(divide_up(sequence.frames, kSize)),
        slot_of(arena.take<int32_t>(blocks * kSize)),
        may_skip(arena.take<Integers<Lane>>(blocks)),
        sequence_(sequence) {}

  void describe_target() const {
    for (int position = 0; position < blocks * kSize; ++position) {
      slot_of[position] = sequence_.slot_at(position);
      may_skip[position / kSize][position % kSize] = may_skip_blank(sequence_, position) ? -1 : 0;
    }
  }

  int frames_in(int64_t tile) const {
    return smaller<int64_t>(kSize, sequence_.frames - tile * kSize);
  }

  // The blocks that a path through this tile, or through the frames next to it, can touch.
  Range band(int64_t tile) const {
    const int64_t lowest = sequence_.tokens - sequence_.frames + tile * kSize - 1;
    return {larger<int64_t>(lowest, 0) / kSize, smaller(tile + 2, blocks)};
  }

  // A slot's shifted scores, a frame to a lane.
  COCO_INLINE V slot_scores(int64_t tile, int slot) const {
    return shifted_score(load_widened<Lane>(sequence_.scores(slot) + tile * kSize),
                         load_widened<Lane>(sequence_.row(kShiftRow) + tile * kSize));
  }

  // A block's shifted scores, a frame to a vector.
  COCO_INLINE void block_scores(int64_t tile, int64_t block, V* by_frame) const {
#pragma GCC unroll 16
    for (int lane = 0; lane < kSize; ++lane)
      by_frame[lane] = slot_scores(tile, slot_of[block * kSize + lane]);
    transpose(by_frame);
  }

  const int64_t blocks, tiles;
  int32_t* const slot_of;
  Integers<Lane>* const may_skip;

 private:
  const Sequence<Real> sequence_;
};

}  // namespace coco::COCO_TARGET

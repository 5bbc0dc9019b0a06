// The forward sweep's rows of values, kept for the way back. Row r is what r frames leave.
//
// A long sequence keeps only the first row of each segment, and sweeps that segment again when it
// gets back to it, so its memory grows as the values times sqrt(T).
#pragma once

#include "core/portable.h"

namespace coco::COCO_TARGET {

template <class Cell>
class History {
 public:
  // Segments are multiples of `grain` frames, and as long as fits `most_bytes`.
  COCO_INLINE History(Arena& arena, int64_t frames, int64_t width, int64_t grain,
                      int64_t most_bytes, bool goes_back)
      : width(width), segment_(grain), goes_back_(goes_back) {
    const int64_t fitting = most_bytes / (width * sizeof(Cell));
    const int64_t balanced = ::sqrt(static_cast<double>(frames));
    if (goes_back) segment_ = round_up(clamp(larger(fitting, balanced), grain, frames + 1), grain);
    rows_ = arena.take<Cell>((segment_ + 1) * width);
    checkpoints_ = arena.take<Cell>(goes_back * (frames / segment_) * width);
  }

  // `first` is the first frame of the segment that it holds now.
  COCO_INLINE Cell* row(int64_t r, int64_t first) const { return rows_ + (r - first) * width; }

  // From row 0, advance(frames) fills the rows after each of those frames. ending(last row) gives
  // the log of the total. If that is finite, retreat(frames) then sees each segment, last first.
  template <class Team, class Advance, class Ending, class Retreat>
  COCO_INLINE double sweep(Team& team, int64_t frames, int64_t used, Advance advance, Ending ending,
                           Retreat retreat) const {
    const auto copy = [&](Cell* to, const Cell* from) {
      team.sync();
      for (int64_t at = team.rank(); at < used; at += team.size()) to[at] = from[at];
      team.sync();
    };
    const int64_t last = larger<int64_t>(frames - 1, 0) / segment_;
    double score = 0;
    // One loop for both ways, so that `advance` is compiled once.
    for (int64_t turn = 0; turn <= 2 * last; ++turn) {
      const int64_t index = turn <= last ? turn : 2 * last - turn;
      const Range segment{index * segment_, smaller((index + 1) * segment_, frames)};
      if (turn > last) copy(rows_, checkpoints_ + index * width);
      if (turn < last && goes_back_) copy(checkpoints_ + index * width, rows_);
      advance(segment);
      if (turn < last) {
        copy(rows_, row(segment.end, segment.begin));
        continue;
      }
      if (turn == last) score = ending(row(frames, segment.begin));
      if (!goes_back_ || !(::fabs(score) < kInfinity)) break;
      retreat(segment);
    }
    return score;
  }

  const int64_t width;

 private:
  int64_t segment_;
  bool goes_back_;
  Cell *rows_, *checkpoints_;
};

}  // namespace coco::COCO_TARGET

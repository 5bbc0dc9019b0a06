// Where the two sweeps leave their states for the occupancy. Each counts positions from its own
// start.
//
// Usual sequences keep every frame. For long ones the sweeps only leave a checkpoint for each
// segment of about sqrt(T) frames, and a window of segments at a time is swept again from those.
#pragma once

#include "solvers/ctc/sweep.cuh"

namespace coco::cuda {

template <class Real, bool kMerges>
struct History {
  struct alignas(kMerges ? 16 : sizeof(Wide<Real>)) Cell : States<Wide<Real>, kMerges> {};

  // What a warp writes for a chunk lies together, in its order, so that the offsets are constants.
  struct Row {
    COCO_DEVICE Cell& operator[](unsigned position) const {
      return first[uint64_t{position / kWarp} * (kChunk * kWarp) + position % kWarp];
    }
    Cell* first;
  };

  explicit History(const Table& table)
      : width(round_up(most_positions(table), kWarp)),
        frames(with_silent_frames(table.most_frames)) {
    const int64_t most_rows = workspace_budget() / 8 / (2 * width * sizeof(Cell));
    window = segment = frames;
    if (frames <= larger<int64_t>(most_rows, kChunk)) return;
    for (segment = kChunk; 4 * segment * segment <= frames;) segment *= 2;
    window = larger<int64_t>(most_rows / segment, 1) * segment;
    checkpoints = divide_up(frames, segment);
  }

  int64_t bytes_per_sequence() const { return 2 * (window + checkpoints) * width * sizeof(Cell); }

  COCO_DEVICE Row at_frame(int64_t b, bool reversed, int t) const {
    const int in_chunk = t % kChunk, at = reversed ? kChunk - 1 - in_chunk : in_chunk;
    return {of_sweep(b, reversed) + (t - in_chunk - window_start) * width + at * kWarp};
  }

  // The states with which a sweep enters the segment that holds frame t.
  COCO_DEVICE Cell* checkpoint(int64_t b, bool reversed, int t) const {
    return of_sweep(b, reversed) + (window + t / int(segment)) * width;
  }

  int64_t width, frames;
  int64_t window, segment;  // in frames
  int64_t checkpoints = 0;
  // What it holds now.
  Cell* cells = nullptr;
  int64_t first_sequence = 0, window_start = 0;

 private:
  COCO_DEVICE Cell* of_sweep(int64_t b, bool reversed) const {
    return cells + (2 * (b - first_sequence) + reversed) * (window + checkpoints) * width;
  }
};

}  // namespace coco::cuda

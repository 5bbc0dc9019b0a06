// How CUDA divides the passes with overlaps: a warp takes a *tile* of classes along a stretch of
// one sequence's frames, so the neighbouring frames' values stay in its registers.
#pragma once

#include "vocab/rows.cuh"

namespace coco::cuda {

template <class Storage>
constexpr int kTileValues = sizeof(Storage) == 8 ? 4 : 16;  // of a thread
template <class Storage>
constexpr int kTileClasses = kWarp * kTileValues<Storage>;

inline int64_t rows_held(const Frames& frames) {
  return frames.starts ? frames.rows.end - frames.rows.begin
                       : (frames.sequences.end - frames.sequences.begin) * frames.length;
}

// Whether every row consists of whole, aligned packets.
template <class Storage>
bool is_in_packets(const Array& values, int64_t classes) {
  return values.stride[2] == 1 && reinterpret_cast<uintptr_t>(values.data) % 16 == 0 &&
         (classes | values.stride[0] | values.stride[1]) % Packet<Storage>::kSize == 0;
}

// A thread's part of a tile. Rows that are aligned differently share no packets, so without kPacked
// it goes a class at a time.
template <class Storage, bool kPacked>
class Tile {
  using Real = RealOf<Storage>;
  static constexpr int kRun =
      kPacked ? Packet<Storage>::kSize : 1;  // classes that are moved at once
  static constexpr int kRuns = kTileValues<Storage> / kRun;

 public:
  // As they were loaded, so that nothing waits for them until they are used. Padded with -inf.
  struct Scores {
    COCO_DEVICE Real operator[](int at) const {
      if constexpr (kPacked) {
        return runs[at / kRun][at % kRun];
      } else {
        return widen(runs[at]);
      }
    }

    COCO_DEVICE Real top() const {
      if constexpr (kPacked) {
        return top_of(runs);
      } else {
        Real top = (*this)[0];
#pragma unroll
        for (int at = 1; at < kRuns; ++at) top = fmax((*this)[at], top);
        return top;
      }
    }

    std::conditional_t<kPacked, Packet<Storage>, Storage> runs[kRuns];
  };

  COCO_DEVICE Tile(const Team& team, int64_t tile, int64_t classes)
      : first_(tile * kTileClasses<Storage> + team.lane() * kRun), left_(classes - first_) {}

  COCO_DEVICE Scores load(const Storage* row, int64_t stride) const {
    Scores scores;
    for_each_run(row, stride, [&](int run, const Storage* from, bool exists) {
      if constexpr (kPacked) {
        scores.runs[run] = exists ? Packet<Storage>::load(from)
                                  : Packet<Storage>::of([](int) { return Real(-kInfinity); });
      } else {
        scores.runs[run] = exists ? *from : narrow<Storage>(-kInfinity);
      }
    });
    return scores;
  }

  template <class ValueAt>
  COCO_DEVICE void store(Storage* row, int64_t stride, ValueAt value_at) const {
    for_each_run(row, stride, [&](int run, Storage* to, bool exists) {
      if constexpr (kPacked) {
        const auto packet = Packet<Storage>::of([&](int at) { return value_at(run * kRun + at); });
        if (exists) packet.store(to);
      } else {
        const Storage value = narrow<Storage>(value_at(run));
        if (exists) *to = value;
      }
    });
  }

 private:
  template <class Pointer, class Visit>
  COCO_DEVICE void for_each_run(Pointer row, int64_t stride, Visit visit) const {
    constexpr int kStep = kWarp * kRun;
    if (kPacked) stride = 1;
    row += first_ * stride;
    // The usual tile has constant offsets and needs no checks, which counts for single classes.
    if (!kPacked && stride == 1 && left_ > (kRuns - 1) * kStep) {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) visit(run, row + run * kStep, true);
    } else {
#pragma unroll
      for (int run = 0; run < kRuns; ++run, row += kStep * stride)
        visit(run, row, run * kStep < left_);
    }
  }

  const int64_t first_;
  const int left_;
};

// Runs body(team, b, stretch, tile) over the frames that `body.job.scores` holds.
template <class Body>
struct EachTile : NoSpace {
  static constexpr Build kBuild{Shared::nothing, Shared::nothing, true};

  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const Frames& scores = body.job.scores;
    const int64_t b = scores.sequences.begin + item / tiles / stretches;
    const Range held = frames_held(scores, b);
    const int64_t begin = held.begin + item / tiles % stretches * length;
    if (begin < held.end)
      body(team, b, Range{begin, smaller(begin + length, held.end)}, item % tiles);
  }

  Body body;
  int64_t tiles, stretches, length;
};

template <class Storage, class Body>
void launch_tiles(const Context& context, const Body& body) {
  // A stretch reads its neighbours' ends again, so it is as long as leaves a large GPU several
  // rounds of warps.
  constexpr int64_t kWantedWarps = 1 << 14, kShortest = 4, kLongest = 64;
  const Frames& scores = body.job.scores;
  const int64_t batch = scores.sequences.end - scores.sequences.begin;
  const int64_t rows = rows_held(scores);
  const int64_t tiles = divide_up(scores.classes, kTileClasses<Storage>);
  const int64_t length = clamp(rows * tiles / kWantedWarps, kShortest, kLongest);
  const int64_t stretches = divide_up(smaller(scores.length, rows), length);
  launch(context, batch * stretches * tiles, kWarp,
         EachTile<Body>{{}, body, tiles, stretches, length});
}

}  // namespace coco::cuda

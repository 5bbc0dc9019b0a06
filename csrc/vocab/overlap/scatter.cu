// The backward pass with overlaps on CUDA. scatter.h has its maths.
#include "vocab/overlap/scatter.h"
#include "vocab/overlap/tiles.cuh"

namespace coco::cuda {
namespace {

template <class Storage, bool kPacked>
struct WriteTile {
  using Real = RealOf<Storage>;
  static constexpr int kValues = kTileValues<Storage>;

  COCO_DEVICE void operator()(Team& team, int64_t b, Range stretch, int64_t index) const {
    const SequenceGradient<Real> gradient(job, b);
    const Tile<Storage, kPacked> tile(team, index, job.scores.classes);
    const int begin = stretch.begin, end = clamp<int>(gradient.read_frames, begin, stretch.end);
    if (begin < end) {
      write_classes(gradient, tile, b, begin, end);
      team.sync();  // another lane wrote the value that each slot replaces
      write_slots(team, gradient, index, b, begin, end);
    }
    for (int t = end; t < stretch.end; ++t)
      tile.store(row_of(b, t), job.gradient.stride[2], [&](int) { return gradient.constant(t); });
  }

  COCO_DEVICE Storage* row_of(int64_t b, int t) const {
    return frame_start<Storage>(job.scores, job.gradient, b, t);
  }

  // Reading frame t completes the gradient of frame t - 1.
  COCO_DEVICE void write_classes(const SequenceGradient<Real>& gradient,
                                 const Tile<Storage, kPacked>& tile, int64_t b, int begin,
                                 int end) const {
    const Array& values = job.scores.values;
    const int read_end = smaller(end + 1, gradient.read_frames);
    int t = larger(begin - 1, 0);
    const Storage* in = frame_start<Storage>(job.scores, values, b, t);
    Storage* out = row_of(b, begin);
    auto upcoming = tile.load(in, values.stride[2]);
    Real previous[kValues] = {}, current[kValues] = {};
    // Hot loop: writing a tile with its overlaps, a frame.
#pragma unroll 1
    for (; t <= end; ++t) {
      const auto scores = upcoming;
      if (t + 1 < read_end) upcoming = tile.load(in += values.stride[1], values.stride[2]);
      // Past the last frame, its scores stand in with a probability of 0.
      Softmax<Real> softmax(gradient.sequence.frame(smaller(t, read_end - 1)));
      if (t == read_end) softmax.scale = 0;
      Real next[kValues];
#pragma unroll
      for (int at = 0; at < kValues; ++at)
        next[at] = softmax.template of_score<Storage>(scores[at]);
      if (t > begin) {
        const DenseGradient<Real> dense(gradient.sequence.frame(t - 1), gradient.factor);
        tile.store(out, job.gradient.stride[2],
                   [&](int at) { return dense.of(previous[at], current[at], next[at]); });
        out += job.gradient.stride[1];
      }
#pragma unroll
      for (int at = 0; at < kValues; ++at) previous[at] = current[at], current[at] = next[at];
    }
  }

  // Each lane looks for slots that lie in this tile.
  COCO_DEVICE void write_slots(Team& team, const SequenceGradient<Real>& gradient, int64_t index,
                               int64_t b, int begin, int end) const {
    const int slots = gradient.sequence.class_slots;
    for (int slot = team.lane(); slot < slots; slot += kWarp) {
      const int64_t at = gradient.sequence.column_of(slot);
      if (at == kUnmatched || at / kTileClasses<Storage> != index) continue;
      Storage* out = row_of(b, begin) + at * job.gradient.stride[2];
      constexpr int kAtOnce = 8;
      for (int first = begin; first < end; first += kAtOnce) {
        Real found[kAtOnce];
#pragma unroll
        for (int next = 0; next < kAtOnce; ++next)
          found[next] = gradient.of_slot(smaller(first + next, end - 1), slot);
#pragma unroll
        for (int next = 0; next < kAtOnce; ++next, out += job.gradient.stride[1]) {
          if (first + next < end) *out = narrow<Storage>(found[next]);
        }
      }
    }
  }

  Scatter job;
};

}  // namespace

COCO_KERNEL(OverlapScatter) {
  with_storage(job.scores.values.dtype, [&](auto storage) {
    using Storage = decltype(storage);
    is_in_packets<Storage>(job.scores.values, job.scores.classes) &&
            is_in_packets<Storage>(job.gradient, job.scores.classes)
        ? launch_tiles<Storage>(context, WriteTile<Storage, true>{job})
        : launch_tiles<Storage>(context, WriteTile<Storage, false>{job});
  });
}

}  // namespace coco::cuda

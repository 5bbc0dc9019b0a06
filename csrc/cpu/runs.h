// How the vocabulary passes divide their frames: into runs of up to 16 neighbours, each seen as
// contiguous rows of at least one vector.
#pragma once

#include "common/frame.h"
#include "cpu/kernels.h"

namespace coco::COCO_TARGET {

constexpr int kRunLength = 16;
// Vectors worked on side by side: one exp is a chain too long for the CPU to overlap by itself.
constexpr int kInterleaved = 4;

struct Run {
  int count = 0;
  int64_t b[kRunLength], t[kRunLength];
};

// Runs are shorter when there are too few to share out, which also bounds the buffer of `Rows`.
COCO_INLINE int64_t longest_run(const Job& job) {
  return clamp<int64_t>(job.batch * job.frames / 8, 1, kRunLength);
}

// Calls body(run, arena) for runs along the frames of a sequence, or across the batch. The arena
// starts out zeroed.
template <class Body>
void for_each_run(const Context& context, const Job& job, const Frames& frames, bool across_batch,
                  size_t scratch_bytes, const Body& body) {
  const int64_t batch = frames.sequences.end - frames.sequences.begin;
  const int64_t inner = across_batch ? batch : job.frames,
                outer = across_batch ? job.frames : batch;
  const int64_t length = clamp<int64_t>(inner * outer / (8 * context.threads), 1, longest_run(job));
  const int64_t runs = divide_up(inner, length);
  Work work{outer * runs, (30 + 0.1 * job.classes) * inner * outer, scratch_bytes};
  work.zeroed = true;
  work.keep_denormals = job.options.lattice == Lattice::greedy;  // it only compares
  for_each_item(context, work, [&](int64_t item, Arena& arena) {
    const int64_t line = item / runs, first = item % runs * length;
    Run run;
    for (int64_t at = first; at < smaller(first + length, inner); ++at) {
      const int64_t b = frames.sequences.begin + (across_batch ? at : line),
                    t = across_batch ? line : at;
      const Range held = frames_held(job, frames, b);
      run.b[run.count] = b;
      run.t[run.count] = t;
      run.count += t >= held.begin && t < held.end;
    }
    body(run, arena);
  });
}

// A run's rows: in place, or in a buffer if their classes are strided or fill less than a vector.
template <class Storage>
class Rows {
 public:
  static constexpr int kMinimum = kLanes<RealOf<Storage>>;

  Rows(Arena& arena, const Job& job, const Array& values)
      : width(larger<int64_t>(job.classes, kMinimum)),
        values_(values),
        classes_(job.classes),
        staged_(values.stride[2] != 1 || job.classes < kMinimum),
        // An odd number of cache lines, so that a column of the buffer spreads over the cache.
        pitch_((divide_up(width * sizeof(Storage), 64) | 1) * 64 / sizeof(Storage)),
        buffer_(arena.take<Storage>(staged_ ? longest_run(job) * pitch_ : 0)) {}

  void locate(const Frames& frames, const Run& run) {
    count_ = run.count;
    for (int row = 0; row < count_; ++row)
      homes_[row] = frame_start<Storage>(frames, values_, run.b[row], run.t[row]);
  }

  // The padding is -inf, which adds nothing to any sum over classes.
  void read() const {
    if (!staged_) return;
    for_each_element([](Storage& home, Storage& copy) { copy = home; });
    for (int row = 0; row < count_; ++row) {
      for (int64_t at = classes_; at < width; ++at) (*this)[row][at] = narrow<Storage>(-kInfinity);
    }
  }

  void write() const {
    if (staged_) for_each_element([](Storage& home, Storage& copy) { home = copy; });
  }

  Storage* operator[](int row) const { return staged_ ? buffer_ + row * pitch_ : homes_[row]; }

  const int64_t width;

 private:
  // Class by class, since a run's frames then share cache lines.
  template <class Copy>
  void for_each_element(Copy copy) const {
    const int64_t stride = values_.stride[2];
    for (int64_t at = 0; at < classes_ && count_ > 0; ++at) {
      __builtin_prefetch(homes_[count_ - 1] + smaller(at + 16, classes_ - 1) * stride);
      for (int row = 0; row < count_; ++row)
        copy(homes_[row][at * stride], buffer_[row * pitch_ + at]);
    }
  }

  const Array& values_;
  const int64_t classes_;
  const bool staged_;
  const int64_t pitch_;
  Storage* const buffer_;
  Storage* homes_[kRunLength];
  int count_ = 0;
};

}  // namespace coco::COCO_TARGET

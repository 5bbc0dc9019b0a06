// How the vocabulary passes divide their frames: into runs of up to 16 neighbours, each seen as
// contiguous rows of at least one vector.
#pragma once

#include "core/fault.h"
#include "core/threads.h"
#include "vocab/frames.h"

namespace coco::COCO_TARGET {

constexpr int kRunLength = 16;
// Below this many classes, the work for each frame counts for more than streaming its row.
constexpr int64_t kShortRow = 256;
// Vectors worked on side by side: one exp is a chain too long for the CPU to overlap by itself.
constexpr int kInterleaved = 4;

struct Run {
  int count = 0;
  int64_t b[kRunLength], t[kRunLength];
};

// Runs are shorter when there are too few to share out, which also bounds the buffer of `Rows`.
COCO_INLINE int64_t longest_run(const Frames& frames) {
  return clamp<int64_t>((frames.sequences.end - frames.sequences.begin) * frames.length / 8, 1,
                        kRunLength);
}

// Whether to take frames across the batch, as the memory of `values` does. Short rows go by
// sequence, as the table does.
COCO_INLINE bool goes_across_batch(const Frames& frames, const Array& values) {
  return !frames.starts && values.stride[0] < values.stride[1] &&
         (values.stride[2] > 1 || frames.classes >= kShortRow);
}

// Calls body(run, arena) for the frames that `frames` holds and is_wanted(b, t) accepts, in the
// memory order of `values`. The arena starts out zeroed.
template <class Filter, class Body>
void for_each_run(const Context& context, const Frames& frames, const Array& values, Work work,
                  const Filter& is_wanted, const Body& body) {
  const int64_t batch = frames.sequences.end - frames.sequences.begin;
  const bool across_batch = goes_across_batch(frames, values);
  const int64_t count = batch * frames.length, inner = across_batch ? batch : frames.length;
  const int64_t length = clamp<int64_t>(count / (8 * context.threads), 1, longest_run(frames));
  work.items = divide_up(count, length);
  work.nanoseconds = (30 + 0.2 * frames.classes) * count;
  work.zeroed = true;
  for_each_item(context, work, [&](int64_t item, Arena& arena) {
    Run run;
    int64_t line = item * length / inner, at = item * length % inner;
    for (int64_t left = smaller(length, count - item * length); left > 0; --left) {
      const int64_t b = frames.sequences.begin + (across_batch ? at : line);
      const int64_t t = across_batch ? line : at;
      const Range held = frames_held(frames, b);
      run.b[run.count] = b;
      run.t[run.count] = t;
      run.count += t >= held.begin && t < held.end && is_wanted(b, t);
      if (++at == inner) at = 0, ++line;
    }
    body(run, arena);
  });
}

// A run's rows: in place, or in a buffer if their classes are strided or fill less than a vector.
template <class Storage>
class Rows {
 public:
  static constexpr int kMinimum = kLanes<RealOf<Storage>>;

  Rows(Arena& arena, const Frames& frames, const Array& values)
      : width(larger<int64_t>(frames.classes, kMinimum)),
        values_(values),
        classes_(frames.classes),
        staged_(values.stride[2] != 1 || frames.classes < kMinimum),
        // An odd number of cache lines, so that a column of the buffer spreads over the cache.
        pitch_((divide_up(width * sizeof(Storage), 64) | 1) * 64 / sizeof(Storage)),
        buffer_(arena.take<Storage>(staged_ ? longest_run(frames) * pitch_ : 0)) {}

  void locate(const Frames& frames, const Run& run) {
    count_ = run.count;
    for (int row = 0; row < count_; ++row)
      homes_[row] = frame_start<Storage>(frames, values_, run.b[row], run.t[row]);
    // Short rows lie far apart, and one at a time they would each wait for memory.
    for (int row = 0; row < count_ && classes_ < kShortRow && !staged_; ++row) {
      for (int64_t at = 0; at < classes_; at += 64 / sizeof(Storage))
        __builtin_prefetch(homes_[row] + at, 0, 2);
    }
  }

  // The padding is -inf, which adds nothing to any sum over classes.
  void read() const {
    if (!staged_) return;
    exchange<true>();
    for (int row = 0; row < count_; ++row) {
      for (int64_t at = classes_; at < width; ++at) (*this)[row][at] = narrow<Storage>(-kInfinity);
    }
  }

  void write() const {
    if (staged_) exchange<false>();
  }

  Storage* operator[](int row) const { return staged_ ? buffer_ + row * pitch_ : homes_[row]; }

  // The row to fetch ahead while this one is worked on.
  Storage* after(int row) const { return (*this)[smaller(row + 1, count_ - 1)]; }

  const int64_t width;

 private:
  // Copies the rows into the buffer, or back.
  template <bool kReads>
  void exchange() const {
    const int64_t stride = values_.stride[2];
    int64_t done = 0;
    if constexpr (sizeof(Storage) > 2) {
      const bool are_adjacent = count_ > 1 && (side_by_side(0) > 1 || side_by_side(count_ - 2) > 1);
      for (int first = 0; are_adjacent && first < count_; first += side_by_side(first))
        done = transpose_squares<kReads>(first, side_by_side(first));
    }
    // Class by class, since a run's frames may share cache lines.
    for (int64_t at = done; at < classes_ && count_ > 0; ++at) {
      prefetch(homes_[count_ - 1], (at + kAhead) * stride);
      for (int row = 0; row < count_; ++row) {
        Storage &home = homes_[row][at * stride], &copy = buffer_[row * pitch_ + at];
        kReads ? copy = home : home = copy;
      }
    }
  }

  // The frames from `first` on whose scores are neighbours in memory, up to a vector of them.
  int side_by_side(int first) const {
    int count = 1;
    while (count < kMinimum && first + count < count_ &&
           homes_[first + count] == homes_[first] + count)
      ++count;
    return count;
  }

  // For such frames, which a convolution leaves. Returns the classes done.
  template <bool kReads>
  int64_t transpose_squares(int first, int count) const {
    using V = Vector<Storage>;
    const int64_t stride = values_.stride[2];
    int64_t at = 0;
    for (; at + kMinimum <= classes_; at += kMinimum) {
      Storage *home = homes_[first] + at * stride, *copy = buffer_ + first * pitch_ + at;
      V square[kMinimum];
#pragma GCC unroll 16
      for (int line = 0; line < kMinimum; ++line) {
        prefetch(home, (line + kAhead) * stride + count - 1);
        square[line] = kReads ? load_first<Storage>(home + line * stride, count, V{})
                              : load(copy + smaller(line, count - 1) * pitch_);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int line = 0; line < kMinimum; ++line) {
        if (!kReads) store_first(home + line * stride, square[line], count);
        if (kReads && line < count) store(copy + line * pitch_, square[line]);
      }
    }
    return at;
  }

  static constexpr int kAhead = 32;  // classes

  const Array& values_;
  const int64_t classes_;
  const bool staged_;
  const int64_t pitch_;
  Storage* const buffer_;
  Storage* homes_[kRunLength];
  int count_ = 0;
};

// Calls body(run, rows, arena) for the frames within optional `lengths`, with their rows read.
template <class Storage, class Body>
void for_each_live_run(const Context& context, const Frames& scores, const Array& lengths,
                       Work work, const Body& body) {
  Arena measure;
  Rows<Storage>(measure, scores, scores.values);
  work.scratch_bytes += measure.used();
  const auto is_live = [&](int64_t b, int64_t t) {
    return t < read_length(lengths, "", b, scores.length, false);
  };
  for_each_run(context, scores, scores.values, work, is_live, [&](const Run& run, Arena& arena) {
    Rows<Storage> rows(arena, scores, scores.values);
    rows.locate(scores, run);
    rows.read();
    body(run, rows, arena);
  });
}

// A row is read in blocks, each for its maximum and then again; the second read comes from L1 and
// overlaps with fetching the next block.
constexpr int64_t kBlock = 2048;

// The last block takes the remainder if that is less than a vector.
COCO_INLINE int64_t block_size(int64_t left) {
  return left < kBlock + kLanes<float> ? left : kBlock;
}

// Combines `start` and a block lane by lane. Some values may come twice.
template <class Storage, class Combine>
COCO_INLINE auto fold_lanes(const Storage* block, int64_t size, RealOf<Storage> start,
                            Combine combine) {
  using V = Vector<RealOf<Storage>>;
  constexpr int kStep = kLanes<RealOf<Storage>>;
  V first = combine(load(block + size - kStep), splat<V>(start)), second = first;
  int64_t at = 0;
  for (; at + 4 * kStep < size; at += 4 * kStep) {
    first = combine(combine(load(block + at), load(block + at + kStep)), first);
    second = combine(combine(load(block + at + 2 * kStep), load(block + at + 3 * kStep)), second);
  }
  for (; at + 2 * kStep < size; at += 2 * kStep) {
    first = combine(load(block + at), first);
    second = combine(load(block + at + kStep), second);
  }
  if (at + kStep < size) first = combine(load(block + at), first);
  return combine(first, second);
}

template <class Storage, class Combine>
COCO_INLINE auto fold_block(const Storage* block, int64_t size, RealOf<Storage> start,
                            Combine combine) {
  return across_lanes(fold_lanes(block, size, start, combine), combine)[0];
}

template <class Storage>
COCO_INLINE auto top_of_block(const Storage* block, int64_t size) {
  return fold_block(block, size, -kInfinity, [](auto a, auto b) { return larger(a, b); });
}

// Calls visit(at, scores) for each vector of a block, and fetches as much of `upcoming`. The last
// vector ends with the block, and has -inf for the scores that came before.
template <class Storage, class Visit>
COCO_INLINE void read_block(const Storage* block, int64_t size, const Storage* upcoming,
                            Visit visit) {
  using Real = RealOf<Storage>;
  constexpr int kStep = kLanes<Real>;
  const auto read = [&](int64_t first) {
    __builtin_prefetch(upcoming + first);
    visit(first, load(block + first));
  };
  int64_t at = 0;
  for (; at + kInterleaved * kStep <= size; at += kInterleaved * kStep) {
#pragma GCC unroll 8
    for (int next = 0; next < kInterleaved; ++next) read(at + next * kStep);
  }
  for (; at + kStep <= size; at += kStep) read(at);
  if (at < size) {
    const auto unseen = lane_numbers<Real>() >= static_cast<int>(at + kStep - size);
    visit(at, unseen ? load(block + size - kStep) : splat<Vector<Real>>(-kInfinity));
  }
}

}  // namespace coco::COCO_TARGET

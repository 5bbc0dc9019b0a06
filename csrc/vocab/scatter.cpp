// The backward vocabulary pass on the CPU. scatter.h has its maths. Frames go in the gradient's
// memory order, so each fresh page is filled while the system's zeroing still has it in cache.
#include "vocab/scatter.h"

#include "vocab/rows.h"

namespace coco::COCO_TARGET {
namespace {

constexpr int64_t kCacheLine = 64;

// A gradient this large would leave the cache before anything read it.
bool is_streamed(const Scatter& job, int64_t element_bytes) {
  const double row_bytes = job.table.classes * element_bytes;
  return kCanStream && job.gradient.data != job.scores.values.data && job.gradient.stride[2] == 1 &&
         row_bytes >= 16 * kCacheLine && row_bytes * job.table.batch * job.table.frames >= 16 << 20;
}

// Calls put(at, value_at(at)) for each vector that starts in [begin, end).
template <int kStep, class Value, class Put>
COCO_INLINE void for_each_vector(int64_t begin, int64_t end, Value value_at, Put put) {
  int64_t at = begin;
  for (; at + (kInterleaved - 1) * kStep < end; at += kInterleaved * kStep) {
    decltype(value_at(0)) values[kInterleaved];
#pragma GCC unroll 8
    for (int next = 0; next < kInterleaved; ++next) values[next] = value_at(at + next * kStep);
#pragma GCC unroll 8
    for (int next = 0; next < kInterleaved; ++next) put(at + next * kStep, values[next]);
  }
  for (; at < end; at += kStep) put(at, value_at(at));
}

template <bool kStream, class Storage, class Value>
COCO_INLINE void write_row(Storage* gradient, int64_t width, Value value_at) {
  constexpr int kStep = kLanes<RealOf<Storage>>;
  if constexpr (kStream) {
    // Only whole cache lines. Storing to a line in both ways would make it go to memory twice.
    constexpr int64_t kLine = kCacheLine / sizeof(Storage);
    const int64_t begin = -reinterpret_cast<uintptr_t>(gradient) % kCacheLine / sizeof(Storage);
    const int64_t end = width - (width - begin) % kLine;
    const auto write_edge = [&](int64_t first, Range kept) {
      Storage line[kLine];
      for (int at = 0; at < kLine; at += kStep) store(line + at, value_at(first + at));
      memcpy(gradient + kept.begin, line + kept.begin - first,
             (kept.end - kept.begin) * sizeof(Storage));
    };
    if (begin > 0) write_edge(0, {0, begin});
    for_each_vector<kStep>(begin, end, value_at,
                           [=](int64_t at, auto value) { stream(gradient + at, value); });
    if (end < width) write_edge(width - kLine, {end, width});
  } else {
    const auto last = value_at(width - kStep);  // before its scores can be overwritten
    for_each_vector<kStep>(0, width - kStep, value_at,
                           [=](int64_t at, auto value) { store(gradient + at, value); });
    store(gradient + width - kStep, last);
  }
}

// A half-precision gradient may be rounded only once, and a streamed one written only once. So
// their weights go in as the row is written, from a row of zeros that is borrowed for the purpose.
template <class Storage>
constexpr bool is_written_once(bool streams) {
  return sizeof(Storage) == 2 || streams;
}

template <bool kSoftmax, bool kUniform, bool kStream, class Storage, class Real>
COCO_INLINE void write_frame(const Sequence<Real> sequence, const FrameGradient<Real> frame,
                             const Storage* scores, const Storage* next_scores, Storage* gradient,
                             const Storage* next_gradient, int64_t classes, int64_t width,
                             Real* by_class) {
  const auto take_weights_off = [&](auto* row) {
    for (int slot = 0; frame.weights && slot < sequence.class_slots; ++slot)
      row[class_in_range(sequence, slot, classes)] -= frame.dense * frame.weights[slot];
    if (frame.matched_slot != kNoSlot)
      row[class_in_range(sequence, frame.matched_slot, classes)] -= frame.path;
  };
  constexpr bool kOnce = is_written_once<Storage>(kStream);
  const auto sparse_at = [=](int64_t first) {
    return kOnce ? load(by_class + first) : Vector<Real>{};
  };
  if constexpr (kOnce) take_weights_off(by_class);
  // The hardware fetches nothing ahead across the end of a page, or of a row.
  const int64_t ahead = smaller<int64_t>((kStream ? 4096 : 2048) / sizeof(Storage), width);
  const auto upcoming = [=](const Storage* row, const Storage* next_row, int64_t first) {
    return (first + ahead < width ? row : next_row - width) + first + ahead;
  };
  const auto write = [&](auto dense_at) {
    write_row<kStream>(gradient, width, [=](int64_t first) {
      if constexpr (!kStream) __builtin_prefetch(upcoming(gradient, next_gradient, first));
      return dense_at(first) + sparse_at(first);
    });
  };
  if (frame.reads_scores()) {
    write([=](int64_t first) {
      __builtin_prefetch(upcoming(scores, next_scores, first), 0, kStream ? 2 : 3);
      return frame.template of_score<kSoftmax, kUniform>(load(scores + first));
    });
  } else {
    write([=](int64_t) { return splat<Vector<Real>>(frame.constant); });
  }
  if constexpr (kOnce) {
    for (int slot = frame.slots.begin; slot < frame.slots.end; ++slot)
      by_class[class_in_range(sequence, slot, classes)] = 0;
  } else {
    take_weights_off(gradient);
  }
}

template <class Storage, bool kStream>
struct ScatterSpace {
  ScatterSpace(Arena& arena, const Scatter& job)
      : in(arena, job.scores, job.scores.values),
        out(arena, job.scores, job.gradient),
        by_class(arena.take<RealOf<Storage>>(is_written_once<Storage>(kStream) ? out.width : 0)) {}

  Rows<Storage> in, out;
  RealOf<Storage>* by_class;
};

template <class Storage, bool kSoftmax, bool kUniform, bool kStream>
void scatter(const Context& context, const Scatter& job) {
  using Real = RealOf<Storage>;
  Arena measure;
  ScatterSpace<Storage, kStream>(measure, job);
  for_each_run(
      context, job.scores, job.gradient, {0, 0, measure.used()},
      [](int64_t, int64_t) { return true; },
      [&](const Run& run, Arena& arena) {
        ScatterSpace<Storage, kStream> space(arena, job);
        space.in.locate(job.scores, run);
        space.out.locate(job.scores, run);
        if constexpr (kSoftmax || kUniform) space.in.read();
        for (int at = 0; at < run.count;) {
          const int64_t b = run.b[at];
          const auto sequence = Sequence<Real>::untrusted(job.table, b);
          const Factors<Real> factors(job, sequence, b);
          for (; at < run.count && run.b[at] == b; ++at) {
            write_frame<kSoftmax, kUniform, kStream>(
                sequence, {sequence, factors, run.t[at]}, space.in[at], space.in.after(at),
                space.out[at], space.out.after(at), job.table.classes, space.out.width,
                space.by_class);
          }
        }
        space.out.write();
        if constexpr (kStream) finish_streaming();
      });
}

}  // namespace

COCO_KERNEL(Scatter) {
  with_variant(job.table, job.scores, [&](auto storage, auto logits, auto smooths) {
    is_streamed(job, sizeof storage)
        ? scatter<decltype(storage), logits, smooths, kCanStream>(context, job)
        : scatter<decltype(storage), logits, smooths, false>(context, job);
  });
}

}  // namespace coco::COCO_TARGET

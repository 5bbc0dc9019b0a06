// The backward vocabulary pass on the CPU. scatter.h has its maths. Frames go in the gradient's
// memory order, so each fresh page is filled while the system's zeroing still has it in cache.
#include "vocab/scatter.h"

#include "vocab/writing.h"

namespace coco::COCO_TARGET {
namespace {

// A half-precision gradient may be rounded only once, and a streamed one written only once. So
// their weights go in as the row is written, from a row of zeros that is borrowed for the purpose.
template <class Storage>
constexpr bool is_written_once(bool streams) {
  return sizeof(Storage) == 2 || streams;
}

template <bool kSoftmax, bool kUniform, bool kStream, class Storage, class Real>
COCO_INLINE void write_frame(const Sequence<Real> sequence, const FrameGradient<Real> frame,
                             const Storage* scores, const Storage* next_scores, Storage* gradient,
                             const Storage* next_gradient, int64_t width, Real* by_class) {
  const auto take_weights_off = [&](auto* row) {
    for_each_column(sequence, 0, frame.weights ? sequence.class_slots : 0, 1,
                    [&](int64_t at, int slot) { row[at] -= frame.dense * frame.weights[slot]; });
    if (frame.matched_slot == kNoSlot) return;
    if (const int at = sequence.column_of(frame.matched_slot); at != kUnmatched)
      row[at] -= frame.path;
  };
  constexpr bool kOnce = is_written_once<Storage>(kStream);
  const auto sparse_at = [=](int64_t first) {
    return kOnce ? load(by_class + first) : Vector<Real>{};
  };
  if constexpr (kOnce) take_weights_off(by_class);
  const auto write = [&](auto dense_at) {
    write_row<kStream>(gradient, width, [=](int64_t first) {
      fetch_gradient_ahead<kStream>(gradient, next_gradient, width, first);
      return dense_at(first) + sparse_at(first);
    });
  };
  if (frame.reads_scores()) {
    write([=](int64_t first) {
      fetch_scores_ahead<kStream>(scores, next_scores, width, first);
      return frame.template of_score<kSoftmax, kUniform>(load(scores + first));
    });
  } else {
    write([=](int64_t) { return splat<Vector<Real>>(frame.constant); });
  }
  if constexpr (kOnce) {
    for_each_column(sequence, frame.slots.begin, frame.slots.end, 1,
                    [&](int64_t at, int) { by_class[at] = 0; });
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
                space.out[at], space.out.after(at), space.out.width, space.by_class);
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

// How the CPU divides the passes with overlaps: a thread takes a stretch of one sequence's frames,
// in order, and keeps their neighbours' probabilities in its cache.
#pragma once

#include "vocab/rows.h"

namespace coco::COCO_TARGET {

// Calls body(b, stretch, tile, arena) over the frames that `frames` holds, for each of some `tiles`
// of their classes. The arena starts out zeroed.
template <class Body>
void for_each_stretch(const Context& context, const Frames& frames, int64_t tiles,
                      size_t scratch_bytes, const Body& body) {
  const int64_t batch = frames.sequences.end - frames.sequences.begin;
  if (batch == 0) return;
  // Each stretch reads its neighbours' ends again, so there are only enough to share out evenly.
  const int64_t wanted = context.threads > 1 ? divide_up(8 * context.threads, batch * tiles) : 1;
  const int64_t parts = clamp<int64_t>(frames.length / 8, 1, wanted);
  Work work{batch * parts * tiles, (60 + 0.3 * frames.classes) * batch * frames.length,
            scratch_bytes};
  work.zeroed = true;
  for_each_item(context, work, [&](int64_t item, Arena& arena) {
    const int64_t b = frames.sequences.begin + item / tiles / parts, part = item / tiles % parts;
    const Range held = frames_held(frames, b);
    const int64_t count = held.end - held.begin;
    const Range stretch{held.begin + count * part / parts, held.begin + count * (part + 1) / parts};
    if (stretch.begin < stretch.end) body(b, stretch, item % tiles, arena);
  });
}

// The rows of one sequence, for a caller that takes them in order.
template <class Storage>
class RowsInOrder {
 public:
  RowsInOrder(Arena& arena, const Frames& frames, const Array& values)
      : frames_(frames), rows_(arena, frames, values) {}

  // Frame t's scores. None from `end` on is touched.
  const Storage* read(int64_t b, int64_t t, int64_t end) {
    if (moves_on(b, t, end)) rows_.read();
    return rows_[t - run_.begin];
  }

  // Calls fill(row) for frame t's gradient. Every frame up to `end` has to follow.
  template <class Fill>
  COCO_INLINE void write(int64_t b, int64_t t, int64_t end, Fill fill) {
    moves_on(b, t, end);
    fill(rows_[t - run_.begin]);
    if (t + 1 == run_.end) rows_.write();
  }

  // The row to fetch ahead while frame t is worked on.
  const Storage* after(int64_t t) const { return rows_.after(t - run_.begin); }
  int64_t width() const { return rows_.width; }

 private:
  bool moves_on(int64_t b, int64_t t, int64_t end) {
    if (t < run_.end) return false;
    run_ = {t, smaller(t + longest_run(frames_), end)};
    Run run;
    for (; t < run_.end; ++t, ++run.count) run.b[run.count] = b, run.t[run.count] = t;
    rows_.locate(frames_, run);
    team_.progress(run.count * frames_.classes);
    return true;
  }

  const Frames& frames_;
  Rows<Storage> rows_;
  Range run_{0, 0};
  Solo team_;
};

}  // namespace coco::COCO_TARGET

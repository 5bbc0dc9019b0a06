// The backward pass with overlaps on the CPU. scatter.h has its maths. A frame's gradient is
// written while the next frame's scores are read.
#include "vocab/overlap/scatter.h"

#include "vocab/overlap/stretches.h"
#include "vocab/writing.h"

namespace coco::COCO_TARGET {
namespace {

// Long rows are cut into tiles, so that three frames' probabilities stay in L1.
class Tiling {
 public:
  explicit Tiling(int64_t classes) : count(divide_up(classes, kWidest)), classes_(classes) {}

  Range operator[](int64_t tile) const { return {start(tile), start(tile + 1)}; }
  int64_t widest() const { return count == 1 ? classes_ : kWidest + kMultiple; }

  const int64_t count;

 private:
  static constexpr int64_t kWidest = 2048, kMultiple = 64;

  int64_t start(int64_t tile) const {
    return tile == count ? classes_ : classes_ * tile / count / kMultiple * kMultiple;
  }

  const int64_t classes_;
};

// The same job, as if these were all its classes.
template <class Storage>
Scatter narrowed(Scatter job, Range classes) {
  job.scores.classes = classes.end - classes.begin;
  for (Array* array : {&job.scores.values, &job.gradient})
    array->data = static_cast<Storage*>(array->data) + classes.begin * array->stride[2];
  return job;
}

template <class Storage, bool kStream>
class StretchWriter {
  using Real = RealOf<Storage>;
  using V = Vector<Real>;

 public:
  // `by_class` comes first, since it has to stay zero from one tile to the next.
  StretchWriter(Arena& arena, const Scatter& job, const Tiling& tiling, Range classes)
      : job_(narrowed<Storage>(job, classes)),
        classes_(classes),
        by_class_(arena.take<Real>(kStream ? tiling.widest() : 0)),
        slots_(arena.take<Slot>(job.table.most_slots)),
        in_(arena, job_.scores, job_.scores.values),
        out_(arena, job_.scores, job_.gradient),
        width_(out_.width()) {
    for (Real*& row : probabilities_) row = arena.take<Real>(width_);
  }

  void write(int64_t b, Range stretch) {
    const SequenceGradient<Real> gradient(job_, b);
    find_slots(gradient.sequence);
    const int64_t read_end = smaller<int64_t>(stretch.end + 1, gradient.read_frames);
    // Calls use(probability_at), which gives frame t's probabilities and also keeps them.
    const auto reading = [&](int64_t t, auto use) {
      Real* kept = probabilities_[(t + 3) % 3];
      if (t < 0 || t >= read_end)
        return use([=](int64_t first) { return store(kept + first, V{}), V{}; });
      const Storage *scores = in_.read(b, t, read_end), *next_scores = in_.after(t);
      const Softmax<Real> softmax(gradient.sequence.frame(t));
      const int64_t width = width_;
      use([=](int64_t first) {
        fetch_scores_ahead<kStream>(scores, next_scores, width, first);
        const V probabilities = softmax.of_score(load(scores + first));
        store(kept + first, probabilities);
        return probabilities;
      });
    };
    for (int64_t t = stretch.begin - 1; t <= stretch.begin && stretch.begin < read_end; ++t) {
      reading(t, [&](auto probability_at) {
        write_row<false>(probabilities_[(t + 3) % 3], width_, probability_at);
      });
    }
    for (int64_t t = stretch.begin; t < stretch.end; ++t) {
      out_.write(b, t, stretch.end, [&](Storage* row) {
        if (t < read_end)
          return reading(t + 1, [&](auto next_at) { write_frame(gradient, t, row, next_at); });
        const V constant = splat<V>(gradient.constant(t));
        write_row<kStream>(row, width_, [=](int64_t) { return constant; });
      });
    }
    if constexpr (kStream) finish_streaming();
  }

 private:
  struct Slot {
    int32_t number, place;  // in the table, and in the tile
  };

  void find_slots(const Sequence<Real>& sequence) {
    for (int slot = 0; slot < sequence.class_slots; ++slot) {
      const int64_t at = sequence.column_of(slot);
      slots_[slot_count_] = {slot, int32_t(at - classes_.begin)};
      slot_count_ += at >= classes_.begin && at < classes_.end;
    }
  }

  template <class Next>
  COCO_INLINE void write_frame(const SequenceGradient<Real>& gradient, int64_t t, Storage* row,
                               Next next_at) const {
    const auto for_each_slot = [&](auto visit) {
      for (const Slot *slot = slots_, *end = slot + slot_count_; slot < end; ++slot)
        visit(slot->place, gradient.of_slot(t, slot->number));
    };
    // A streamed row is written only once, so its slots go in on the way. A class without one has
    // all its bits clear in `by_class`.
    Real* const by_class = by_class_;
    if constexpr (kStream)
      for_each_slot(
          [=](int64_t at, Real value) { by_class[at] = value == 0 ? Real(-0.0) : value; });
    const DenseGradient<Real> dense(gradient.sequence.frame(t), gradient.factor);
    const Real *previous = probabilities_[(t + 2) % 3], *current = probabilities_[t % 3];
    const Storage* next_row = out_.after(t);
    const int64_t width = width_;
    write_row<kStream>(row, width, [=](int64_t first) {
      fetch_gradient_ahead<kStream>(row, next_row, width, first);
      const V values = dense.of(load(previous + first), load(current + first), next_at(first));
      if constexpr (kStream) {
        const V slots = load(by_class + first);
        return bit_cast<Integers<Real>>(slots) == 0 ? values : slots;
      } else {
        return values;
      }
    });
    for_each_slot([=](int64_t at, Real value) {
      kStream ? void(by_class[at] = 0) : void(row[at] = narrow<Storage>(value));
    });
  }

  const Scatter job_;
  const Range classes_;
  Real* const by_class_;
  Slot* const slots_;
  int slot_count_ = 0;
  RowsInOrder<Storage> in_, out_;
  const int64_t width_;
  Real* probabilities_[3];  // frame t's are row t % 3
};

template <class Storage, bool kStream>
void scatter(const Context& context, const Scatter& job) {
  using Writer = StretchWriter<Storage, kStream>;
  const Tiling tiling(job.scores.classes);
  Arena measure;
  Writer(measure, job, tiling, {0, tiling.widest()});
  for_each_stretch(context, job.scores, tiling.count, measure.used(),
                   [&](int64_t b, Range frames, int64_t tile, Arena& arena) {
                     Writer(arena, job, tiling, tiling[tile]).write(b, frames);
                   });
}

}  // namespace

COCO_KERNEL(OverlapScatter) {
  with_storage(job.scores.values.dtype, [&](auto storage) {
    is_streamed(job, sizeof storage) ? scatter<decltype(storage), kCanStream>(context, job)
                                     : scatter<decltype(storage), false>(context, job);
  });
}

}  // namespace coco::COCO_TARGET

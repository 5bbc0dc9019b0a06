// The backward vocabulary pass: one read of the scores and one write of their gradient, which may
// overwrite them. Frames go in the gradient's memory order, so each fresh page is filled while the
// kernel's zeroing still has it in cache.
#include "cpu/runs.h"

namespace coco::COCO_TARGET {
namespace {

template <class Storage, class Value>
COCO_INLINE void write_row(Storage* gradient, int64_t width, Value value_at) {
  constexpr int kStep = kLanes<RealOf<Storage>>;
  const auto last = value_at(width - kStep);  // before its scores can be overwritten
  for (int64_t at = 0; at + kStep < width; at += kStep) store(gradient + at, value_at(at));
  store(gradient + width - kStep, last);
}

// A half-precision gradient is computed anew for each slot, so that it is rounded only once.
template <bool kSoftmax, bool kUniform, class Storage, class Real>
COCO_INLINE void subtract_occupancy(const Job& job, const Sequence<Real>& sequence, int64_t t,
                                    const FrameGradient<Real> frame, Storage* gradient) {
  constexpr int kStep = kLanes<Real>;

  const auto gradient_of = [&](int slot) -> Storage& {
    return gradient[class_of_slot(job, sequence, slot)];
  };
  if constexpr (sizeof(Storage) > 2) {
    for (int slot = frame.slots.begin; slot < frame.slots.end; ++slot)
      gradient_of(slot) -= frame.occupancy(sequence, t, slot);
  } else {
    for (int first = frame.slots.begin; first < frame.slots.end; first += kStep) {
      const int count = smaller<int>(kStep, frame.slots.end - first);
      Real scores[kStep] = {}, occupancy[kStep] = {};
      Storage rounded[kStep];
      for (int lane = 0; lane < count; ++lane) {
        scores[lane] = sequence.scores(first + lane)[t];
        occupancy[lane] = frame.occupancy(sequence, t, first + lane);
      }
      store(rounded, frame.template dense<kSoftmax, kUniform>(load(scores)) - load(occupancy));
      for (int lane = 0; lane < count; ++lane) gradient_of(first + lane) = rounded[lane];
    }
  }
}

template <class Storage, bool kSoftmax, bool kUniform>
void scatter_as(const Context& context, const Job& job, const Frames& scores, const Array& upstream,
                const Array& gradient) {
  using Real = RealOf<Storage>;
  Arena measure;
  Rows<Storage>(measure, job, scores.values);
  Rows<Storage>(measure, job, gradient);
  const bool across_batch =
      !scores.starts && gradient.stride[0] < gradient.stride[1] && job.batch > 1;
  for_each_run(context, job, scores, across_batch, 20 + 0.1 * job.classes, measure.used(),
               [&](const Run& run, Arena& arena) {
                 Rows<Storage> in(arena, job, scores.values), out(arena, job, gradient);
                 in.locate(scores, run);
                 out.locate(scores, run);
                 if constexpr (kSoftmax || kUniform) in.read();
                 for (int at = 0; at < run.count; ++at) {
                   const Sequence<Real> sequence(job, run.b[at]);
                   const FrameGradient<Real> frame(job, sequence, upstream, run.b[at], run.t[at]);
                   if (frame.reads_scores()) {
                     write_row(out[at], out.width, [frame, row = in[at]](int64_t first) {
                       return frame.template dense<kSoftmax, kUniform>(load(row + first));
                     });
                   } else {
                     write_row(
                         out[at], out.width,
                         [value = splat<Vector<Real>>(frame.constant)](int64_t) { return value; });
                   }
                   subtract_occupancy<kSoftmax, kUniform>(job, sequence, run.t[at], frame, out[at]);
                 }
                 out.write();
               });
}

}  // namespace

void scatter(const Context& context, const Job& job, const Frames& scores, const Array& upstream,
             const Array& gradient) {
  with_storage(scores.values.dtype, [&](auto storage) {
    with_flags(job.options.from_logits, job.options.label_smoothing > 0,
               [&](auto softmax, auto uniform) {
                 scatter_as<decltype(storage), decltype(softmax)::value, decltype(uniform)::value>(
                     context, job, scores, upstream, gradient);
               });
  });
}

}  // namespace coco::COCO_TARGET

// The backward vocabulary pass on CUDA. scatter.h has its maths. Slots are distinct classes, so
// their weights need no atomics.
#include "vocab/rows.cuh"
#include "vocab/scatter.h"

namespace coco::cuda {
namespace {

// The 16 bytes that begin `bytes` into `low` and go on in `high`. Registers cannot be indexed, so
// the words move by two, by one and by a half.
template <class Storage>
COCO_DEVICE Packet<Storage> splice(Packet<Storage> low, Packet<Storage> high, int bytes) {
  unsigned word[8];
#pragma unroll
  for (int at = 0; at < 8; ++at) word[at] = at < 4 ? low.word[at] : high.word[at - 4];
#pragma unroll
  for (int at = 0; at < 6; ++at) word[at] = bytes & 8 ? word[at + 2] : word[at];
#pragma unroll
  for (int at = 0; sizeof(Storage) <= 4 && at < 5; ++at)
    word[at] = bytes & 4 ? word[at + 1] : word[at];
#pragma unroll
  for (int at = 0; at < 4; ++at) {
    low.word[at] =
        sizeof(Storage) == 2 ? __funnelshift_r(word[at], word[at + 1], bytes % 4 * 8) : word[at];
  }
  return low;
}

// Writes the packets of `out` that cover `packed`, from read(first class), kAtOnce at a time.
template <int kAtOnce, class Storage, class Read, class Gradient>
COCO_DEVICE void map_packets(const Team& team, Range packed, Read read, Storage* out,
                             Gradient gradient_of) {
  constexpr int kSize = Packet<Storage>::kSize;
  constexpr unsigned kStep = kWarp * kSize;
  const unsigned end = packed.end;
  // Hot loop: writing a row, 16 bytes for each STG.128.
  for (unsigned first = first_class<kAtOnce, Storage>(team, packed); first < end;
       first += kAtOnce * kSize * team.size()) {
    Packet<Storage> packets[kAtOnce];
    // A packet past the end repeats the first, so that no load waits behind a branch.
#pragma unroll
    for (int at = 0; at < kAtOnce; ++at)
      packets[at] = read(first + at * kStep < end ? first + at * kStep : first);
#pragma unroll
    for (int at = 0; at < kAtOnce; ++at) {
      if (first + at * kStep >= end) break;
      const auto gradient_at = [&](int place) { return gradient_of(packets[at][place]); };
      Packet<Storage>::of(gradient_at).store(out + first + at * kStep);
    }
  }
}

// out = gradient_of(in). Without kReads, `in` is never touched.
template <bool kReads, class Storage, class Gradient>
COCO_DEVICE void map_row(const Team& team, int64_t classes, const Storage* in, int64_t in_stride,
                         Storage* out, int64_t out_stride, Gradient gradient_of) {
  using Packet = Packet<Storage>;
  Range packed = !kReads || in_stride == 1 ? packed_classes(out, classes, out_stride) : Range{0, 0};
  // A view that slices the classes can leave `in` aligned otherwise than `out`.
  if (const int lag = kReads ? misalignment(in + packed.begin) : 0; lag == 0) {
    const auto read = [=](unsigned first) { return kReads ? Packet::load(in + first) : Packet{}; };
    map_packets<kInFlight>(team, packed, read, out, gradient_of);
  } else {
    // The two packets that each is made of must lie within the row.
    if (packed.begin < lag) packed.begin += Packet::kSize;
    if (packed.end - lag + Packet::kSize > classes) packed.end -= Packet::kSize;
    if (packed.begin >= packed.end) packed = {0, 0};
    const auto read = [=](unsigned first) {
      const Storage* low = in + (first - lag);
      return splice(Packet::load(low), Packet::load(low + Packet::kSize), lag * sizeof(Storage));
    };
    map_packets<kInFlight / 2>(team, packed, read, out, gradient_of);
  }
  const auto map_one = [&](int64_t at) {
    out[at * out_stride] =
        narrow<Storage>(gradient_of(widen(kReads ? in[at * in_stride] : Storage{})));
  };
  for_each_class(team, {0, packed.begin}, map_one);
  for_each_class(team, {packed.end, classes}, map_one);
}

template <class Storage, bool kSoftmax, bool kUniform>
struct ScatterFrame {
  using Real = RealOf<Storage>;
  static constexpr bool kReads = kSoftmax || kUniform;
  static constexpr Build kBuild{Shared::nothing, Shared::nothing};

  // The slots' scores are put aside if the gradient is about to overwrite them.
  COCO_INLINE bool overwrites() const { return job.gradient.data == job.scores.values.data; }
  COCO_INLINE Storage* carve(Arena& hot, Arena&) const {
    return hot.take<Storage>(kReads && overwrites() ? job.table.most_slots : 0);
  }

  COCO_DEVICE void operator()(Team& team, int64_t b, int64_t t, Storage* put_aside) const {
    const auto sequence = Sequence<Real>::untrusted(job.table, b);
    const FrameGradient<Real> frame(sequence, {job, sequence, b}, t);
    const int64_t classes = job.scores.classes;
    const Storage* in = frame_start<Storage>(job.scores, job.scores.values, b, t);
    Storage* out = frame_start<Storage>(job.scores, job.gradient, b, t);
    const int64_t in_stride = job.scores.values.stride[2], out_stride = job.gradient.stride[2];
    const auto for_each_slot = [&](auto visit) {
      for_each_column(sequence, frame.slots.begin + team.rank(), frame.slots.end, team.size(),
                      visit);
    };
    const auto of_score = [&](Real score) {
      return frame.template of_score<kSoftmax, kUniform, Storage>(score);
    };
    if (kReads && overwrites()) {
      for_each_slot([&](int64_t at, int slot) { put_aside[slot] = in[at * in_stride]; });
      team.sync();
    }
    if (kReads && frame.reads_scores()) {
      map_row<true>(team, classes, in, in_stride, out, out_stride, of_score);
    } else {
      map_row<false>(team, classes, in, 0, out, out_stride, [&](Real) { return frame.constant; });
    }
    team.sync();  // another thread wrote the value that each slot replaces
    for_each_slot([&](int64_t at, int slot) {
      const Storage score = !kReads        ? Storage{}
                            : overwrites() ? put_aside[slot]
                                           : in[at * in_stride];
      out[at * out_stride] = narrow<Storage>(of_score(widen(score)) - frame.weight(slot));
    });
  }

  Scatter job;
};

}  // namespace

COCO_KERNEL(Scatter) {
  with_variant(job.table, job.scores, [&](auto storage, auto logits, auto smooths) {
    using Storage = decltype(storage);
    launch_frames<Storage>(
        context, ScatterFrame<Storage, decltype(logits)::value, decltype(smooths)::value>{job});
  });
}

}  // namespace coco::cuda

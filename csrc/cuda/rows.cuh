// How the vocabulary passes cover a frame: a block each, in 16-byte packets. Single classes come
// before the first aligned packet and after the last, and a strided row has only those.
#pragma once

#include "common/frame.h"
#include "cuda/launch.cuh"

namespace coco::cuda {

// Packets that a thread asks for before it uses any, to keep the memory system full.
constexpr int kInFlight = 4;

template <class Storage>
struct alignas(16) Packet {
  static constexpr int kSize = 16 / sizeof(Storage);
  Storage value[kSize];
};

template <class Storage>
COCO_DEVICE int misalignment(const Storage* address) {
  return reinterpret_cast<uintptr_t>(address) % 16 / sizeof(Storage);
}

// Through uint4, so that each is one instruction whatever the element type.
// A packet at or past `end` repeats the first, so that no load waits behind a branch.
template <class Storage>
COCO_DEVICE void load_packets(const Storage* row, unsigned first, unsigned step, unsigned end,
                              Packet<Storage>* packets) {
#pragma unroll
  for (int at = 0; at < kInFlight; ++at) {
    const unsigned start = first + at * step < end ? first + at * step : first;
    packets[at] = bit_cast<Packet<Storage>>(uint4{*reinterpret_cast<const uint4*>(row + start)});
  }
}

template <class Storage>
COCO_DEVICE void store_packet(Storage* to, Packet<Storage> packet) {
  *reinterpret_cast<uint4*>(to) = bit_cast<uint4>(packet);
}

// The classes of a row that whole, aligned packets cover.
template <class Storage>
COCO_DEVICE Range packed_classes(const Storage* row, int64_t classes, int64_t stride) {
  constexpr int kSize = Packet<Storage>::kSize;
  if (stride != 1) return {0, 0};
  const int64_t head = smaller<int64_t>((kSize - misalignment(row)) % kSize, classes);
  return {head, classes - (classes - head) % kSize};
}

template <class Visit>
COCO_DEVICE void for_each_class(const Team& team, Range classes, Visit visit) {
#pragma unroll 1
  for (int64_t at = classes.begin + team.rank(); at < classes.end; at += team.size()) visit(at);
}

// Runs body(team, job, scores, b, t) for each frame that `scores` holds.
template <class Storage, class Body>
struct EachFrame : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const int64_t b = scores.sequences.begin + item / job.frames, t = item % job.frames;
    const Range held = frames_held(job, scores, b);
    if (t >= held.begin && t < held.end) body(team, job, scores, b, t);
  }
  Job job;
  Frames scores;
  Body body;
};

// Double-precision exp spills under the 64 registers that ptxas would settle for.
template <class Body>
constexpr int kLeastResidents<EachFrame<double, Body>> = 1;

template <class Storage, class Body>
void launch_frames(const Context& context, const Job& job, const Frames& scores, Body body) {
  const int threads = threads_for(job.classes, 2 * kInFlight * Packet<Storage>::kSize, 256);
  launch(context, (scores.sequences.end - scores.sequences.begin) * job.frames, threads,
         EachFrame<Storage, Body>{{}, job, scores, body});
}

}  // namespace coco::cuda

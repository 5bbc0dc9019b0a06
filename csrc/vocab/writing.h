// How the CPU's backward passes write a row of the gradient.
#pragma once

#include "vocab/rows.h"

namespace coco::COCO_TARGET {

constexpr int64_t kCacheLine = 64;

// A gradient this large would leave the cache before anything read it.
inline bool is_streamed(const Scatter& job, int64_t element_bytes) {
  const double row_bytes = job.scores.classes * element_bytes;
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

// The hardware fetches nothing ahead across the end of a page, or of a row.
template <bool kStream, class Storage>
COCO_INLINE const Storage* ahead_of(const Storage* row, const Storage* next_row, int64_t width,
                                    int64_t first) {
  const int64_t ahead = smaller<int64_t>((kStream ? 4096 : 2048) / sizeof(Storage), width);
  return (first + ahead < width ? row : next_row - width) + first + ahead;
}

template <bool kStream, class Storage>
COCO_INLINE void fetch_scores_ahead(const Storage* row, const Storage* next_row, int64_t width,
                                    int64_t first) {
  __builtin_prefetch(ahead_of<kStream>(row, next_row, width, first), 0, kStream ? 2 : 3);
}

template <bool kStream, class Storage>
COCO_INLINE void fetch_gradient_ahead(const Storage* row, const Storage* next_row, int64_t width,
                                      int64_t first) {
  if constexpr (!kStream) __builtin_prefetch(ahead_of<kStream>(row, next_row, width, first));
}

}  // namespace coco::COCO_TARGET

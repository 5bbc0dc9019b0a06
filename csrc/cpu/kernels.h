// How the CPU kernels of one SIMD target share their items out among threads.
#pragma once

#include "common/sequence.h"
#include "common/stages.h"
#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace coco::COCO_TARGET {

// Calls body(item, arena) for every item, in parallel, each time with the thread's whole scratch.
template <class Body>
void for_each_item(const Context& context, const Work& work, const Body& body) {
  const ItemTask task = [](const void* closure, Range items, char* scratch) {
    for (int64_t item = items.begin; item < items.end; ++item) {
      Arena arena(scratch);
      (*static_cast<const Body*>(closure))(item, arena);
    }
  };
  run_items(context, work, task, &body);
}

// Calls solve(sequence, carve(arena, sequence)) for each sequence that is not poisoned.
template <class Carve, class Solve>
void solve_each(const Context& context, const Job& job, Range sequences,
                double nanoseconds_per_cell, Carve carve, Solve solve) {
  with_real(job.is_double, [&](auto real) {
    using Real = decltype(real);
    Work work{sequences.end - sequences.begin, 0, 0};
    for (int64_t b = sequences.begin; b < sequences.end; ++b) {
      const Sequence<Real> sequence(job, b);
      Arena measure;
      carve(measure, sequence);
      work.scratch_bytes = larger(work.scratch_bytes, measure.used());
      work.nanoseconds += nanoseconds_per_cell * (sequence.frames + 8.0) * (sequence.tokens + 16.0);
    }
    for_each_item(context, work, [&](int64_t item, Arena& arena) {
      const Sequence<Real> sequence(job, sequences.begin + item);
      if (!sequence.header(kPoisoned)) solve(sequence, carve(arena, sequence));
    });
  });
}

}  // namespace coco::COCO_TARGET

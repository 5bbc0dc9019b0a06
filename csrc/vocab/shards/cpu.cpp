#include "core/threads.h"
#include "vocab/shards/shards.h"

namespace coco::COCO_TARGET {
namespace {

template <class Job>
void exchange_frames(const Context& context, const Job& job) {
  const Table& table = job.table;
  const int64_t count = job.sequences.end - job.sequences.begin;
  Solo team;
  with_real(table.is_double, [&](auto real) {
    for_each_item(context, {count, (50.0 + table.most_slots) * count * table.most_frames, 0},
                  [&](int64_t item, Arena&) {
                    for (int64_t t = 0; t < table.most_frames; ++t)
                      exchange_frame<decltype(real)>(team, job, job.sequences.begin + item, t);
                  });
  });
}

}  // namespace

COCO_KERNEL(PackShard) { exchange_frames(context, job); }

COCO_KERNEL(JoinShards) { exchange_frames(context, job); }

}  // namespace coco::COCO_TARGET

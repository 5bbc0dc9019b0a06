#include "core/launch.cuh"
#include "vocab/shards/shards.h"

namespace coco::cuda {
namespace {

template <class Real, class Job>
struct ExchangeFrame : NoSpace {
  static constexpr Build kBuild{Shared::nothing, Shared::nothing, true};

  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const int64_t frames = job.table.most_frames;
    exchange_frame<Real>(team, job, job.sequences.begin + item / frames, item % frames);
  }

  Job job;
};

template <class Job>
void exchange_frames(const Context& context, const Job& job) {
  const Table& table = job.table;
  with_real(table.is_double, [&](auto real) {
    launch(context, (job.sequences.end - job.sequences.begin) * table.most_frames,
           threads_for(table.most_slots, 4), ExchangeFrame<decltype(real), Job>{{}, job});
  });
}

}  // namespace

COCO_KERNEL(PackShard) { exchange_frames(context, job); }

COCO_KERNEL(JoinShards) { exchange_frames(context, job); }

}  // namespace coco::cuda

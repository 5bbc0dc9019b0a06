#include "core/launch.cuh"
#include "objective/alignment.h"
#include "objective/own_input.h"
#include "objective/reduce.cuh"
#include "vocab/slots.h"

namespace coco::cuda {
namespace {

template <class Real>
struct StartSequence {
  static constexpr Build kBuild{Shared::nothing, Shared::hot};
  COCO_INLINE SlotNumbering carve(Arena& hot, Arena&) const { return {hot, job.table}; }
  COCO_DEVICE void operator()(Team& team, int64_t b, const SlotNumbering& numbering) const {
    start_sequence<Real>(team, job.table, job.labels, b, numbering);
    if (team.leads()) store_shares<Real>(job, b, 1);
  }
  Prepare job;
};

template <class Real>
struct ShareByTokenCount : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t, NoSpace) const {
    share_by_token_count<Real>(team, job);
  }
  Prepare job;
};

template <class Real>
struct WriteSequence : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t b, NoSpace) const {
    write_alignment<Real>(team, job, b);
  }
  WriteAlignment job;
};

template <class Real>
struct WriteGradientRow : NoSpace {
  static constexpr Build kBuild{Shared::nothing, Shared::nothing, true};
  COCO_DEVICE void operator()(Team& team, int64_t row, NoSpace) const {
    write_input_gradient<Real>(team, job, row);
  }
  InputGradient job;
};

}  // namespace

COCO_KERNEL(Prepare) {
  const Table& table = job.table;
  with_real(table.is_double, [&](auto real) {
    using Real = decltype(real);
    launch(context, table.batch, threads_for(larger(table.most_tokens, table.most_frames / 8), 1),
           StartSequence<Real>{job});
    if (job.reduction == Reduction::token_mean)
      launch(context, 1, threads_for(table.batch, 1), ShareByTokenCount<Real>{{}, job});
  });
}

void start_reduction(const Context& context, const Reduce& job) {
  if (!job.loss) return;
  with_real(job.table.is_double,
            [&](auto real) { start(context, plan_reduction<decltype(real)>(context, job)); });
}

COCO_KERNEL(Reduce) { start_reduction(context, job); }

COCO_KERNEL(InputGradient) {
  with_real(job.table.is_double, [&](auto real) {
    launch(context, job.table.batch * job.input.rows, threads_for(job.input.width, 8),
           WriteGradientRow<decltype(real)>{{}, job});
  });
}

COCO_KERNEL(WriteAlignment) {
  with_real(job.table.is_double, [&](auto real) {
    launch(context, job.table.batch, threads_for(job.table.frames, 2),
           WriteSequence<decltype(real)>{{}, job});
  });
}

}  // namespace coco::cuda

// The CUDA kernel table, and the stages that are shared code with a launch around it.
#include "common/axe.h"
#include "common/emit.h"
#include "common/glance.h"
#include "common/prepare.h"
#include "cuda/launch.cuh"

namespace coco::cuda {
namespace {

template <class Real>
struct Prepare {
  COCO_INLINE PrepareSpace carve(Arena& hot, Arena&) const { return {hot, job}; }
  COCO_DEVICE void operator()(Team& team, int64_t b, const PrepareSpace& space) const {
    prepare_sequence<Real>(team, job, labels, b, space);
  }
  Job job;
  Labels labels;
};

template <class Real>
struct ScaleByTokenCount : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t, NoSpace) const {
    scale_by_token_count<Real>(team, job);
  }
  Job job;
};

template <class Real>
struct Axe {
  COCO_INLINE AxeSpace<Real> carve(Arena& hot, Arena& bulk) const {
    return {hot, bulk, job.frames, job.tokens, job.slots};
  }
  COCO_DEVICE void operator()(Team& team, int64_t item, const AxeSpace<Real>& space) const {
    const Sequence<Real> sequence(job, first + item);
    if (!sequence.header(kPoisoned)) solve_axe(team, job, sequence, space);
  }
  Job job;
  int64_t first;
};

template <class Real>
struct Reduce : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t, NoSpace) const {
    reduce_losses(team, job, loss);
  }
  Job job;
  Real* loss;
};

template <class Real>
struct Emit : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t b, NoSpace) const {
    emit_alignment<Real>(team, job, b, out);
  }
  Job job;
  Alignment out;
};

struct PickGlances : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t b, NoSpace) const { pick_glances(team, job, b); }
  Glance job;
};

void prepare(const Context& context, const Job& job, const Labels& labels) {
  if (job.batch == 0) return;
  with_real(job.is_double, [&](auto real) {
    using Real = decltype(real);
    const DeviceGuard guard(context.device);
    const auto stream = static_cast<cudaStream_t>(context.stream);
    check(cudaMemsetAsync(job.index, 0, job.batch * kIndexRows * job.index_width * sizeof(int32_t),
                          stream));
    check(cudaMemsetAsync(job.table, 0, job.batch * job.table_rows * job.table_width * sizeof(Real),
                          stream));
    launch(context, job.batch, threads_for(job.index_width, 4), Prepare<Real>{job, labels});
    if (job.options.reduction == Reduction::token_mean)
      launch(context, 1, threads_for(job.batch, 1), ScaleByTokenCount<Real>{{}, job});
  });
}

void reduce(const Context& context, const Job& job, void* loss) {
  with_real(job.is_double, [&](auto real) {
    using Real = decltype(real);
    launch(context, 1, threads_for(job.batch, 1), Reduce<Real>{{}, job, static_cast<Real*>(loss)});
  });
}

void emit(const Context& context, const Job& job, const Alignment& out) {
  with_real(job.is_double, [&](auto real) {
    launch(context, job.batch, threads_for(job.frames, 2), Emit<decltype(real)>{{}, job, out});
  });
}

void glance(const Context& context, const Glance& job) {
  launch(context, job.batch, threads_for(job.frames, 4), PickGlances{{}, job});
}

}  // namespace

void solve_axe(const Context& context, const Job& job, Range sequences) {
  with_real(job.is_double, [&](auto real) {
    launch(context, sequences.end - sequences.begin,
           threads_for(smaller(job.frames, job.tokens), 1),
           Axe<decltype(real)>{job, sequences.begin});
  });
}

extern const Kernels kKernels{prepare, gather, solve, reduce, scatter, emit, assign, glance};

}  // namespace coco::cuda

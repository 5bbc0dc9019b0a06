// This target's kernel table, and the stages that are shared code with a loop around it.
#include "cpu/kernels.h"

#include "common/axe.h"
#include "common/emit.h"
#include "common/glance.h"
#include "common/prepare.h"

namespace coco::COCO_TARGET {
namespace {

template <class Real>
void prepare_as(const Context& context, const Job& job, const Labels& labels) {
  const size_t index_bytes = kIndexRows * job.index_width * sizeof(int32_t);
  const size_t table_bytes = job.table_rows * job.table_width * sizeof(Real);

  Arena measure;
  PrepareSpace(measure, job);
  const Work work{job.batch, job.batch * (8.0 * job.tokens + 0.02 * table_bytes), measure.used()};
  Solo team;
  for_each_item(context, work, [&](int64_t b, Arena& arena) {
    memset(reinterpret_cast<char*>(job.index) + b * index_bytes, 0, index_bytes);
    memset(static_cast<char*>(job.table) + b * table_bytes, 0, table_bytes);
    prepare_sequence<Real>(team, job, labels, b, PrepareSpace(arena, job));
  });
  if (job.options.reduction == Reduction::token_mean) scale_by_token_count<Real>(team, job);
}

void prepare(const Context& context, const Job& job, const Labels& labels) {
  with_real(job.is_double, [&](auto real) { prepare_as<decltype(real)>(context, job, labels); });
}

template <class Real>
AxeSpace<Real> carve_axe(Arena& arena, const Sequence<Real>& sequence) {
  return {arena, arena, sequence.frames, sequence.tokens, sequence.slots};
}

void reduce(const Context&, const Job& job, void* loss) {
  Solo team;
  with_real(job.is_double,
            [&](auto real) { reduce_losses(team, job, static_cast<decltype(real)*>(loss)); });
}

void emit(const Context& context, const Job& job, const Alignment& out) {
  Solo team;
  with_real(job.is_double, [&](auto real) {
    for_each_item(context, {job.batch, 2.0 * job.batch * job.frames, 0},
                  [&](int64_t b, Arena&) { emit_alignment<decltype(real)>(team, job, b, out); });
  });
}

void glance(const Context& context, const Glance& job) {
  Solo team;
  for_each_item(context, {job.batch, 2.0 * job.batch * job.frames, 0},
                [&](int64_t b, Arena&) { pick_glances(team, job, b); });
}

}  // namespace

void solve_axe(const Context& context, const Job& job, Range sequences) {
  solve_each(
      context, job, sequences, 1.0,
      [](Arena& arena, const auto& sequence) { return carve_axe(arena, sequence); },
      [&](const auto& sequence, const auto& space) {
        Solo team;
        solve_axe(team, job, sequence, space);
      });
}

extern const Kernels kKernels{prepare, gather, solve, reduce, scatter, emit, assign, glance};

}  // namespace coco::COCO_TARGET

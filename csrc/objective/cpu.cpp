#include "core/threads.h"
#include "objective/alignment.h"
#include "objective/own_input.h"
#include "objective/terms.h"
#include "vocab/slots.h"

namespace coco::COCO_TARGET {

COCO_KERNEL(Prepare) {
  const Table& table = job.table;
  Arena measure;
  SlotNumbering(measure, table);
  const Work work{table.batch, table.batch * (20.0 + 6 * table.most_tokens + table.most_frames),
                  measure.used()};
  with_real(table.is_double, [&](auto real) {
    using Real = decltype(real);
    Solo team;
    for_each_item(context, work, [&](int64_t b, Arena& arena) {
      start_sequence<Real>(team, table, job.labels, b, SlotNumbering(arena, table));
      store_shares<Real>(job, b, 1);
    });
    if (job.reduction == Reduction::token_mean) share_by_token_count<Real>(team, job);
  });
}

COCO_KERNEL(Reduce) {
  Solo team;
  with_real(job.table.is_double, [&](auto real) { reduce_losses<decltype(real)>(team, job); });
}

COCO_KERNEL(InputGradient) {
  const int64_t rows = job.table.batch * job.input.rows;
  Solo team;
  with_real(job.table.is_double, [&](auto real) {
    for_each_item(
        context, {rows, rows * (20 + 0.3 * job.input.width), 0},
        [&](int64_t row, Arena&) { write_input_gradient<decltype(real)>(team, job, row); });
  });
}

COCO_KERNEL(WriteAlignment) {
  Solo team;
  with_real(job.table.is_double, [&](auto real) {
    for_each_item(context, {job.table.batch, 2.0 * job.table.batch * job.table.frames, 0},
                  [&](int64_t b, Arena&) { write_alignment<decltype(real)>(team, job, b); });
  });
}

}  // namespace coco::COCO_TARGET

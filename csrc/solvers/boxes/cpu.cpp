#include "core/storage.h"
#include "core/threads.h"
#include "solvers/boxes/boxes.h"

namespace coco::COCO_TARGET {

COCO_KERNEL(BoxCosts) {
  Solo team;
  with_real(job.is_double, [&](auto real) {
    for_each_item(context, {job.images * job.most_boxes, 2.0 * job.boxes * job.queries, 0},
                  [&](int64_t row, Arena&) { write_box_costs<decltype(real)>(team, job, row); });
  });
}

}  // namespace coco::COCO_TARGET

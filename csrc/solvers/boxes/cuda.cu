#include "core/launch.cuh"
#include "solvers/boxes/boxes.h"

namespace coco::cuda {
namespace {

template <class Real>
struct CostsOfBox : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t row, NoSpace) const {
    write_box_costs<Real>(team, job, row);
  }
  BoxCosts job;
};

}  // namespace

COCO_KERNEL(BoxCosts) {
  with_real(job.is_double, [&](auto real) {
    launch(context, job.images * job.most_boxes, threads_for(job.queries, 1),
           CostsOfBox<decltype(real)>{{}, job});
  });
}

}  // namespace coco::cuda

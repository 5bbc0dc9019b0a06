#include "python/loss_call.h"
#include "solvers/ctc/params.h"

namespace coco::python {

COCO_BINDING(module) {
  define_loss(
      module, "ctc_loss",
      +[](LossCall& call, int64_t blank, bool merge_repeats, std::optional<int64_t> wildcard) {
        call.labels.wildcard = wildcard;
        return call.with_blank(blank).solve<CtcAndReduce>(Term<Ctc>{{{}, !merge_repeats}});
      });
}

}  // namespace coco::python

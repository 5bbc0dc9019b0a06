#include "python/align_call.h"
#include "solvers/best_path/params.h"

namespace coco::python {
namespace {

py::object ctc_align(AlignCall& call, int64_t blank, bool merge_repeats,
                     std::optional<int64_t> wildcard) {
  call.labels.wildcard = wildcard;
  return call.with_blank(blank).solve(BestPath{{}, !merge_repeats});
}

py::object ctc_token_spans(AlignCall& call, int64_t blank, bool merge_repeats,
                           std::optional<int64_t> wildcard) {
  call.labels.wildcard = wildcard;
  Source& source = call.with_blank(blank).source;
  Driver driver(source, call.labels, call.from_logits, 0, false);
  const int64_t width = driver.target_width();
  const Output start = source.backend.empty(source.shape(width), Dtype::i64);
  const Output end = source.backend.empty(source.shape(width), Dtype::i64);
  const Output confidence = source.backend.empty(source.shape(width), source.real());
  const WriteSpans write{driver.table, width, start.as<int64_t>(), end.as<int64_t>(),
                         confidence.data};
  driver.run(
      Reduction::none, false, [&] { source.backend.run(write); },
      Term<BestPath>{{{}, !merge_repeats}});
  return py::make_tuple(start.tensor, end.tensor, confidence.tensor);
}

}  // namespace

COCO_BINDING(module) {
  define_aligner(module, "ctc_align", ctc_align);
  define_aligner(module, "ctc_token_spans", ctc_token_spans);
}

}  // namespace coco::python

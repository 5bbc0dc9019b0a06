#include "python/source.h"
#include "solvers/greedy/params.h"

namespace coco::python {

namespace {

py::object ctc_greedy_decode(const Tensor& values, const py::object& chunks, bool batch_first,
                             const Lengths& input_lengths, int64_t blank, double blank_penalty,
                             bool merge_repeats) {
  Source source(values, chunks, batch_first);
  Backend& backend = source.backend;
  check_blank(blank, source.classes);
  moderate(blank_penalty, "blank_penalty");
  source.longest_input(input_lengths);
  source.skip_padding(input_lengths);
  const Array lengths = backend.place(input_lengths);
  const Output tokens = backend.empty(source.shape(source.frames), Dtype::i64);
  const Output counts = backend.empty(source.shape(), Dtype::i64);
  source.read(source.all(), [&](const Frames& scores) {
    backend.run(BestClasses{scores, lengths, blank, blank_penalty, tokens.as<int64_t>()});
  });
  backend.run(Collapse{source.batch, source.frames, lengths, blank, merge_repeats,
                       tokens.as<int64_t>(), counts.as<int64_t>()});
  return py::make_tuple(tokens.tensor, counts.tensor);
}

}  // namespace

COCO_BINDING(module) { define(module, "ctc_greedy_decode", ctc_greedy_decode); }

}  // namespace coco::python

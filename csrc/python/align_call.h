// What all aligners share. An aligner's binding names its own options and its solver.
#pragma once

#include "python/driver.h"

namespace coco::python {

struct AlignCall {
  // Frames without a token then get the blank as their label.
  AlignCall& with_blank(int64_t blank) {
    check_blank(labels.blank = blank, source.classes);
    return *this;
  }

  // The three fields of an Alignment.
  template <class Solver>
  py::object solve(const Solver& solver) {
    static_assert(Solver::kForm == kPath);
    Backend& backend = source.backend;
    Driver driver(source, labels, from_logits, 0, false);
    const Output frame_labels = backend.empty(source.shape(source.frames), Dtype::i64);
    const Output target_index = backend.empty(source.shape(source.frames), Dtype::i64);
    const Output score = backend.empty(source.shape(), source.real());
    const WriteAlignment write{driver.table,
                               labels.blank,
                               frame_labels.as<int64_t>(),
                               target_index.as<int64_t>(),
                               score.data,
                               labels.wildcard.value_or(0)};
    driver.run(Reduction::none, false, [&] { backend.run(write); }, Term<Solver>{solver});
    return py::make_tuple(frame_labels.tensor, target_index.tensor, score.tensor);
  }

  Source& source;
  GivenLabels labels;
  bool from_logits;
};

// The shared arguments are in the order of coco_loss/alignment.py.
template <class... Options>
void define_aligner(py::module_& module, const char* name,
                    py::object (*align)(AlignCall&, Options...)) {
  define(module, name,
         [align](const Tensor& values, const py::object& chunks, bool batch_first, bool from_logits,
                 const Lengths& input_lengths, const Tensor& targets, const Lengths& target_lengths,
                 Options... options) {
           Source source(values, chunks, batch_first);
           AlignCall call{source, {targets, input_lengths, target_lengths}, from_logits};
           return align(call, options...);
         });
}

}  // namespace coco::python

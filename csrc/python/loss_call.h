// What all losses share. A loss's binding names its own options and lists its terms.
#pragma once

#include <string_view>

#include "python/driver.h"

namespace coco::python {

inline Reduction reduction_named(std::string_view name) {
  if (name == "mean") return Reduction::mean;
  if (name == "sum") return Reduction::sum;
  if (name == "none") return Reduction::none;
  if (name == "token_mean") return Reduction::token_mean;
  refuse("reduction must be one of ('none', 'sum', 'mean', 'token_mean'), not {!r}", name);
}

inline Shape shape_of_terms(const Source& source) {
  return source.is_batched ? Shape(true, kForms, source.batch) : Shape(true, kForms);
}

struct Reducing {
  void operator()() const { backend.run(job); }
  Backend& backend;
  Reduce job;
};

struct LossCall {
  LossCall& with_blank(int64_t blank) {
    check_blank(labels.blank = blank, source.classes);
    return *this;
  }

  LossCall& with_mask(const std::optional<Tensor>& mask) {
    labels.mask = mask ? &*mask : nullptr;
    return *this;
  }

  // The result is then (form, B).
  LossCall& with_terms_apart() {
    if (reduction != Reduction::none) refuse("reduction must be 'none' for terms that stay apart");
    terms_are_apart = true;
    return *this;
  }

  // For the solver's member `input`. The two arguments end the binding's own options.
  OwnInput take_input(const Tensor& input, bool needs_its_gradient, const char* name,
                      Entries entries) {
    const OwnInput placed = place_input(source, input, name, entries, &labels.targets);
    expect_input_gradient(input, needs_its_gradient);
    return placed;
  }

  // The same for an input that the binding has placed itself.
  void expect_input_gradient(const Tensor& input, bool is_needed) {
    if (!is_needed) return;
    needs_gradient = true;
    if (input.count > int64_t{1} << 56) throw std::bad_alloc();
    input_bytes = bytes_of_input_weights(input.count, bytes_of(source.real()));
  }

  // The loss, the state, and a bound on the targets' lengths.
  template <class Joint = void, class... Solvers>
  py::object solve(const Term<Solvers>&... terms) {
    Driver driver(source, labels, from_logits, label_smoothing, is_traced, input_bytes);
    driver.token_counts = token_counts;
    const Shape shape = terms_are_apart                ? shape_of_terms(source)
                        : reduction == Reduction::none ? source.shape()
                                                       : Shape(false, 0);
    const Output loss = source.backend.empty(shape, source.real());
    const Reduce reduce{driver.table, reduction, terms_are_apart, zero_infinity, loss.data};
    driver.run<Joint>(reduction, needs_gradient, Reducing{source.backend, reduce}, terms...);
    return py::make_tuple(loss.tensor, driver.state(), driver.table.most_tokens);
  }

  Source& source;
  GivenLabels labels;
  bool needs_gradient, is_traced, from_logits;
  Reduction reduction;
  bool zero_infinity;
  double label_smoothing;
  bool terms_are_apart = false;
  Array token_counts{};  // see Prepare
  int64_t input_bytes = 0;
};

// The shared arguments are in the order of coco_loss/_core/losses.py.
template <class... Options>
void define_loss(py::module_& module, const char* name, py::object (*loss)(LossCall&, Options...)) {
  define(module, name,
         [loss](const Tensor& values, const py::object& chunks, bool needs_gradient, bool is_traced,
                bool batch_first, bool from_logits, const Lengths& input_lengths,
                const Tensor& targets, const Lengths& target_lengths, double label_smoothing,
                std::string_view reduction, bool zero_infinity, Options... options) {
           Source source(values, chunks, batch_first);
           LossCall call{source,         {targets, input_lengths, target_lengths},
                         needs_gradient, is_traced,
                         from_logits,    reduction_named(reduction),
                         zero_infinity,  label_smoothing};
           return loss(call, options...);
         });
}

}  // namespace coco::python

// The backward pass of every loss, and the size of a state for tracing.
#include "python/backward.h"
#include "python/loss_call.h"

namespace coco::python {
namespace {

// The shape of `upstream` tells how the loss was reduced.
py::object loss_backward(const Tensor& values, const py::object& chunks, const Tensor& upstream,
                         const Tensor& state, int64_t tokens, bool batch_first, bool from_logits,
                         double label_smoothing) {
  Source source(values, chunks, batch_first);
  const bool terms_are_apart = upstream.dims > source.is_batched;
  check_upstream(source, upstream,
                 terms_are_apart ? shape_of_terms(source) : Shape(upstream.dims > 0, source.batch));
  Array by_form_and_sequence = upstream.array(source.is_batched ? 2 : 1);
  return Backward(source, state, tokens, from_logits, label_smoothing, Backward::kReadOnly)
      .scatter(by_form_and_sequence, terms_are_apart);
}

// The gradient of a solver's own input, beside `upstream`. Only the input's shape and type are
// read.
py::object input_backward(const Tensor& input, const Tensor& upstream, const Tensor& state,
                          double label_smoothing, bool pairs_frames) {
  Backend backend(upstream);
  const Entries entries = pairs_frames ? Entries::later_frames : Entries::tokens;
  check_floats(input, "input");
  const int batch_dims = input.dims - own_dims(entries);
  if (batch_dims < 0 || batch_dims > 1 || input.size[input.dims - 1] > kMostLength ||
      input.size[batch_dims] != input.size[input.dims - 1])
    refuse("input must be {}, not {}", pairs_frames ? "(B, T, T)" : "(B, S)", input.shape());
  const int64_t batch = batch_dims ? input.size[0] : 1, width = input.size[input.dims - 1];
  const bool is_real = upstream.dtype == Dtype::f32 || upstream.dtype == Dtype::f64;
  if (!is_real || !Shape(upstream.dims > 0, batch).fits(upstream)) {
    refuse("upstream must be the gradient of a loss on this input, not {} {}", upstream.shape(),
           upstream.torch_dtype());
  }
  const double weight_bytes = bytes_of_input_weights<double>(input.count, bytes_of(upstream.dtype));
  check_state(backend, state, double(batch) * host::kHeaderBytes + weight_bytes);
  Output copy;
  Table table{};
  table.batch = batch;
  table.most_frames = pairs_frames ? width : kMostLength;
  table.most_tokens = pairs_frames ? kMostLength : width;
  table.most_slots = kMostClasses;
  table.is_double = upstream.dtype == Dtype::f64;
  table.label_smoothing = fraction(label_smoothing, "label_smoothing");
  table.state = aligned_state(backend, state, false, copy);
  table.state_bytes = state.count;
  const Output gradient = backend.empty(
      pairs_frames ? Shape(batch_dims, batch, width, width) : Shape(batch_dims, batch, width),
      input.dtype);
  OwnInput own = own_input_of(input, {gradient.data, input.dtype, {}}, entries);
  own.weights = input_weights_in(table.state, state.count, weight_bytes);
  backend.run(InputGradient{table, entries, own, upstream.array(2)});
  return gradient.tensor;
}

// An integer of Python's, or a symbolic one of torch's.
struct Symbolic {
  explicit Symbolic(int64_t number) : value(py::int_(number)) {}
  explicit Symbolic(py::object given) : value(std::move(given)) {}
  Symbolic operator+(const Symbolic& other) const { return Symbolic(value + other.value); }
  Symbolic operator*(const Symbolic& other) const { return Symbolic(value * other.value); }
  py::object value;
};

// torch.compile keeps this size in its cache on disk, by the operator's arguments. So a release
// that changes it must also change the schemas.
py::object traced_state_bytes(py::object batch, py::object frames, py::object classes,
                              py::object tokens, int real_bytes) {
  const auto smaller = [](const Symbolic& a, const Symbolic& b) {
    return Symbolic(torch().module.attr("sym_min")(a.value, b.value));
  };
  return state_bytes(Symbolic(batch), Symbolic(frames), Symbolic(classes), Symbolic(frames),
                     Symbolic(tokens), real_bytes, smaller)
      .value;
}

py::object traced_input_bytes(py::object count, int real_bytes) {
  return bytes_of_input_weights(Symbolic(count), real_bytes).value;
}

}  // namespace

COCO_BINDING(module) {
  define(module, "loss_backward", loss_backward);
  define(module, "input_backward", input_backward);
  module.def("traced_state_bytes", traced_state_bytes);
  module.def("traced_input_bytes", traced_input_bytes);
}

}  // namespace coco::python

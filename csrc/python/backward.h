// The backward pass of every operation on the small table: from its state to the scores' gradient.
#pragma once

#include "python/driver.h"

namespace coco::python {

inline void check_upstream(const Source& source, const Tensor& upstream, const Shape& shape) {
  if (!shape.fits(upstream) || upstream.dtype != source.real() ||
      upstream.device != source.backend.device()) {
    refuse("upstream must be {} {} beside the scores, not {} {} on {}", shape.tuple(),
           torch().dtypes[int(source.real())], upstream.shape(), upstream.torch_dtype(),
           upstream.torch_device());
  }
}

// A hook on saved tensors may hand back any view. `copy` keeps what stands in for such a one.
inline char* aligned_state(const Backend& backend, const Tensor& state, bool must_copy,
                           Output& copy) {
  if (!must_copy && state.stride[0] == 1 && reinterpret_cast<uintptr_t>(state.data) % 64 == 0)
    return static_cast<char*>(state.data);
  copy = backend.empty(Shape(true, state.count), Dtype::u8);
  copy.tensor.attr("copy_")(state.object);
  return copy.as<char>();
}

inline void check_state(const Backend& backend, const Tensor& state, double least_bytes) {
  if (state.dims != 1 || state.dtype != Dtype::u8 || state.count < least_bytes ||
      state.device != backend.device()) {
    refuse("state must be the one that these scores gave, not {} {} on {}", state.shape(),
           state.torch_dtype(), state.torch_device());
  }
}

class Backward {
 public:
  enum Access { kReadOnly, kOwnCopy };

  // `tokens` bounds the targets' lengths.
  Backward(Source& source, const Tensor& state, int64_t tokens, bool from_logits,
           double label_smoothing, Access access)
      : source_(source) {
    if (tokens < 0) refuse("tokens must not be negative, but is {}", tokens);
    table = table_of(source, source.frames, std::min(tokens, kMostLength), from_logits,
                     label_smoothing);
    const double least =
        host::bytes_before_lists<double>(table.batch, table.frames, bytes_of(source.real()));
    check_state(source.backend, state, least + host::kTrailingBytes);
    table.state = aligned_state(source.backend, state, access == kOwnCopy, copy_);
    table.state_bytes = state.count;
  }

  template <class Pass = Scatter>
  py::object scatter(const Array& upstream, bool terms_are_apart) {
    return source_.write(source_.all(), [&](const Frames& scores, const Array& gradient) {
      source_.backend.run(Pass{Scatter{table, scores, upstream, terms_are_apart, gradient}});
    });
  }

  Table table;

 private:
  Source& source_;
  Output copy_;
};

}  // namespace coco::python

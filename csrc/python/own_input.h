// A solver's own differentiable input. The weights on it follow the table in the call's state.
#pragma once

#include "objective/params.h"
#include "python/source.h"

namespace coco::python {

// The weights start on a cache line, and a whole vector can be loaded from any of them.
constexpr int kInputAlignment = 64;

template <class Int>
Int bytes_of_input_weights(Int count, int real_bytes) {
  return count * Int(real_bytes) + Int(2 * kInputAlignment);
}

inline void* input_weights_in(char* state, int64_t state_bytes, int64_t weight_bytes) {
  return state + (state_bytes - weight_bytes + kInputAlignment) / kInputAlignment * kInputAlignment;
}

inline int own_dims(Entries entries) { return entries == Entries::tokens ? 1 : 2; }

inline void check_floats(const Tensor& input, const char* name) {
  if (!is_float(input.dtype))
    refuse_type("{} must be float16, bfloat16, float32 or float64, not {}", name,
                input.torch_dtype());
}

// `values` has the input's own dimensions, after the batch's if it has that.
inline OwnInput own_input_of(const Tensor& input, Array values, Entries entries) {
  const int64_t width = input.size[input.dims - 1];
  if (entries == Entries::later_frames) return {values, width, width, nullptr};
  std::swap(values.stride[0], values.stride[1]);
  return {values, 1, width, nullptr};
}

// Checks it, and puts it on the scores' device. An input by token needs padded `targets`.
inline OwnInput place_input(Source& source, const Tensor& input, const char* name, Entries entries,
                            const Tensor* targets = nullptr) {
  check_floats(input, name);
  if (entries == Entries::tokens) {
    if (!input.has_shape_of(*targets) || input.dims < 1 || input.dims > 2)
      refuse("{} must be {}, like the labels, not {}", name, targets->shape(), input.shape());
  } else if (const Shape shape = source.shape(source.frames, source.frames); !shape.fits(input)) {
    refuse("{} must be {} to match log_probs, not {}", name, shape.tuple(), input.shape());
  }
  return own_input_of(input, source.backend.place(input, 3), entries);
}

template <class Solver, class = void>
constexpr bool kHasInput = false;
template <class Solver>
constexpr bool kHasInput<Solver, std::void_t<decltype(Solver::input)>> = true;

}  // namespace coco::python

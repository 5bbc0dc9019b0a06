// Reading a solver's own input, and turning the weights on it into its gradient.
#pragma once

#include "core/storage.h"
#include "objective/params.h"
#include "vocab/scatter.h"

namespace coco::COCO_TARGET {

// For a solver that reads each value once. `with_storage` suits a loop that should be vectorised.
template <class Real>
COCO_INLINE Real load_input(const OwnInput& input, int64_t b, int64_t row, int64_t column) {
  const Array& values = input.values;
  const int64_t at = b * values.stride[0] + row * values.stride[1] + column * values.stride[2];
  switch (values.dtype) {
    case Dtype::f16: return widen(static_cast<const Half*>(values.data)[at]);
    case Dtype::bf16: return widen(static_cast<const BFloat*>(values.data)[at]);
    case Dtype::f32: return static_cast<const float*>(values.data)[at];
    default: return static_cast<const double*>(values.data)[at];
  }
}

template <class Real>
COCO_INLINE Real* input_weights(const OwnInput& input, int64_t b, int64_t row = 0) {
  return static_cast<Real*>(input.weights) + (b * input.rows + row) * input.width;
}

template <class Storage, class Team, class Real>
COCO_INLINE void write_gradient_row(Team& team, Storage* __restrict__ gradient, int64_t width,
                                    Range used, const Real* __restrict__ weights,
                                    const Factors<Real>& factors) {
  const auto fill = [&](int64_t begin, int64_t end, auto value_at) {
    for (int64_t at = begin + team.rank(); at < end; at += team.size())
      gradient[at] = narrow<Storage>(value_at(at));
  };
  const auto zero = [](int64_t) { return Real(0); };
  const Real factor = factors.dense;
  fill(0, used.begin, zero);
  if (factors.is_poisoned) {
    fill(used.begin, used.end, [](int64_t) { return Real(kNotANumber); });
  } else if (factor == 0) {
    fill(used.begin, used.end, zero);
  } else {
    fill(used.begin, used.end, [&](int64_t at) { return 0 - factor * weights[at]; });
  }
  fill(used.end, width, zero);
}

// `item` counts the rows of all sequences.
template <class Real, class Team>
COCO_INLINE void write_input_gradient(Team& team, const InputGradient& job, int64_t item) {
  const OwnInput& input = job.input;
  const int64_t b = item / input.rows, row = item % input.rows;
  const auto sequence = Sequence<Real>::untrusted(job.table, b);
  const Factors<Real> factors(Scatter{job.table, {}, job.upstream, false, {}}, sequence, b);
  const Range used = job.entries == Entries::tokens
                         ? Range{0, sequence.tokens}
                         : Range{smaller<int64_t>(row + 1, sequence.frames), sequence.frames};
  const auto write = [&](auto storage) {
    write_gradient_row(team,
                       static_cast<decltype(storage)*>(input.values.data) + item * input.width,
                       input.width, used, input_weights<Real>(input, b, row), factors);
  };
  switch (input.values.dtype) {
    case Dtype::f16: return write(Half{});
    case Dtype::bf16: return write(BFloat{});
    case Dtype::f32: return write(float{});
    default: return write(double{});
  }
}

}  // namespace coco::COCO_TARGET

#pragma once

#include "objective/params.h"

namespace coco {

struct Ctc {
  static constexpr Form kForm = kDense;
  Task task;
  bool keeps_repeats;  // instead of merging them
};

// For a back end that does better by taking the two together.
struct CtcAndReduce {
  Ctc ctc;
  Reduce reduce;
};

}  // namespace coco

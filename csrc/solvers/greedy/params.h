#pragma once

#include "core/array.h"

namespace coco {

// Merges repeats, if asked to, and then drops blanks, in place.
struct Collapse {
  int64_t batch, frames;
  Array input_lengths;  // (B), optional
  int64_t blank;
  bool merges_repeats;
  int64_t* tokens;  // (B, T): each frame's best class before, and the tokens and then -1 after
  int64_t* counts;  // (B)
};

}  // namespace coco

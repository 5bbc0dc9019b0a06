// The vocabulary passes for a loss that needs the *overlap* of neighbouring frames,
//
//   sum over all classes of p_t(v) p_{t-1}(v)
//
// In a chunk of packed frames they also read the row before it, and going backward the row after.
#pragma once

#include "vocab/params.h"

namespace coco {

// With e = exp(score - top). The top class has e = 1, so these doubles keep its 1 - p accurate.
struct FrameOverlap {
  double scale;    // p = scale * e
  double sum;      // of e
  double product;  // the sum of e times the previous frame's e; 0 for the first frame
};

struct OverlapGather : Gather {
  FrameOverlap* overlaps;  // (B, T)
  char* copy;              // optional, and laid out as the state: it gets the table's scores too
};

// Its gradient may not overwrite the scores. scatter.h says what it expects on the table.
struct OverlapScatter : Scatter {};

}  // namespace coco

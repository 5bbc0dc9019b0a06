#pragma once

#include "core/array.h"

namespace coco {

// B images, each with Q queries and at most M of the N true boxes; C classes. A box is its centre
// and then its size, each as x and y. The arrays are dense, and the real ones share a type.
struct BoxCosts {
  int64_t images, queries, classes, most_boxes, boxes;
  bool is_double;
  double class_weight, distance_weight, overlap_weight;
  const void* probabilities;  // (B, Q, C)
  const void* guessed;        // (B, Q, 4)
  const int64_t* labels;      // (N)
  const void* wanted;         // (N, 4)
  const int64_t* starts;      // (B + 1): where each image's true boxes begin
  void* cost;                 // (B, M, Q), 0 past an image's boxes, and NaN for an invalid box
};

}  // namespace coco

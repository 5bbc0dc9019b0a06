#pragma once

#include "objective/params.h"

namespace coco {

// The most probable CTC path.
struct BestPath {
  static constexpr Form kForm = kPath;
  Task task;
  bool keeps_repeats;  // instead of merging them
};

// Writes out where each token lies on that path.
struct WriteSpans {
  Table table;
  int64_t width;         // S
  int64_t *start, *end;  // (B, S)
  void* confidence;      // (B, S)
};

}  // namespace coco

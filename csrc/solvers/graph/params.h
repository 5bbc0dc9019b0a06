#pragma once

#include "objective/params.h"

namespace coco {

// A batch of compiled graphs: see circuit.h. Their arcs' labels are the table's tokens.
struct Circuits {
  const int32_t* words;  // (B, width)
  int64_t width;
  bool merges_repeats;
};

// The sum over a graph's paths. Its own input is the arcs' log-weights.
struct GraphCtc {
  static constexpr Form kForm = kDense;
  Task task;
  Circuits circuits;
  OwnInput input;
};

// The best of them.
struct GraphBestPath {
  static constexpr Form kForm = kPath;
  Task task;
  Circuits circuits;
  OwnInput log_weights;
};

// Reports the first bad arc of a batch. A part whose data is null is not checked.
struct CheckGraphs {
  int64_t batch, classes, blank, wildcard;
  Array arc_counts, labels;
  OwnInput log_weights;
  Circuits circuits;
};

}  // namespace coco

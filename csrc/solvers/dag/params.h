#pragma once

#include "objective/params.h"
#include "solvers/greedy/params.h"

namespace coco {

// The sum over all paths.
struct Dag {
  static constexpr Form kForm = kDense;
  Task task;
  OwnInput input;  // the links
};

// The most probable of them.
struct DagBestPath {
  static constexpr Form kForm = kPath;
  Task task;
  OwnInput links;
};

// A path for no target in particular, on which each frame emits its best class.
struct DagDecode {
  LikelyClasses best;  // as that pass has left it, with one candidate a frame
  OwnInput links;
  bool is_double, is_viterbi;
  double length_penalty;  // Viterbi divides a path's score by its length to this power
  Collapse output;        // whose lengths are its own counts
};

}  // namespace coco

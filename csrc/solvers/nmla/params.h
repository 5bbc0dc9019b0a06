#pragma once

#include "objective/params.h"
#include "vocab/overlap/params.h"

namespace coco {

struct BigramCounts {
  double matched;  // M
  double total;    // D, the target's bigrams and the output's. It is 0 for under two tokens.
};

// Its loss is the path term, beside a dense one of CTC that has been solved already. It leaves both
// terms' gradient on the table, as vocab/overlap/scatter.h expects it.
struct Nmla {
  Task task;
  const FrameOverlap* overlaps;  // (B, T)
  char* scores;                  // the state, or its copy if CTC has replaced the scores there
  double weight;         // on 1 - F1. It is in the term and not in its share, which must not be 0.
  double share;          // of each sequence's term in the result
  BigramCounts* counts;  // (B)
  const double* pooled_f1;  // optional: the gradient is that of the batch's F1, which is this
};

// For an F1 of the batch's summed counts: it gives each sequence its share of that.
struct PoolBigrams {
  Table table;
  const BigramCounts* counts;
  double* f1;
  BatchSums batch_sums;
};

}  // namespace coco

// What every loss and aligner does before and after its solvers.
#pragma once

#include "vocab/params.h"

namespace coco {

enum class Reduction { none, sum, mean, token_mean };

// For sums over a batch that is divided among processes. A kernel runs once to leave its own part
// of them here, and again when they are known.
struct BatchSums {
  static constexpr int kMost = 2;
  double* values;  // null if the whole batch is here
  bool are_known;
};

// Checks the labels, numbers the slots, and works out each term's share of the result.
struct Prepare {
  Table table;
  Labels labels;
  Reduction reduction;
  double weight[kForms];
  Array token_counts;   // (B), optional: what the means divide by, in place of the targets' lengths
  int64_t whole_batch;  // with the sequences that other processes have
  BatchSums batch_sums;
};

// The first member of a solver's parameters. The solver stores each sequence's loss as the term of
// its `kForm`, and leaves weights of that form: the derivative of the loss by each -log p.
struct Task {
  Table table;
  Range sequences;
  bool needs_weights;
};

// What a solver's own input has an entry for. Nothing else of it is read, or has a gradient.
enum class Entries {
  tokens,        // (B, S): each position of the target
  later_frames,  // (B, T, T): each pair of frames i < j
};

// A differentiable input that a dense solver has beside the table. For a sequence whose loss is
// finite, it leaves a weight on each of the `Entries`: the derivative of the loss by minus that
// value. If a value that it uses is NaN or +inf, it sets the sequence's `is_poisoned`.
struct OwnInput {
  Array values;   // of any float type, with the strides of sequence, row and column
  int64_t rows;   // T, or 1 for tokens
  int64_t width;  // T or S
  void* weights;  // (B, rows, width) contiguous, in the table's type; null if they are not needed
};

// Turns those weights into the input's gradient.
struct InputGradient {
  Table table;  // only its headers are read
  Entries entries;
  OwnInput input;  // with the contiguous gradient as its `values`
  Array upstream;  // as for Scatter
};

struct Reduce {
  Table table;
  Reduction reduction;
  bool terms_are_apart, zero_infinity;
  void* loss;  // a scalar, (B), or (kForms, B) with the terms apart; null for no reduction
};

// Writes out the path that a solver has left.
struct WriteAlignment {
  Table table;
  int64_t unmatched_label;
  int64_t *labels, *target_index;  // (B, T)
  void* score;                     // (B)
  int64_t wildcard;                // its label, if the targets may have one
};

}  // namespace coco

// The parameters of the vocabulary passes. T frames, B sequences, V classes, S target tokens.
#pragma once

#include "core/array.h"

namespace coco {

// The small table: for each frame, the scores of the classes that its sequence's target uses. Each
// distinct class has one *slot*. table.h lays it out in `state`, which the backward pass gets
// again.
struct Table {
  int64_t batch, frames, classes;
  // No sequence has more. These are the real lengths where the host knows them.
  int64_t most_frames, most_tokens, most_slots;
  bool is_double;  // float otherwise
  bool from_logits;
  double label_smoothing;
  char* state;
  int64_t state_bytes;
  // The classes whose scores are here: all V, unless other processes have the rest (see shards/).
  Range own_classes;
  bool is_shard;
  bool knows_tops;  // each frame's `top` is that of all shards already
};

// What a negative label means.
enum class Negatives {
  refused,
  padding,  // it ends the target
  skipped,  // its token has no slot
};

struct Labels {
  Array targets;          // (B, S), or concatenated and with a stride of 0 for the sequence
  const int64_t* starts;  // (B + 1), for concatenated targets
  Array input_lengths;    // (B), optional
  Array target_lengths;   // (B), optional
  Array mask;             // like targets, optional: it selects tokens and frames alike
  int64_t width;          // the limit of a target's length
  int64_t blank;          // -1 for none
  Negatives negatives;
  bool are_checked;  // by the host
  int64_t wildcard;  // a label of V or more that has probability 1 on every frame; 0 for none
};

// Scores or their gradient: (B, T, V), or with `starts` a chunk of packed frames (rows, V), where
// frame t of sequence b is row starts[b] + t - rows.begin.
struct Frames {
  Array values;             // with the strides of sequence, frame and class
  int64_t length, classes;  // T, and V or a shard's part of it
  Range sequences;
  const int64_t* starts;  // (B + 1)
  Range rows;
};

struct Gather {
  Table table;
  Frames scores;
};

// Solvers leave weights on the table in two forms, and a loss has at most one term of each.
enum Form {
  kDense,  // a weight for every frame and slot, in place of the scores
  kPath,   // a weight of 1 on the token that each frame is matched with
  kForms
};

struct Scatter {
  Table table;
  Frames scores;
  // The gradient of the result as (form, sequence), with strides of 0 where they share one. If it
  // is absent, it is 1.
  Array upstream;
  bool terms_are_apart;  // otherwise one infinite term leaves the sequence without a gradient
  Array gradient;        // like scores.values, which it may overwrite
};

struct BestClasses {
  Frames scores;
  Array lengths;  // (B), optional
  int64_t blank;
  double blank_penalty;  // taken off its score
  int64_t* best;         // (B, T); padded frames are left as they are
};

constexpr int32_t kPoisonedFrame = -1;

// Each frame's candidates, in any order: see candidates.h. Padded frames are left as they are.
struct LikelyClasses {
  Frames scores;
  Array lengths;  // (B), optional
  bool from_logits;
  int64_t blank;
  double blank_penalty;
  double threshold;    // infinite for none
  int64_t width;       // K, the most candidates of a frame
  int32_t* counts;     // (B, T), or kPoisonedFrame if it holds NaN or +inf
  double* offsets;     // (B, T): a score plus this is a log-probability
  int32_t* classes;    // (B, T, K)
  void* class_scores;  // (B, T, K), in the type that the scores are computed in
};

}  // namespace coco

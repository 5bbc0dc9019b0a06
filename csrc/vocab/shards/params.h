// A vocabulary that is divided among processes. Each gathers from its own classes, and then they
// exchange *parcels*, one a frame:
//
//   a ShardSums for each process | the scores of the frame's slots
//
// A process writes only its own parts into zeroed parcels, so summing them as integers copies every
// bit. All then do the same arithmetic on the same values, and end with equal tables.
#pragma once

#include "vocab/overlap/params.h"

namespace coco {

// Of a shard's classes, against the top score among them.
struct ShardSums {
  double top;
  double excess;   // the sum of exp(score - top), less 1; NaN if the sequence is poisoned
  double product;  // as in FrameOverlap
};

// What label smoothing needs. Only the top of all shards tells which classes are masked, so these
// take a second pass, and parcels of their own without scores.
struct ShardDeficits {
  double deficit, unmasked;
};

struct Parcels {
  char* data;     // (sequences, table.most_frames, bytes); null if absent
  int64_t bytes;  // of one
};

struct Exchange {
  Table table;
  Range sequences;
  int shard, shards;
  Parcels sums, deficits;
  FrameOverlap* overlaps;  // optional, as in OverlapGather
  char* copy;              // likewise
};

// Writes the deficits if they are present, and otherwise the sums.
struct PackShard : Exchange {};

struct JoinShards : Exchange {};

}  // namespace coco

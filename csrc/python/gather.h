// Fills the table from a source, and from the other processes' if it has only some of the classes.
#pragma once

#include "python/source.h"
#include "vocab/shards/params.h"

namespace coco::python {

// Once every process has gathered these sequences from its own classes.
class ShardExchange {
 public:
  ShardExchange(Source& source, const Table& table, Range sequences,
                FrameOverlap* overlaps = nullptr, char* copy = nullptr)
      : source_(source),
        job_{table, sequences, source.shard, source.shards, {}, {}, overlaps, copy} {}

  void join_sums() {
    const int64_t score_bytes = job_.table.most_slots * bytes_of(source_.real());
    join(job_.sums, sums_, job_.shards * sizeof(ShardSums) + score_bytes);
  }

  // After `join_sums`, and a second pass that started from its tops.
  void join_deficits() { join(job_.deficits, deficits_, job_.shards * sizeof(ShardDeficits)); }

 private:
  void join(Parcels& parcels, Output& memory, int64_t bytes) {
    const int64_t count = job_.sequences.end - job_.sequences.begin, words = (bytes + 7) / 8;
    memory = source_.backend.zeros(Shape(true, count, job_.table.most_frames, words), Dtype::i64);
    parcels = {memory.as<char>(), 8 * words};
    source_.backend.run(PackShard{job_});
    source_.exchange(memory);
    source_.backend.run(JoinShards{job_});
  }

  Source& source_;
  Exchange job_;
  Output sums_, deficits_;
};

inline void gather(Source& source, const Table& table, Range sequences) {
  const auto read = [&](const Table& into, Range part) {
    source.read(part, [&](const Frames& scores) { source.backend.run(Gather{into, scores}); });
  };
  if (!table.is_shard) return read(table, sequences);
  // A group at a time, so that a Projection still has its logits for the second pass.
  for (const auto& [first, end] : source.groups(sequences)) {
    ShardExchange exchange(source, table, {first, end});
    read(table, {first, end});
    exchange.join_sums();
    if (table.label_smoothing == 0) continue;
    Table again = table;
    again.from_logits = false;
    again.knows_tops = true;
    read(again, {first, end});
    exchange.join_deficits();
  }
}

}  // namespace coco::python

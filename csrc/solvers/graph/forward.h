// What the CPU's two solvers share: one sequence's forward sweep, a tile of frames at a time.
#pragma once

#include "solvers/ctc/tiling.h"
#include "solvers/graph/factors.h"
#include "solvers/graph/history.h"
#include "solvers/graph/wiring.h"

namespace coco::COCO_TARGET {

template <class Number, class Real>
class ForwardSweep {
  using Ring = Semiring<Number>;
  using Lane = typename Ring::Lane;
  static constexpr int kSize = kLanes<Lane>;
  static constexpr int64_t kHistoryBytes = 4 << 20;

 public:
  COCO_INLINE ForwardSweep(Arena& arena, const Table& table, const Circuits& circuits,
                           const Sequence<Real>& sequence, bool goes_back, bool has_flows)
      : b(index_of(table, sequence)),
        circuit(circuits, b),
        merges_repeats(circuits.merges_repeats),
        tokens{0, divide_up(circuit.arcs, kSize)},
        blanks{tokens.end, circuit.first_gate / kSize},
        blocks(circuit.end / kSize),
        tiling(arena, sequence),
        factoring(arena, circuit.arcs, circuit.derived, circuit.values(), has_flows),
        // An odd width spreads the rows over the cache's sets.
        history(arena, sequence.frames, blocks | 1, kSize, kHistoryBytes, goes_back),
        wiring_(arena, circuit, false) {}

  void start(Solo& team, const OwnInput& log_weights) {
    tiling.describe_target();
    // An empty arc's state stays zero, whatever it emits.
    for (int64_t block = 0; block < tiling.blocks; ++block)
      tiling.slot_of[block] = tiling.slot_of[block] < 0 ? kBlankSlot : tiling.slot_of[block];
    factoring.weigh(team, circuit, log_weights, b, merges_repeats,
                    std::is_same_v<Number, Best<Vector<Lane>>>);
    wiring_.connect(factoring.edge_logs);
    Number* row = history.row(0, 0);
    for (int64_t block = 0; block < blanks.end; ++block) row[block] = Ring::zero();
    set_lane(row[circuit.first_blank() / kSize], 0, Ring::of_log(0));
    wiring_.fill_gates(row);
  }

  // Fills the rows after `row`. Emissions go by frame of the tile, the tokens' by block first.
  __attribute__((noinline)) void advance_tile(Solo& team, Number* row, int frames,
                                              const Number* token_emissions,
                                              const Number* blank_emissions) const {
    start_tile(team, row);
    for (int frame = 0; frame < frames; ++frame) {
      Number* next = row + history.width;
      const Number blank = blank_emissions[frame], *emissions = token_emissions + frame;
      const auto* bundle = wiring_.states;
      wiring_.feed_states(
          bundle, row, tokens, merges_repeats,
          [=](int64_t block, const Number& sum) { next[block] = sum * emissions[block * kSize]; });
      wiring_.feed_states(bundle, row, blanks, true,
                          [=](int64_t block, const Number& sum) { next[block] = sum * blank; });
      wiring_.fill_gates(row = next);
    }
  }

  // A state's mantissa grows less than tenfold a frame, so once a tile is often enough. Gates,
  // which may be any number deep, are brought into range as they are made.
  COCO_INLINE void start_tile(Solo& team, Number* row) const {
    team.progress(int64_t{kSize} * kSize * wiring_.bundles);
    for (int64_t block = 0; block < blanks.end; ++block) row[block] = Ring::in_range(row[block]);
  }

  const int64_t b;
  const Circuit circuit;
  const bool merges_repeats;
  const Range tokens, blanks;  // in blocks
  const int64_t blocks;        // of states and gates
  const Tiling<Lane, Real> tiling;
  const Factoring factoring;
  const History<Number> history;

 private:
  Wiring<Number> wiring_;
};

// For sharing sequences out among threads, which goes by their frames and arcs.
inline double nanoseconds_per_cell(const Table& table, const Circuits& circuits) {
  return larger(1.0, Circuit::most_values(circuits) / (table.most_tokens + 16.0));
}

}  // namespace coco::COCO_TARGET

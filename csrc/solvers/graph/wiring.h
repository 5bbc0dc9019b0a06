// One direction of a circuit, arranged for the CPU's vectors. A *block* is a vector of values.
//
// Many CPUs are slow to gather, so a block's inputs come by shuffles: a *bundle* gives each lane at
// most one term, out of two source blocks. A chain needs three bundles for a block of tokens and
// its blanks. Arcs in random order need many more, down to about the speed of scalar code.
#pragma once

#include "core/simd.h"
#include "solvers/graph/circuit.h"
#include "solvers/graph/semiring.h"

namespace coco::COCO_TARGET {

template <class V>
COCO_INLINE void set_lane(Wide<V>& vector, int lane, Wide<Element<V>> number) {
  vector.mantissa[lane] = number.mantissa;
  vector.exponent[lane] = number.exponent;
}

template <class V>
COCO_INLINE void set_lane(Best<V>& vector, int lane, Best<Element<V>> number) {
  vector.score[lane] = number.score;
}

template <class V>
COCO_INLINE Wide<V> pick(const Wide<V>& low, const Wide<V>& high, Integers<Element<V>> lanes) {
  return {look_up(low.mantissa, high.mantissa, lanes), look_up(low.exponent, high.exponent, lanes)};
}

template <class V>
COCO_INLINE Best<V> pick(const Best<V>& low, const Best<V>& high, Integers<Element<V>> lanes) {
  return {look_up(low.score, high.score, lanes)};
}

template <class Number>
class Wiring {
  using Ring = Semiring<Number>;
  using Lane = typename Ring::Lane;
  using Slots = Integers<Lane>;
  static constexpr int kSize = kLanes<Lane>;

 public:
  // A visitor of terms that wants none.
  struct Unseen {
    COCO_INLINE void operator()(int64_t, int, const Number&) const {}
  };

  COCO_INLINE Wiring(Arena& arena, const Circuit& circuit, bool is_backward, bool is_used = true)
      : circuit_(circuit),
        is_backward_(is_backward),
        ports_(is_backward ? circuit.outputs() : circuit.inputs()) {
    if (!is_used) return;
    for (int port = 0; port < circuit.edges(); ++port) most_bundles += ports_[port] != kOpenPort;
    const int64_t most_passes = circuit.end / kSize + circuit.levels + 1;
    passes_ = arena.take<Pass>(most_passes);
    sources_ = arena.take<Sources>(most_bundles);
    bundles_ = arena.take<Bundle>(most_bundles);
  }

  // If `edges` is given, it gets each bundle's edges by lane, or kOpenPort.
  void connect(const double* edge_logs, Slots* edges = nullptr) {
    const auto add_pass = [&](int block, Range values, bool continues) {
      add_bundles(block, values, edge_logs, edges);
      passes_[passes_used_++] = {block, bundles, continues};
    };
    for (int block = 0; block < circuit_.first_gate / kSize; ++block)
      add_pass(block, {0, circuit_.first_gate}, false);
    for (int turn = 0; turn < circuit_.levels; ++turn) {
      const Range level = circuit_.level(is_backward_ ? circuit_.levels - 1 - turn : turn);
      for (int block = level.begin / kSize; block * kSize < level.end; ++block) {
        add_pass(block, level,
                 is_backward_ ? (block + 1) * kSize > level.end : block * kSize < level.begin);
      }
    }
  }

  // Fills a row's gates from its states. see(bundle, block, term) gets every term.
  template <class See = Unseen>
  COCO_INLINE void fill_gates(Number* row, See see = {}) const {
    const Pass* pass = passes_ + circuit_.first_gate / kSize;
    Reader reader{sources_, bundles_, pass[-1].end};
    for (const Pass* end = passes_ + passes_used_; pass < end; ++pass) {
      const Number begun = pass->continues ? row[pass->block] : Ring::zero();
      row[pass->block] = Ring::in_range(reader.add(*pass, row, begun, see));
    }
  }

  // Calls use(block, what flows into it) for these blocks of states.
  template <class Use, class See = Unseen>
  COCO_INLINE void feed_states(const Number* row, Range blocks, bool loops, Use use,
                               See see = {}) const {
    const Pass* passes = passes_;
    Reader reader{sources_, bundles_, blocks.begin ? passes[blocks.begin - 1].end : 0};
    for (int64_t block = blocks.begin; block < blocks.end; ++block)
      use(block, reader.add(passes[block], row, loops ? row[block] : Ring::zero(), see));
  }

  int64_t most_bundles = 0;
  int bundles = 0;

 private:
  struct Bundle {
    Slots lanes;
    Number factor;  // zero in a lane that has no term
  };

  struct Sources {
    int32_t low, high;
  };

  // A block is shared by levels that do not end on its boundary, and has a pass for each.
  struct Pass {
    int32_t block, end;
    bool continues;
  };

  struct Reader {
    template <class See>
    COCO_INLINE Number add(const Pass pass, const Number* row, Number sum, See& see) {
      for (; next < pass.end; ++next) {
        const Sources from = sources[next];
        const Number term =
            pick(row[from.low], row[from.high], bundles[next].lanes) * bundles[next].factor;
        see(next, pass.block, term);
        sum = sum + term;
      }
      return sum;
    }

    const Sources* sources;
    const Bundle* bundles;
    int64_t next;
  };

  void add_bundles(int block, Range values, const double* edge_logs, Slots* edges) {
    const int32_t* ports = ports_ + kPorts * kSize * block;
    uint64_t waiting = 0;  // a bit for each port of the block
    for (int port = 0; port < kPorts * kSize; ++port)
      waiting |= uint64_t{ports[port] != kOpenPort} << port;
    const int64_t first = values.begin - block * kSize, end = values.end - block * kSize;
    if (first > 0) waiting &= ~uint64_t{0} << kPorts * first;
    if (end < kSize) waiting &= ~(~uint64_t{0} << kPorts * end);
    for (; waiting; ++bundles) {
      Sources from{-1, -1};
      Bundle& bundle = bundles_[bundles] = {Slots{}, Ring::zero()};
      if (edges) edges[bundles] = Slots{} + kOpenPort;
      for (uint64_t left = waiting; left;) {
        const int port = __builtin_ctzll(left), lane = port / kPorts;
        const unsigned source = is_backward_ ? unsigned(ports[port]) / kPorts : ports[port];
        const int source_block = source / kSize;
        left &= left - 1;
        if (from.low < 0) from.low = source_block;
        if (from.high < 0 && source_block != from.low) from.high = source_block;
        if (source_block != from.low && source_block != from.high) continue;
        const int edge = is_backward_ ? ports[port] : kPorts * kSize * block + port;
        bundle.lanes[lane] = source % kSize + (source_block == from.low ? 0 : kSize);
        set_lane(bundle.factor, lane, Ring::of_log(edge_logs[edge]));
        if (edges) edges[bundles][lane] = edge;
        waiting &= ~(uint64_t{1} << port);
        left &= ~(((uint64_t{1} << kPorts) - 1) << kPorts * lane);
      }
      sources_[bundles] = {from.low, from.high < 0 ? from.low : from.high};
    }
  }

  const Circuit circuit_;
  const bool is_backward_;
  const int32_t* const ports_;
  Pass* passes_ = nullptr;
  Sources* sources_ = nullptr;
  Bundle* bundles_ = nullptr;
  int passes_used_ = 0;
};

}  // namespace coco::COCO_TARGET

// One direction of a circuit, arranged for the CPU's vectors. A *block* is a vector of values.
//
// Many CPUs are slow to gather, so a block's inputs come by shuffles. A *bundle* gives one term to
// each lane that still has any, out of a few pairs of source blocks. A chain needs three bundles of
// one pair for a block of tokens and its blanks. Arcs in random order need many pairs, and are
// several times slower.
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
  static constexpr int kMostPairs = kSize / 2;

 public:
  // A block's bundles lie together. One that holds several levels has a run of them for each.
  struct Bundle {
    Number factor;  // zero in a lane that has no term
    Slots lanes;    // in the pairs laid end to end
    int32_t block;
    uint8_t pairs;
    bool ends_run, continues_block;
    uint32_t offsets[kMostPairs][2];  // of the source blocks in a row, in bytes
  };

  // A visitor of terms that wants none.
  struct Unseen {
    COCO_INLINE void operator()(int64_t, const Number&) const {}
  };

  COCO_INLINE Wiring(Arena& arena, const Circuit& circuit, bool is_backward, bool is_used = true)
      : most_bundles(is_used * kPorts * (int64_t{circuit.end} / kSize + circuit.levels)),
        circuit_(circuit),
        is_backward_(is_backward),
        bundles_(arena.take<Bundle>(most_bundles)) {}

  // If `edges` is given, it gets each bundle's edges by lane, or kOpenPort.
  void connect(const double* edge_logs, Slots* edges = nullptr) {
    for (int turn = 0; turn < circuit_.levels; ++turn) {
      const Range level = circuit_.level(is_backward_ ? circuit_.levels - 1 - turn : turn);
      for (int block = level.begin / kSize; block * kSize < level.end; ++block) {
        const bool continues =
            is_backward_ ? (block + 1) * kSize > level.end : block * kSize < level.begin;
        add_run(block, level, continues, edge_logs, edges);
      }
    }
    states = bundles_ + bundles;
    for (int block = 0; block < circuit_.first_gate / kSize; ++block)
      add_run(block, {0, circuit_.first_gate}, false, edge_logs, edges);
  }

  // Fills a row's gates from its states. see(block, term) gets each bundle's terms in turn.
  template <class See = Unseen>
  COCO_INLINE void fill_gates(Number* row, See&& see = {}) const {
    for (const Bundle *next = bundles_, *end = states; next < end;) {
      const int64_t block = next->block;
      const Number begun = next->continues_block ? row[block] : Ring::zero();
      row[block] = Ring::in_range(add_terms(next, row, block, begun, see));
    }
  }

  // Calls use(block, what flows into it) for these blocks of states, whose bundles are `next`.
  template <class Use, class See = Unseen>
  static COCO_INLINE void feed_states(const Bundle*& next, const Number* row, Range blocks,
                                      bool loops, Use use, See&& see = {}) {
    for (int64_t block = blocks.begin; block < blocks.end; ++block)
      use(block, add_terms(next, row, block, loops ? row[block] : Ring::zero(), see));
  }

  const int64_t most_bundles;
  int64_t bundles = 0;
  const Bundle* states = nullptr;  // the first block's

 private:
  template <class See>
  static COCO_INLINE Number add_terms(const Bundle*& next, const Number* row, int64_t block,
                                      Number sum, See& see) {
    do {
      const Slots lanes = next->lanes;
      const auto from_pair = [&](int pair) {
        const auto source = [&](int side) -> const Number& {
          return *reinterpret_cast<const Number*>(reinterpret_cast<const char*>(row) +
                                                  next->offsets[pair][side]);
        };
        return pick(source(0), source(1), lanes & (2 * kSize - 1));
      };
      Number picked = from_pair(0);
#pragma GCC unroll 1
      for (int pair = 1; kMostPairs > 1 && __builtin_expect(pair < next->pairs, false); ++pair)
        picked = choose(lanes >= 2 * kSize * pair, from_pair(pair), picked);
      const Number term = picked * next->factor;
      see(block, term);
      sum = sum + term;
    } while (!next++->ends_run);
    return sum;
  }

  // For those lanes of a block that lie in `values`.
  void add_run(int block, Range values, bool continues, const double* edge_logs, Slots* edges) {
    const int first_port = kPorts * kSize * block;
    const int32_t* ports = (is_backward_ ? circuit_.outputs() : circuit_.inputs()) + first_port;
    uint64_t waiting = 0;  // a bit for each port of the block
    for (int port = 0; port < kPorts * kSize; ++port)
      waiting |= uint64_t{ports[port] != kOpenPort} << port;
    const int64_t first = values.begin - block * kSize, end = values.end - block * kSize;
    if (first > 0) waiting &= ~uint64_t{0} << kPorts * first;
    if (end < kSize) waiting &= ~(~uint64_t{0} << kPorts * end);
    do {
      Bundle& bundle = bundles_[bundles] = {Ring::zero(), Slots{}, block, 0, false, continues, {}};
      if (edges) edges[bundles] = Slots{} + kOpenPort;
      // `eligible` are the waiting ports of the lanes that have no term in this bundle yet.
      for (uint64_t eligible = waiting; eligible; ++bundle.pairs) {
        int low = -1, high = -1;
        for (uint64_t left = eligible; left;) {
          const int port = __builtin_ctzll(left), lane = port / kPorts;
          const int source = is_backward_ ? unsigned(ports[port]) / kPorts : ports[port];
          const int source_block = unsigned(source) / kSize;
          left &= left - 1;
          if (low < 0) low = source_block;
          if (high < 0 && source_block != low) high = source_block;
          if (source_block != low && source_block != high) continue;
          const int edge = is_backward_ ? ports[port] : first_port + port;
          bundle.lanes[lane] = (2 * bundle.pairs + (source_block != low)) * kSize + source % kSize;
          set_lane(bundle.factor, lane, Ring::of_log(edge_logs[edge]));
          if (edges) edges[bundles][lane] = edge;
          waiting &= ~(uint64_t{1} << port);
          eligible &= ~(((uint64_t{1} << kPorts) - 1) << kPorts * lane);
          left &= eligible;
        }
        bundle.offsets[bundle.pairs][0] = low * sizeof(Number);
        bundle.offsets[bundle.pairs][1] = (high < 0 ? low : high) * sizeof(Number);
      }
      bundle.ends_run = !waiting;
      ++bundles;
    } while (waiting);
  }

  const Circuit circuit_;
  const bool is_backward_;
  Bundle* const bundles_;
};

}  // namespace coco::COCO_TARGET

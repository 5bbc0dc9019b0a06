// CTC over a graph, as a circuit of sums that takes one frame's states to the next's.
//
// Each arc has a token state, and each node where a token can end has a blank state, as has the
// start. With E(u, v) the summed weight of the runs of empty arcs from u to v, and E(v, v) = 1:
//
//   blank'[v] = p(blank)   * (blank[v] + the sum of token[a] over the arcs a into v)
//   token'[c] = p(label c) * (token[c] + weight[c] * sum over u of E(u, source of c) * mass(u, c))
//   mass(u, c) = blank[u] + the sum of token[a] over the arcs a into u with another label than c's
//
// Without merging, token[c] does not feed itself and the labels may be equal. Before the first
// frame only the start's blank is 1. The total is the same inner sum, over all labels, at the final
// nodes.
//
// The host shares those sums out among *gates*, so that their cost follows the number of arcs. A
// frame's *values* are then, with each part padded to kCircuitGrain:
//
//   token states, in the arcs' order | blank states, the start's first | gates, by level | the end
//
// A value has at most kPorts inputs and feeds at most kPorts others, so the backward sweep is the
// same circuit read the other way. A gate reads states and lower levels of its own frame, and a
// state reads the frame before. Input k of value v is *edge* kPorts * v + k, and carries a
// *factor*.
#pragma once

#include "solvers/graph/params.h"
#include "vocab/table.h"

namespace coco::COCO_TARGET {

// Changes with the layout, since batches can be stored.
constexpr int32_t kCircuitVersion = 0x47520001;
constexpr int kPorts = 4;
constexpr int kCircuitGrain = 16;
constexpr int32_t kOpenPort = -1;
constexpr int32_t kMostArcs = 1 << 24, kMostValues = 1 << 28;

// Factors are numbered: these two, the arcs' weights, and then those that are derived.
enum : int32_t {
  kOne,
  kOneIfUnmerged,  // and otherwise 0: it joins tokens of equal labels
  kFirstWeight
};

// The product or the sum of two earlier factors.
struct Derived {
  int32_t left, right, is_sum;
};

// Edges that are not listed carry kOne.
struct WeightedEdge {
  int32_t edge, factor;
};

struct CircuitHeader {
  int32_t version, fewest_tokens, arcs, first_gate, end, levels, derived, weighted;
};

// After the header come the inputs, the outputs, the levels' ends, the derived factors, and the
// weighted edges in ascending order.
struct Circuit : CircuitHeader {
  static constexpr int kHeaderWords = sizeof(CircuitHeader) / sizeof(int32_t);

  COCO_INLINE explicit Circuit(const int32_t* words)
      : CircuitHeader(*reinterpret_cast<const CircuitHeader*>(words)), words_(words) {}
  COCO_INLINE Circuit(const Circuits& all, int64_t b) : Circuit(all.words + b * all.width) {}

  static COCO_INLINE int64_t words_for(const CircuitHeader& sizes) {
    return kHeaderWords + 2 * kPorts * (sizes.end + int64_t{1}) + sizes.levels +
           3 * int64_t{sizes.derived} + 2 * int64_t{sizes.weighted};
  }

  // What a batch's width allows, for a host that cannot read the circuits.
  static COCO_INLINE int64_t most_values(const Circuits& all) { return all.width / (2 * kPorts); }
  static COCO_INLINE int64_t most_derived(const Circuits& all) { return all.width / 3; }

  COCO_INLINE int first_blank() const { return round_up(arcs, kCircuitGrain); }
  COCO_INLINE int values() const { return end + 1; }
  COCO_INLINE int edges() const { return kPorts * values(); }
  COCO_INLINE int first_derived() const { return kFirstWeight + arcs; }

  // By edge: the value that it reads, or kOpenPort.
  COCO_INLINE const int32_t* inputs() const { return words_ + kHeaderWords; }
  // kPorts for each value: the edges that read it, or kOpenPort.
  COCO_INLINE const int32_t* outputs() const { return inputs() + edges(); }

  COCO_INLINE Range level(int index) const {
    return {index ? level_ends()[index - 1] : first_gate, level_ends()[index]};
  }

  COCO_INLINE const Derived* derived_factors() const {
    return reinterpret_cast<const Derived*>(level_ends() + levels);
  }

  COCO_INLINE const WeightedEdge* weighted_edges() const {
    return reinterpret_cast<const WeightedEdge*>(derived_factors() + derived);
  }

 private:
  COCO_INLINE const int32_t* level_ends() const { return outputs() + edges(); }

  const int32_t* words_;
};

}  // namespace coco::COCO_TARGET

// The tokens that can end at a node, by label, so that an arc can take all but its own label's.
//
// Leaving one out by subtraction would cancel, and a list for each node would grow with the square
// of a run of empty arcs. So they form a binary tree over the labels' ranks, with a sum at each
// fork. Trees never change: one that passes an empty arc only gains a factor, and joining two
// shares whatever they do not both have.
#pragma once

#include <algorithm>

#include "solvers/graph/sums.h"

namespace coco::graph {

struct RankedArc {
  int rank, arc;
};

// These are sorted by rank, and agree in all bits of it from `bits` up.
struct RankedArcs {
  bool empty() const { return begin == end; }

  std::pair<RankedArcs, RankedArcs> split(int bit) const {
    const RankedArc* middle = std::partition_point(
        begin, end, [=](const RankedArc& arc) { return !(arc.rank >> bit & 1); });
    return {{begin, middle}, {middle, end}};
  }

  const RankedArc *begin, *end;
};

class Masses {
 public:
  struct Tree {
    explicit operator bool() const { return fork >= 0; }
    int fork = -1, factor = host::kOne;
  };

  explicit Masses(Sums& sums) : sums_(sums) {}

  Term total(Tree tree) {
    return tree ? sums_.scaled(forks_[tree.fork].total, tree.factor) : Term{};
  }

  Tree scaled(Tree tree, int factor) {
    return tree ? Tree{tree.fork, sums_.product(tree.factor, factor)} : tree;
  }

  // Of these arcs' token states. Ranks are below 2^bits.
  Tree of_tokens(RankedArcs arcs, int bits) {
    if (arcs.empty()) return {};
    if (bits == 0) {
      tokens_.clear();
      for (const RankedArc* arc = arcs.begin; arc < arcs.end; ++arc) tokens_.push_back({arc->arc});
      return add({}, {}, sums_.sum(tokens_));
    }
    const auto [low, high] = arcs.split(bits - 1);
    const Tree first = of_tokens(low, bits - 1);
    return fork(first, of_tokens(high, bits - 1));
  }

  Tree join(Tree a, Tree b, int bits) {
    if (!a || !b) return a ? a : b;
    if (a.fork == b.fork) return {a.fork, sums_.either(a.factor, b.factor)};
    if (bits == 0) {
      const Term first = total(a);
      return add({}, {}, sums_.accumulate(first, total(b)));
    }
    Tree halves[2];
    for (int side = 0; side < 2; ++side) {
      const Tree first = half(a, side);
      halves[side] = join(first, half(b, side), bits - 1);
    }
    return fork(halves[0], halves[1]);
  }

  // Feeds each arc's token state with `outside` and the tree, whose part under the arc's own label
  // counts only without merging.
  void feed(RankedArcs arcs, Term outside, Tree tree, int bits) {
    if (!tree || bits == 0) {
      const Term same = sums_.scaled(total(tree), host::kOneIfUnmerged);
      for (const RankedArc* arc = arcs.begin; arc < arcs.end; ++arc)
        sums_.feed(arc->arc, outside, same);
      return;
    }
    const auto [low, high] = arcs.split(bits - 1);
    const Tree left = half(tree, 0), right = half(tree, 1);
    if (!low.empty()) feed(low, sums_.sum(outside, total(right)), left, bits - 1);
    if (!high.empty()) feed(high, sums_.sum(outside, total(left)), right, bits - 1);
  }

 private:
  struct Fork {
    Tree halves[2];
    Term total;
  };

  Tree half(Tree tree, int side) { return scaled(forks_[tree.fork].halves[side], tree.factor); }

  Tree fork(Tree low, Tree high) {
    const Term first = total(low);
    return add(low, high, sums_.sum(first, total(high)));
  }

  Tree add(Tree low, Tree high, Term total) {
    sums_.spend();
    forks_.push_back({{low, high}, total});
    return {int(forks_.size()) - 1};
  }

  Sums& sums_;
  std::vector<Fork> forks_;
  std::vector<Term> tokens_;
};

}  // namespace coco::graph

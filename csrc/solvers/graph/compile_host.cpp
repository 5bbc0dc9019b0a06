#include <climits>
#include <deque>
#include <numeric>
#include <stdexcept>
#include <string>
#include <tuple>

#include "solvers/graph/compile.h"
#include "solvers/graph/masses.h"

namespace coco::graph {
namespace {

[[noreturn]] void refuse_arc(const std::vector<Arc>& arcs, int at, const char* problem) {
  const Arc& arc = arcs[at];
  throw std::invalid_argument("TargetGraph: arc " + std::to_string(at) + ", (" +
                              std::to_string(arc.source) + ", " + std::to_string(arc.destination) +
                              ", " + std::to_string(arc.label) + "), " + problem);
}

// The arcs at each node, in the order given.
class ArcsByNode {
 public:
  struct List {
    const int *first, *last;
    const int* begin() const { return first; }
    const int* end() const { return last; }
  };

  ArcsByNode(const std::vector<int>& node_of_arc, int nodes)
      : starts_(nodes + 1), arcs_(node_of_arc.size()) {
    for (const int node : node_of_arc) ++starts_[node];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int arc = arcs_.size() - 1; arc >= 0; --arc) arcs_[--starts_[node_of_arc[arc]]] = arc;
  }

  List operator[](int node) const {
    return {arcs_.data() + starts_[node], arcs_.data() + starts_[node + 1]};
  }

 private:
  std::vector<int> starts_, arcs_;
};

// A graph's nodes, renumbered in order if their numbers leave wide gaps.
struct Nodes {
  Nodes(const std::vector<Arc>& arcs, const std::optional<std::vector<int64_t>>& given_finals) {
    int64_t highest = 0;
    for (size_t at = 0; at < arcs.size(); ++at) {
      const Arc& arc = arcs[at];
      if (arc.source < 0 || arc.destination < 0)
        refuse_arc(arcs, at, "names a missing node: nodes are numbered from 0");
      if (arc.label < kEmptyLabel) refuse_arc(arcs, at, "has a label below -1, the empty arc's");
      highest = std::max({highest, arc.source, arc.destination});
    }
    std::vector<int64_t> used;
    if (highest > 2 * int64_t(arcs.size())) {
      used.push_back(0);
      for (const Arc& arc : arcs) used.insert(used.end(), {arc.source, arc.destination});
      std::sort(used.begin(), used.end());
      used.erase(std::unique(used.begin(), used.end()), used.end());
    }
    const auto number = [&](int64_t node) -> int {
      return used.empty() ? node : std::lower_bound(used.begin(), used.end(), node) - used.begin();
    };
    count = number(highest) + 1;
    for (const Arc& arc : arcs) {
      sources.push_back(number(arc.source));
      destinations.push_back(number(arc.destination));
    }
    is_final.resize(count);
    for (const int64_t node : given_finals.value_or(std::vector{highest})) {
      if (node < 0) {
        throw std::invalid_argument("TargetGraph: finals names a missing node, " +
                                    std::to_string(node) + ": nodes are numbered from 0");
      }
      if (node <= highest && (used.empty() || used[number(node)] == node))
        is_final[number(node)] = true;
    }
  }

  int count;
  std::vector<int> sources, destinations;  // by arc
  std::vector<bool> is_final;
};

class Compiler {
 public:
  Compiler(const std::vector<Arc>& arcs, const std::optional<std::vector<int64_t>>& finals)
      : arcs_(arcs),
        nodes_(arcs, finals),
        entering_(nodes_.destinations, nodes_.count),
        leaving_(nodes_.sources, nodes_.count) {
    order_nodes();
    group_nodes();
    rank_labels();
  }

  std::vector<int32_t> run(void (*check_signals)()) const {
    int states = host::round_up(arcs_.size(), host::kCircuitGrain);
    std::vector<Term> blanks(nodes_.count);
    for (int node = 0; node < nodes_.count; ++node) {
      const auto is_token = [&](int arc) { return !is_empty(arc); };
      if (node == 0 || std::any_of(entering_[node].begin(), entering_[node].end(), is_token))
        blanks[node] = {states++};
    }
    Sums sums(arcs_.size(), host::round_up(states, host::kCircuitGrain), check_signals);
    Masses masses(sums);

    // What has reached a node: the part that any label may follow, and the rest.
    struct Reached {
      Term free;
      Masses::Tree by_label;
    };
    std::vector<Reached> reached(nodes_.count), parts;
    std::vector<Term> unranked, ends;
    std::vector<RankedArc> ranked;
    const auto split_by_rank = [&](ArcsByNode::List arcs, const std::vector<int>& ranks) {
      unranked.clear();
      ranked.clear();
      for (const int arc : arcs) {
        if (!is_empty(arc))
          ranks[arc] < 0 ? unranked.push_back({arc}) : ranked.push_back({ranks[arc], arc});
      }
      std::sort(ranked.begin(), ranked.end(), [](const RankedArc& a, const RankedArc& b) {
        return std::tie(a.rank, a.arc) < std::tie(b.rank, b.arc);
      });
      return RankedArcs{ranked.data(), ranked.data() + ranked.size()};
    };
    for (const int node : order_) {
      const int bits = rank_bits_[groups_[node]];
      const Masses::Tree own =
          masses.of_tokens(split_by_rank(entering_[node], entering_ranks_), bits);
      const Term tokens = sums.sum(unranked);
      if (blanks[node]) sums.feed(blanks[node].value, tokens, masses.total(own));
      parts.assign(1, {sums.sum(blanks[node], tokens), own});
      for (const int arc : entering_[node]) {
        if (!is_empty(arc)) continue;
        const Reached& before = reached[nodes_.sources[arc]];
        const int weight = host::kFirstWeight + arc;
        parts.push_back({sums.scaled(before.free, weight), masses.scaled(before.by_label, weight)});
      }
      // In pairs, so that many empty arcs into one node make a shallow tree.
      for (size_t step = 1; step < parts.size(); step *= 2) {
        for (size_t at = 0; at + step < parts.size(); at += 2 * step) {
          parts[at] = {sums.accumulate(parts[at].free, parts[at + step].free),
                       masses.join(parts[at].by_label, parts[at + step].by_label, bits)};
        }
      }
      const Reached& here = reached[node] = parts[0];
      const RankedArcs choosy = split_by_rank(leaving_[node], leaving_ranks_);
      if (!choosy.empty()) masses.feed(choosy, here.free, here.by_label, bits);
      if (unranked.empty() && !nodes_.is_final[node]) continue;
      const Term all = sums.sum(here.free, masses.total(here.by_label));
      for (const Term& token : unranked) sums.feed(token.value, all);
      if (nodes_.is_final[node]) ends.push_back(all);
    }
    return sums.finish(sums.sum(ends), fewest_tokens());
  }

 private:
  bool is_empty(int arc) const { return arcs_[arc].label == kEmptyLabel; }

  // Every empty arc leads forward in this order, which is the nodes' own where that will do.
  void order_nodes() {
    constexpr int kUnseen = -1, kOpen = -2;
    places_.assign(nodes_.count, kUnseen);
    std::vector<std::pair<int, const int*>> open;  // a node, and its next entering arc
    const auto start = [&](int node) {
      places_[node] = kOpen;
      open.emplace_back(node, entering_[node].begin());
    };
    for (int root = 0; root < nodes_.count; ++root) {
      if (places_[root] == kUnseen) start(root);
      while (!open.empty()) {
        auto& [node, next] = open.back();
        if (next == entering_[node].end()) {
          places_[node] = order_.size();
          order_.push_back(node);
          open.pop_back();
        } else if (const int arc = *next++; is_empty(arc)) {
          const int source = nodes_.sources[arc];
          if (places_[source] == kOpen) refuse_arc(arcs_, arc, "is on a cycle of empty arcs");
          if (places_[source] == kUnseen) start(source);
        }
      }
    }
  }

  // A group is the nodes that empty arcs connect.
  void group_nodes() {
    groups_.resize(nodes_.count);
    std::iota(groups_.begin(), groups_.end(), 0);
    const auto root_of = [&](int node) {
      while (groups_[node] != node) node = groups_[node] = groups_[groups_[node]];
      return node;
    };
    for (size_t arc = 0; arc < arcs_.size(); ++arc) {
      if (!is_empty(arc)) continue;
      const int root = root_of(nodes_.sources[arc]);
      groups_[root_of(nodes_.destinations[arc])] = root;
    }
    for (int node = 0; node < nodes_.count; ++node) groups_[node] = root_of(node);
  }

  // A label gets a rank in a group where it may follow itself: it enters the group no later than it
  // leaves it. The other arcs need no sums by label.
  void rank_labels() {
    struct End {
      int group, place;
      int64_t label;
      int arc;
      bool leaves;
    };
    std::vector<End> ends;
    for (int arc = 0; arc < int(arcs_.size()); ++arc) {
      for (const bool leaves : {false, true}) {
        const int node = leaves ? nodes_.sources[arc] : nodes_.destinations[arc];
        if (!is_empty(arc))
          ends.push_back({groups_[node], places_[node], arcs_[arc].label, arc, leaves});
      }
    }
    const auto precedes = [](const End& a, const End& b) {
      return std::tie(a.group, a.label) < std::tie(b.group, b.label);
    };
    std::sort(ends.begin(), ends.end(), precedes);
    entering_ranks_.assign(arcs_.size(), -1);
    leaving_ranks_ = entering_ranks_;
    rank_bits_.resize(nodes_.count);
    std::vector<int> ranks_used(nodes_.count);
    for (auto first = ends.begin(), last = first; first != ends.end(); first = last) {
      int first_entry = INT_MAX, last_exit = -1;
      for (; last != ends.end() && !precedes(*first, *last); ++last) {
        if (last->leaves) last_exit = std::max(last_exit, last->place);
        if (!last->leaves) first_entry = std::min(first_entry, last->place);
      }
      if (first_entry > last_exit) continue;
      // A frequent label gets room around its rank, and so meets fewer forks on its way down.
      const int room = (last - first) / 2, rank = ranks_used[first->group] + room / 2;
      ranks_used[first->group] += room;
      while (rank >> rank_bits_[first->group]) ++rank_bits_[first->group];
      for (auto end = first; end != last; ++end) {
        if (end->place >= first_entry && end->place <= last_exit)
          (end->leaves ? leaving_ranks_ : entering_ranks_)[end->arc] = rank;
      }
    }
  }

  // On any path, and 0 if there is none.
  int fewest_tokens() const {
    std::vector<bool> is_done(nodes_.count);
    for (std::deque<std::pair<int, int>> nearest{{0, 0}}; !nearest.empty();) {
      const auto [node, tokens] = nearest.front();
      nearest.pop_front();
      if (nodes_.is_final[node]) return tokens;
      if (is_done[node]) continue;
      is_done[node] = true;
      for (const int arc : leaving_[node]) {
        const int next = nodes_.destinations[arc];
        is_empty(arc) ? nearest.push_front({next, tokens}) : nearest.push_back({next, tokens + 1});
      }
    }
    return 0;
  }

  const std::vector<Arc>& arcs_;
  const Nodes nodes_;
  const ArcsByNode entering_, leaving_;
  std::vector<int> order_, places_;                  // the nodes, and each one's place among them
  std::vector<int> groups_;                          // by node
  std::vector<int> rank_bits_;                       // by group
  std::vector<int> entering_ranks_, leaving_ranks_;  // by arc, or -1
};

}  // namespace

std::vector<int32_t> compile(const std::vector<Arc>& arcs,
                             const std::optional<std::vector<int64_t>>& finals,
                             void (*check_signals)()) {
  return Compiler(arcs, finals).run(check_signals);
}

}  // namespace coco::graph

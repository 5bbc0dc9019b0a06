// From the arcs' log-weights to each edge's, and from the flow along each edge back to the arcs.
// Both happen once for a sequence, in double.
#pragma once

#include "objective/own_input.h"
#include "objective/terms.h"
#include "solvers/graph/circuit.h"

namespace coco::COCO_TARGET {

class Factoring {
 public:
  COCO_INLINE Factoring(Arena& arena, int64_t arcs, int64_t derived, int64_t values, bool has_flows)
      : edge_logs(arena.take<double>(kPorts * values)),
        flows(arena.take<double>(has_flows * kPorts * values)),
        logs_(arena.take<double>(kFirstWeight + arcs + derived)),
        uses_(arena.take<double>(has_flows * (kFirstWeight + arcs + derived))) {}

  // Fills `edge_logs`, with -inf for open ports. A token state's edges include its arc's weight.
  // Where a loss adds two runs of empty arcs, an aligner `keeps_best`.
  template <class Team>
  COCO_INLINE void weigh(Team& team, const Circuit& circuit, const OwnInput& log_weights, int64_t b,
                         bool merges_repeats, bool keeps_best) const {
    for (int arc = team.rank(); arc < circuit.arcs; arc += team.size())
      logs_[kFirstWeight + arc] = shifted_score(load_input<double>(log_weights, b, 0, arc), 0.0);
    team.sync();
    if (team.leads()) {
      logs_[kOne] = 0;
      logs_[kOneIfUnmerged] = merges_repeats ? -kInfinity : 0;
      for (int at = 0; at < circuit.derived; ++at) {
        const Derived factor = circuit.derived_factors()[at];
        const double left = logs_[factor.left], right = logs_[factor.right];
        logs_[circuit.first_derived() + at] =
            factor.is_sum ? add(left, right, keeps_best) : left + right;
      }
    }
    for (int edge = team.rank(); edge < circuit.edges(); edge += team.size()) {
      edge_logs[edge] = circuit.inputs()[edge] == kOpenPort ? -kInfinity
                        : edge / kPorts < circuit.arcs      ? logs_[kFirstWeight + edge / kPorts]
                                                            : 0;
    }
    team.sync();
    for (int at = team.rank(); at < circuit.weighted; at += team.size()) {
      const WeightedEdge weighted = circuit.weighted_edges()[at];
      edge_logs[weighted.edge] += logs_[weighted.factor];
    }
    team.sync();
  }

  // Writes how often a path takes each arc, on average. That is the weight on its log-weight.
  template <class Team, class Real>
  COCO_INLINE void count_uses(Team& team, const Circuit& circuit, Real* weights) const {
    for (int factor = team.rank(); factor < circuit.first_derived() + circuit.derived;
         factor += team.size()) {
      const int arc = factor - kFirstWeight;
      uses_[factor] = 0;
      for (int port = 0; arc >= 0 && arc < circuit.arcs && port < kPorts; ++port)
        uses_[factor] += flows[kPorts * arc + port];
    }
    team.sync();
    if (team.leads()) pass_uses_down(circuit);
    team.sync();
    for (int arc = team.rank(); arc < circuit.arcs; arc += team.size())
      weights[arc] = uses_[kFirstWeight + arc];
  }

  double* const edge_logs;
  double* const flows;  // by edge: the share of all paths that takes it, summed over the frames

 private:
  static COCO_INLINE double add(double left, double right, bool keeps_best) {
    const double top = larger(left, right);
    return keeps_best || top == -kInfinity ? top : top + ::log1p(::exp(smaller(left, right) - top));
  }

  COCO_INLINE void pass_uses_down(const Circuit& circuit) const {
    for (int at = 0; at < circuit.weighted; ++at) {
      const WeightedEdge weighted = circuit.weighted_edges()[at];
      if (weighted.factor >= kFirstWeight) uses_[weighted.factor] += flows[weighted.edge];
    }
    for (int at = circuit.derived - 1; at >= 0; --at) {
      const Derived factor = circuit.derived_factors()[at];
      const int whole = circuit.first_derived() + at;
      const double uses = uses_[whole];
      if (uses == 0) continue;
      uses_[factor.left] += factor.is_sum ? uses * ::exp(logs_[factor.left] - logs_[whole]) : uses;
      uses_[factor.right] +=
          factor.is_sum ? uses * ::exp(logs_[factor.right] - logs_[whole]) : uses;
    }
  }

  double *logs_, *uses_;  // by factor
};

// Weights or scores so large that the total overflows count as +inf does. There was no way back.
template <class Team, class Real>
COCO_INLINE void store_total(Team& team, const Table& table, const Sequence<Real>& sequence,
                             double score) {
  store_shifted_score(team, table, sequence, GraphCtc::kForm, score, true);
  if (team.leads() && !(score < kInfinity)) sequence.header().is_poisoned = true;
}

}  // namespace coco::COCO_TARGET

// Checks one graph of a batch, on the host or on a device.
#pragma once

#include "core/fault.h"
#include "objective/own_input.h"
#include "solvers/graph/circuit.h"

namespace coco::COCO_TARGET {

// The least index below `count` that is bad, or `count`.
template <class Team, class IsBad>
COCO_INLINE int first_bad(Team& team, int count, IsBad is_bad) {
  int first = count;
  for (int at = team.rank(); at < first; at += team.size()) {
    if (is_bad(at)) first = at;
  }
  return -team.max(-first);
}

// Whether the solvers can follow it without leaving their memory or racing. The operators take
// circuits from their caller, who may pass anything.
template <class Team>
COCO_INLINE bool is_sound(Team& team, const Circuit& circuit, int64_t width, int arcs) {
  const auto within = [](int64_t value, int64_t begin, int64_t end) {
    return value >= begin && value < end;
  };
  const auto none = [&](int count, auto is_bad) { return first_bad(team, count, is_bad) == count; };
  if (circuit.version != kCircuitVersion || circuit.arcs != arcs || arcs > kMostArcs ||
      !within(circuit.end, 0, kMostValues) ||
      !within(circuit.first_gate, circuit.first_blank() + 1, circuit.values()) ||
      (circuit.first_gate | circuit.end) % kCircuitGrain ||
      !within(circuit.derived, 0, kMostValues) || (circuit.levels | circuit.weighted) < 0 ||
      Circuit::words_for(circuit) > width)
    return false;
  if ((circuit.levels ? circuit.level(circuit.levels - 1).end : circuit.first_gate) !=
          circuit.end ||
      !none(circuit.levels,
            [&](int at) { return circuit.level(at).begin >= circuit.level(at).end; }))
    return false;

  bool is_miswired = false;
  const auto check_ports = [&](Range values, int64_t readable, int64_t first_reader) {
    for (int port = kPorts * values.begin + team.rank(); port < kPorts * values.end;
         port += team.size()) {
      const int input = circuit.inputs()[port], output = circuit.outputs()[port];
      is_miswired |= !within(input, kOpenPort, readable) |
                     !(within(output, kOpenPort, kPorts * circuit.first_gate) |
                       within(output, kPorts * first_reader, circuit.edges()));
    }
  };
  check_ports({0, circuit.first_gate}, circuit.end, circuit.first_gate);
  for (int at = 0; at <= circuit.levels; ++at) {
    const Range level =
        at < circuit.levels ? circuit.level(at) : Range{circuit.end, circuit.values()};
    check_ports(level, level.begin, level.end);
  }
  const auto is_early_factor = [&](int factor, int derived) {
    return within(factor, 0, circuit.first_derived() + derived);
  };
  return !team.max(int{is_miswired}) && none(circuit.derived, [&](int at) {
    const Derived& factor = circuit.derived_factors()[at];
    return !is_early_factor(factor.left, at) || !is_early_factor(factor.right, at);
  }) && none(circuit.weighted, [&](int at) {
    const WeightedEdge* all = circuit.weighted_edges();
    return !within(all[at].edge, at ? all[at - 1].edge + int64_t{1} : 0, circuit.edges()) ||
           !is_early_factor(all[at].factor, circuit.derived);
  });
}

template <class Team>
COCO_INLINE void check_graph(Team& team, const CheckGraphs& job, int64_t b) {
  const char* name = "graphs";
  const int arcs = read_length(job.arc_counts, name, b, job.log_weights.width, team.leads());
  if (job.labels.data) {
    const int arc = first_bad(team, arcs, [&](int at) {
      const int64_t label = load_integer(job.labels, b, at);
      return label < -1 || label == job.blank || (label >= job.classes && label != job.wildcard);
    });
    if (arc < arcs && team.leads()) {
      const int64_t label = load_integer(job.labels, b, arc);
      if (label == job.blank)
        fault("%s: graph %lld has the blank, %lld, on arc %lld", name, b, label, arc);
      fault("%s: graph %lld has label %lld on arc %lld, which is not a class of log_probs", name, b,
            label, arc);
    }
  }
  if (job.log_weights.values.data) {
    const int arc = first_bad(team, arcs, [&](int at) {
      return !(load_input<double>(job.log_weights, b, 0, at) < kInfinity);
    });
    if (arc < arcs && team.leads())
      fault("%s: graph %lld has NaN or +inf in log_weights, on arc %lld", name, b, arc, 0);
  }
  if (job.circuits.words && !is_sound(team, Circuit(job.circuits, b), job.circuits.width, arcs) &&
      team.leads()) {
    fault(
        "%s: graph %lld has a row of circuits that this version's TargetGraph did not make for it",
        name, b, 0, 0);
  }
}

}  // namespace coco::COCO_TARGET

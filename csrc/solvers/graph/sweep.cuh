// What the two CUDA solvers share: one block sweeps a sequence, a thread to a value.
//
// A frame takes one barrier for its states and one for each level of gates. No thread has more than
// kPorts terms to add, whatever a node's degree, and the host keeps a run of empty arcs shallow.
#pragma once

#include "objective/solve_each.cuh"
#include "solvers/graph/factors.h"
#include "solvers/graph/history.h"
#include "solvers/graph/semiring.h"

namespace coco::cuda {

// A value's terms in one direction. An open port reads value 0 with a factor of zero.
template <class Number>
struct alignas(16) Link {
  COCO_DEVICE Number sum(const Number* row) const {
    const auto term = [&](int port) { return row[sources[port]] * factors[port]; };
    static_assert(kPorts == 4);
    return (term(0) + term(1)) + (term(2) + term(3));
  }

  int32_t sources[kPorts];
  Number factors[kPorts];
};

// Frames whose emissions are made at once, away from the serial chain.
COCO_INLINE int frames_per_chunk(const Table& table) {
  return clamp<int64_t>(4096 / table.most_slots, 1, kMaxWarps);
}

template <class Number>
struct SweepSpace {
  COCO_INLINE SweepSpace(Arena& hot, Arena& bulk, const Task& task, const Circuits& circuits,
                         bool goes_back, bool has_flows)
      : width(Circuit::most_values(circuits)),
        chunk(frames_per_chunk(task.table)),
        live(hot.take<Number>(2 * width)),
        emissions(hot.take<Number>(chunk * task.table.most_slots)),
        links(bulk.take<Link<Number>>(width)),
        factoring(bulk, task.table.most_tokens, Circuit::most_derived(circuits), width, has_flows),
        history(bulk, task.table.most_frames, width, chunk, history_bytes(task), goes_back) {}

  // Half of the budget, shared by as many blocks as a large GPU runs at once.
  static COCO_INLINE int64_t history_bytes(const Task& task) {
    return COCO_WORKSPACE_BUDGET / 2 /
           clamp<int64_t>(task.sequences.end - task.sequences.begin, 4, 256);
  }

  int64_t width;
  int chunk;
  Number* live;       // two rows
  Number* emissions;  // (frame of the chunk, slot)
  Link<Number>* links;
  Factoring factoring;
  History<Number> history;
};

template <class Number, class Real>
class BlockSweep {
  using Ring = Semiring<Number>;

 public:
  COCO_DEVICE BlockSweep(Team& team, const Sequence<Real>& sequence,
                         const SweepSpace<Number>& space, const Circuits& circuits, int64_t b)
      : circuit(circuits, b),
        team_(team),
        sequence_(sequence),
        space_(space),
        first_looping_(circuits.merges_repeats ? 0 : circuit.arcs) {}

  // The factoring must have been weighed.
  COCO_DEVICE void connect(Link<Number>* links, bool is_backward) const {
    for (int port = team_.rank(); port < circuit.edges(); port += team_.size()) {
      const int given = (is_backward ? circuit.outputs() : circuit.inputs())[port];
      Link<Number>& link = links[port / kPorts];
      link.sources[port % kPorts] = larger(is_backward ? given / kPorts : given, 0);
      link.factors[port % kPorts] = Ring::of_log(
          given == kOpenPort ? -kInfinity : space_.factoring.edge_logs[is_backward ? given : port]);
    }
    team_.sync();
  }

  COCO_DEVICE void start() const {
    connect(space_.links, false);
    Number* row = space_.history.row(0, 0);
    for (int state = team_.rank(); state < circuit.first_gate; state += team_.size())
      row[state] = Ring::of_log(state == circuit.first_blank() ? 0 : -kInfinity);
    team_.sync();
    fill_gates(space_.links, false, row, nullptr);
  }

  COCO_DEVICE void advance(Range frames) const {
    Number *row = space_.live, *next = row + space_.width;
    Number* kept = space_.history.row(frames.begin, frames.begin);
    for (int value = team_.rank(); value < circuit.end; value += team_.size())
      row[value] = kept[value];
    const Feed first = feed_of(space_.links, team_.rank());
    for (int64_t t = frames.begin; t < frames.end; t += space_.chunk) {
      const int count = smaller<int64_t>(space_.chunk, frames.end - t);
      make_emissions(t, count);
      // Hot loop: a graph's sweep, a frame.
      for (int frame = 0; frame < count; ++frame) {
        kept += space_.width;
        feed_states(space_.links, first, row, frame, [&](int state, Number, Number emitted) {
          kept[state] = next[state] = emitted;
        });
        fill_gates(space_.links, false, next, kept);
        Number* const spent = row;
        row = next;
        next = spent;
      }
    }
    team_.sync();
  }

  // It ends with a barrier.
  COCO_DEVICE void make_emissions(int64_t first, int count) const {
    using Lane = typename Ring::Lane;
    const Real* scores = sequence_.row(first);
    for (int at = team_.rank(); at < count * sequence_.slots; at += team_.size()) {
      const Lane shift = sequence_.shift(first + unsigned(at) / sequence_.slots);
      space_.emissions[at] = Ring::of_score(shifted_score(Lane(scores[at]), shift));
    }
    team_.sync();
  }

  // What a thread needs for a state. It keeps its first state's in registers.
  struct Feed {
    Link<Number> link;
    int slot;
  };

  COCO_DEVICE Feed feed_of(const Link<Number>* links, int state) const {
    return {links[smaller(state, circuit.end)], larger(sequence_.slot_at(state), kBlankSlot)};
  }

  // Calls use(state, what flows into it, that with its emission), and then meets the team.
  template <class Use>
  COCO_DEVICE void feed_states(const Link<Number>* links, Feed feed, const Number* row, int frame,
                               Use use) const {
    const Number* emissions = space_.emissions + frame * sequence_.slots;
    for (int state = team_.rank(); state < circuit.first_gate;) {
      const Number sum =
          feed.link.sum(row) + choose(state >= first_looping_, row[state], Ring::zero());
      use(state, sum, Ring::in_range(sum * emissions[feed.slot]));
      if ((state += team_.size()) < circuit.first_gate) feed = feed_of(links, state);
    }
    team_.sync();
  }

  // Also into `copy`, unless that is null. Each level ends with a barrier.
  COCO_DEVICE void fill_gates(const Link<Number>* links, bool is_backward, Number* row,
                              Number* copy) const {
    for (int turn = 0; turn < circuit.levels; ++turn) {
      const Range level = circuit.level(is_backward ? circuit.levels - 1 - turn : turn);
      for (int gate = level.begin + team_.rank(); gate < level.end; gate += team_.size()) {
        const Link<Number> link = links[gate];
        const Number sum = Ring::in_range(link.sum(row));
        row[gate] = sum;
        if (copy) copy[gate] = sum;
      }
      team_.sync();
    }
  }

  const Circuit circuit;

 private:
  Team& team_;
  const Sequence<Real>& sequence_;
  const SweepSpace<Number>& space_;
  const int first_looping_;
};

// Enough warps to take a chunk's frames side by side, also where there are few values.
inline int sweep_threads(const Circuits& circuits) {
  return larger(threads_for(Circuit::most_values(circuits), 1), 4 * kWarp);
}

}  // namespace coco::cuda

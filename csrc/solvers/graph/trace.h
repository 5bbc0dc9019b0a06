// Follows the best path back through rows of best scores.
//
// On a tie a state stays, and otherwise the lowest port wins. The host gives a blank a lower port
// than a token, so a chain has the ties of ctc_align.
#pragma once

#include "solvers/graph/circuit.h"
#include "solvers/graph/history.h"

namespace coco::COCO_TARGET {

class GraphTrace {
 public:
  COCO_INLINE GraphTrace(const Circuit& circuit, const double* edge_logs, bool merges_repeats)
      : circuit_(circuit),
        edge_logs_(edge_logs),
        first_looping_(merges_repeats ? 0 : circuit.arcs) {}

  // The best score of all, from the last row. A Cell is one or more doubles.
  template <class Cell>
  COCO_INLINE double start(const Cell* last_row) {
    const double* row = reinterpret_cast<const double*>(last_row);
    const Choice best = choose_input(row, circuit_.end, {-kInfinity, 0});
    state_ = state_behind(row, best.value);
    return best.score;
  }

  // Records the arcs of a segment's frames.
  template <class Real, class Cell>
  COCO_INLINE void follow(const Sequence<Real>& sequence, const History<Cell>& history,
                          Range frames) {
    for (int64_t t = frames.end - 1; t >= frames.begin; --t) {
      const bool is_token = state_ < circuit_.arcs && sequence.slot_at(state_) != kNoSlot;
      sequence.frame(t).position = is_token ? state_ : kUnmatched;
      const double* row = reinterpret_cast<const double*>(history.row(t, frames.begin));
      const Choice stay{state_ >= first_looping_ ? row[state_] : -kInfinity, state_};
      state_ = state_behind(row, choose_input(row, state_, stay).value);
    }
  }

 private:
  struct Choice {
    double score;
    int value;
  };

  COCO_INLINE Choice choose_input(const double* row, int value, Choice best) const {
    for (int edge = kPorts * value; edge < kPorts * (value + 1); ++edge) {
      const int input = circuit_.inputs()[edge];
      if (input == kOpenPort) continue;
      const double score = row[input] + edge_logs_[edge];
      if (score > best.score) best = {score, input};
    }
    return best;
  }

  COCO_INLINE int state_behind(const double* row, int value) const {
    while (value >= circuit_.first_gate) value = choose_input(row, value, {-kInfinity, 0}).value;
    return value;
  }

  const Circuit circuit_;
  const double* edge_logs_;
  const int first_looping_;
  int state_ = 0;
};

}  // namespace coco::COCO_TARGET

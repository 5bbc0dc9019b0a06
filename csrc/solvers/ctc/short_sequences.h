// CTC on the CPU for a batch of very short sequences, such as draft tokens. Such a target would
// fill only a few lanes of a vector, so here each lane has a sequence of its own.
//
// A lane's frames past its length emit only the blank, and its positions past its target nothing.
#pragma once

#include "objective/solve_each.h"
#include "solvers/ctc/lattice.h"
#include "solvers/ctc/params.h"

namespace coco::COCO_TARGET {

template <class Real, bool kMerges>
class ShortSequences {
  using V = Vector<Real>;
  using Number = Wide<V>;
  using State = States<Number, kMerges>;

 public:
  static constexpr int kSize = kLanes<Real>;
  static constexpr int kFewest = kSize / 2;

  static bool takes(int frames, int tokens) {
    return frames <= kMostFrames && tokens <= kMostTokens;
  }

  // Solves the sequences [first, first + count).
  void run(const Task& task, int64_t first, int count) {
    const auto for_each_lane = [&](auto visit) {
      for (int lane = 0; lane < count; ++lane) {
        const Sequence<Real> sequence(task.table, first + lane);
        if (!sequence.header().is_poisoned) visit(lane, sequence);
      }
    };
    frames_ = tokens_ = 0;
    for_each_lane([&](int, const Sequence<Real>& sequence) {
      frames_ = larger(sequence.frames, frames_);
      tokens_ = larger(sequence.tokens, tokens_);
    });
    clear();
    for_each_lane([&](int lane, const Sequence<Real>& sequence) { read(lane, sequence); });
    const Number total = forward();
    if (task.needs_weights) backward();
    Solo team;
    for_each_lane([&](int lane, const Sequence<Real>& sequence) {
      const double score = wide_log(Wide<Real>{total.mantissa[lane], total.exponent[lane]});
      store_shifted_score(team, task.table, sequence, Ctc::kForm, score);
      if (task.needs_weights) store_occupancy(lane, sequence);
    });
  }

 private:
  // So short that nothing has to be normalised.
  static constexpr int kMostFrames = kFramesPerNormalize, kMostTokens = (kSize + 1) / 3;

  void clear() {
    for (int position = 0; position <= tokens_; ++position)
      may_skip_[position] = is_end_[position] = Integers<Real>{};
    for (int t = 0; t < frames_; ++t) {
      shift_[t] = blank_[t] = V{};
      for (int position = 0; position < tokens_; ++position)
        label_[t][position] = splat<V>(-kInfinity);
    }
  }

  COCO_INLINE void read(int lane, const Sequence<Real>& sequence) {
    is_end_[sequence.tokens][lane] = -1;
    for (int position = 1; position < sequence.tokens; ++position)
      may_skip_[position][lane] = may_skip_blank(sequence, position) ? -1 : 0;
    for (int t = 0; t < sequence.frames; ++t) {
      shift_[t][lane] = sequence.shift(t);
      blank_[t][lane] = sequence.row(t)[kBlankSlot];
      for (int position = 0; position < sequence.tokens; ++position)
        label_[t][position][lane] = sequence.row(t)[sequence.slot_of_token()[position]];
    }
  }

  // Gives a position what the one that was visited before it passed on.
  struct Neighbour {
    COCO_INLINE Number operator()(Number passed) {
      const Number received = previous;
      previous = passed;
      return received;
    }
    Number previous = wide_zero<V>();
  };

  static COCO_INLINE State start(Integers<Real> is_here) {
    return make_states<kMerges>(choose(is_here < 0, Number{splat<V>(1), V{}}, wide_zero<V>()),
                                wide_zero<V>());
  }

  // alpha_[t] holds the states before frame t. Returns the sum over paths.
  Number forward() {
    const Number zero = wide_zero<V>();
    for (int position = 0; position <= tokens_; ++position)
      alpha_[0][position] = start(Integers<Real>{} - (position == 0));
    for (int t = 0; t < frames_; ++t) {
      const Number blank = wide_exp(shifted_score(blank_[t], shift_[t]));
      Neighbour from_left;
      for (int position = 0; position <= tokens_; ++position) {
        const Number label =
            position < tokens_ ? wide_exp(shifted_score(label_[t][position], shift_[t])) : zero;
        emission_[t][position] = {blank, label};
        alpha_[t + 1][position] =
            step_forward(alpha_[t][position], {blank, label}, may_skip_[position] < 0, from_left)
                .after;
      }
    }
    Number total = zero;
    for (int position = 0; position <= tokens_; ++position) {
      Number sum = alpha_[frames_][position].blank;
      if constexpr (kMerges) {
        if (position > 0) sum = sum + alpha_[frames_][position - 1].label;
      }
      total = choose(is_end_[position] < 0, sum, total);
    }
    return total;
  }

  // Leaves each frame's occupancy in the place of its scores.
  void backward() {
    State beta[kMostTokens + 1];
    States<Number> paths[kMostTokens + 1];
    for (int position = 0; position <= tokens_; ++position)
      beta[position] = start(is_end_[position]);
    for (int t = frames_ - 1; t >= 0; --t) {
      Neighbour from_right;
      V top = splat<V>(-kInfinity);
      for (int position = tokens_; position >= 0; --position) {
        paths[position] = step_back(beta[position], alpha_[t + kMerges][position],
                                    emission_[t][position], may_skip_[position] < 0, from_right);
        top = larger(larger(paths[position].blank.exponent, paths[position].label.exponent), top);
      }
      V blanks{}, labels{};
      for (int position = 0; position <= tokens_; ++position) {
        blanks += relative_to(paths[position].blank, top);
        labels += label_[t][position] = relative_to(paths[position].label, top);
      }
      const V scale = 1 / (blanks + labels);
      blank_[t] = blanks * scale;
      for (int position = 0; position < tokens_; ++position) label_[t][position] *= scale;
    }
  }

  COCO_INLINE void store_occupancy(int lane, const Sequence<Real>& sequence) const {
    const int32_t* slot_of = sequence.slot_of_token();
    for (int t = 0; t < sequence.frames; ++t) {
      Real* row = sequence.row(t);
      row[kBlankSlot] = blank_[t][lane];
      for (int position = 0; position < sequence.tokens; ++position) row[slot_of[position]] = 0;
      for (int position = 0; position < sequence.tokens; ++position)
        row[slot_of[position]] += label_[t][position][lane];
      sequence.frame(t).total_weight = 1;
    }
  }

  int frames_, tokens_;  // the most of any lane
  Integers<Real> may_skip_[kMostTokens + 1], is_end_[kMostTokens + 1];
  V shift_[kMostFrames], blank_[kMostFrames], label_[kMostFrames][kMostTokens + 1];
  States<Number> emission_[kMostFrames][kMostTokens + 1];
  State alpha_[kMostFrames + 1][kMostTokens + 1];
};

template <class Group>
void solve_in_groups(const Context& context, const Task& task) {
  const int64_t count = task.sequences.end - task.sequences.begin;
  const Work work{divide_up(count, Group::kSize), 60.0 * count, sizeof(Group)};
  for_each_item(context, work, [&](int64_t group, Arena& arena) {
    const int64_t first = group * Group::kSize;
    arena.take<Group>(1)->run(task, task.sequences.begin + first,
                              smaller<int64_t>(Group::kSize, count - first));
  });
}

}  // namespace coco::COCO_TARGET

// Finds the best path again after a sweep, in little memory and with the sweep's own tie rule.
//
// A usual sequence records a bit for each frame and state, and follows them back. A long one
// is cut into stretches, and those into shorter ones, until such a record fits. A sweep over a
// stretch saves the states at the start of each of its parts, and the parts are then solved from
// the last to the first. Each knows where the path leaves it, and a path advances by at most one
// position a frame, so only a narrow cone behind that point is swept again.
#pragma once

#include "solvers/ctc/lattice.h"

namespace coco::COCO_TARGET {

// The states from which a path can reach the positions [lowest, highest] just before frame `end`.
struct Cone {
  // Those just before frame t, in cells of `grain` positions.
  COCO_INLINE Range cells(int64_t t, int grain) const {
    return {larger<int64_t>(lowest - (end - t), 0) / grain,
            smaller<int64_t>(t, highest) / grain + 1};
  }

  int end, lowest, highest;
};

// For each frame of a stretch and each position, whether its blank and its label were reached by a
// move: kBits positions to a word.
template <class Word, int kBits, bool kMerges>
struct Moves {
  using Moved = States<Word, kMerges>;
  static constexpr bool kHasLabels = kMerges;

  COCO_INLINE Moved& word(int64_t t, int64_t at) const {
    return moved[(t - first_frame) * words + (at - first_word)];
  }

  COCO_INLINE States<bool, kMerges> at(int64_t t, int position) const {
    return each_state([=](Word bits) { return bool(bits >> position % kBits & 1); },
                      word(t, position / kBits));
  }

  Moved* moved;
  int words, first_frame, first_word;
};

// The best score, and whether its path ends on the last label instead of the last blank.
struct Ending {
  double score;
  bool is_on_label;
};

// Sweeper is a back end's sweep. It has a Cell with the states of kGrain positions, a Record of
// Moves with kBits to a word, and
//   cell(is_start)       impossible states, but for the first blank if `is_start`
//   advance(...)         sweeps the cone's live states over some frames, and may record the moves
//   ending(live, moves)  once it has swept the last frame
template <class Sweeper>
class Trace {
  using Cell = typename Sweeper::Cell;
  using Record = typename Sweeper::Record;
  using Moved = typename Record::Moved;
  static constexpr int kGrain = Sweeper::kGrain, kBits = Sweeper::kBits;

 public:
  // It serves any sequence up to this size.
  COCO_INLINE Trace(Arena& arena, int64_t frames, int64_t tokens, int64_t most_move_bytes)
      : positions_(tokens + 1) {
    const auto leaf_for = [&](int fanout) {
      int64_t leaf = larger<int64_t>(frames, 1);
      for (int level = 0; level < levels_; ++level) leaf = divide_up(leaf, fanout);
      return round_up(leaf, kFrameMultiple);
    };
    const auto fits = [&](int64_t leaf) {
      return leaf * words_for(leaf) * int64_t{sizeof(Moved)} <= most_move_bytes;
    };
    while (!fits(leaf_for(kMostFanout))) ++levels_;
    while (!fits(leaf_ = leaf_for(fanout_))) ++fanout_;
    whole_ = leaf_;
    for (int level = 0; level < levels_; ++level) whole_ *= fanout_;
    live_ = arena.take<Cell>(tokens / kGrain + 1);
    checkpoints_ = arena.take<Cell>(levels_ ? locate(kNoFrame).offset : 0);
    moved_ = arena.take<Moved>((leaf_ + kFrameMultiple) * words_for(leaf_));
  }

  COCO_INLINE Moved* moved() const { return moved_; }

  // Writes each frame's position, and stores the path's score.
  template <class Team, class Real>
  COCO_INLINE void run(Team& team, const Table& table, const Sequence<Real>& sequence,
                       const Sweeper& sweeper) const {
    if (sequence.frames < sequence.tokens)
      return store_term(team, table, sequence, kPath, kInfinity);
    Cone cone{sequence.frames, larger(sequence.tokens - 1, 0), sequence.tokens};
    int state = 0;  // twice the path's position, and one more on its label
    for (int begin = larger(sequence.frames - 1, 0) / leaf_ * leaf_; begin >= 0; begin -= leaf_) {
      const bool is_last = cone.end == sequence.frames;
      // A stretch that ends with this leaf has no checkpoints yet. The shortest is the leaf itself.
      for (int span = whole_; span >= leaf_; span /= fanout_) {
        if (!is_last && cone.end % span != 0) continue;
        const bool is_leaf = span == leaf_;
        const int part = is_leaf ? cone.end - begin : span / fanout_;
        int t = begin / span * span;
        restore(team, cone, t);
        for (; is_leaf || t + part <= begin; t += part) {
          sweeper.advance(team, live_, {t, t + part}, cone, moves_from(begin, cone), is_leaf);
          if (is_leaf) break;
          save(team, cone, t + part);
        }
      }
      const Record moves = moves_from(begin, cone);
      if (is_last) {
        const Ending ending = sweeper.ending(live_, moves);
        store_shifted_score(team, table, sequence, kPath, ending.score);
        state = 2 * sequence.tokens - ending.is_on_label;
        // A score that overflowed leaves no moves to follow.
        if (!(::fabs(ending.score) < kInfinity)) break;
      }
      state = team.max(team.leads() ? follow(sequence, moves, {begin, cone.end}, state) : 0);
      cone = {begin, state / 2, state / 2};
      team.sync();  // the next stretch overwrites the moves
    }
  }

 private:
  // More would save little time, and cost memory.
  static constexpr int kMostFanout = 8;
  // Of every stretch, so that a back end can sweep whole tiles. It may record one more of these.
  static constexpr int kFrameMultiple = 16;
  static constexpr int64_t kNoFrame = -1;

  struct Checkpoint {
    int64_t offset, cells;  // cell c lies at offset + c % cells
  };

  COCO_INLINE int64_t words_for(int64_t leaf) const {
    return smaller(leaf + 2, positions_) / kBits + 2;
  }

  COCO_INLINE Record moves_from(int begin, const Cone& cone) const {
    return {moved_, int(words_for(leaf_)), begin, int(cone.cells(begin, kBits).begin)};
  }

  // Each level has a checkpoint for each of its parts but the first, as wide as a cone can be
  // there. For kNoFrame, the offset is where the last one ends.
  COCO_INLINE Checkpoint locate(int64_t t) const {
    int64_t offset = 0;
    for (int64_t span = whole_ / fanout_; span >= leaf_; span /= fanout_) {
      for (int part = 1; part < fanout_; ++part) {
        const int64_t reached = span * fanout_ == whole_ ? part * span + 1 : positions_;
        const int64_t cells =
            smaller(smaller(positions_, reached), (fanout_ - part) * span + 2) / kGrain + 2;
        if (t % (span * fanout_) == part * span) return {offset, cells};
        offset += cells;
      }
    }
    return {offset, 0};
  }

  template <class Team>
  COCO_INLINE void save(Team& team, const Cone& cone, int64_t t) const {
    const Checkpoint checkpoint = locate(t);
    const Range cells = cone.cells(t, kGrain);
    for (int64_t cell = cells.begin + team.rank(); cell < cells.end; cell += team.size())
      checkpoints_[checkpoint.offset + cell % checkpoint.cells] = live_[cell];
    team.sync();
  }

  template <class Team>
  COCO_INLINE void restore(Team& team, const Cone& cone, int64_t t) const {
    const Checkpoint checkpoint = t > 0 ? locate(t) : Checkpoint{};
    const Range cells = cone.cells(t, kGrain);
    for (int64_t cell = cells.begin + team.rank(); cell <= cone.highest / kGrain;
         cell += team.size()) {
      live_[cell] = t > 0 && cell < cells.end
                        ? checkpoints_[checkpoint.offset + cell % checkpoint.cells]
                        : Sweeper::cell(t == 0 && cell == 0);
    }
    team.sync();
  }

  // From the path's state after these frames to its state before them.
  template <class Real>
  static COCO_INLINE int follow(const Sequence<Real>& sequence, const Record& moves, Range frames,
                                int state) {
    int position = state / 2;
    bool is_on_label = state % 2;
    for (int64_t t = frames.end - 1; t >= frames.begin; --t) {
      const auto moved = moves.at(t, position);
      if constexpr (Record::kHasLabels) {
        sequence.frame(t).position = is_on_label ? position : kUnmatched;
        if (is_on_label && !moved.label) continue;
        is_on_label = moved.blank && (!is_on_label || may_skip_blank(sequence, position));
        position -= is_on_label;
      } else {
        position -= moved.blank;
        sequence.frame(t).position = moved.blank ? position : kUnmatched;
      }
    }
    return 2 * position + is_on_label;
  }

  int64_t positions_;
  int levels_ = 0, fanout_ = 2;
  int leaf_, whole_;  // the frames of the shortest stretches, and of the longest
  Cell *live_, *checkpoints_;
  Moved* moved_;
};

}  // namespace coco::COCO_TARGET

// The best CTC path for one sequence per thread, summed in double so that near-ties come out right.
#include "cpu/lattice.h"

namespace coco::COCO_TARGET {
namespace {

template <class Real>
class BestPath {
  using V = Vector<double>;
  using Block = States<Best<V>>;
  static constexpr int kSize = kLanes<double>;

 public:
  BestPath(Arena& arena, const Sequence<Real>& sequence)
      : sequence_(sequence),
        tiling_(arena, sequence),
        moves_(arena, sequence.frames < sequence.tokens ? 0 : sequence.frames, sequence.tokens),
        states_(arena.take<Block>(tiling_.blocks)),
        emissions_(arena.take<V>(kSize * tiling_.blocks)) {}

  // Writes the path, and returns the sum of its shifted scores.
  double run() const {
    const int end = sequence_.tokens;
    if (sequence_.frames < end) return -kInfinity;
    tiling_.describe_target();
    for (int64_t block = 0; block < tiling_.blocks; ++block)
      states_[block] = {{splat<V>(-kInfinity)}, {splat<V>(-kInfinity)}};
    states_[0].blank.score[0] = 0;
    for (int64_t tile = 0; tile < tiling_.tiles; ++tile) advance(tile);
    const double blank = states_[end / kSize].blank.score[end % kSize];
    const double label =
        end ? states_[(end - 1) / kSize].label.score[(end - 1) % kSize] : -kInfinity;
    return moves_.finish(sequence_, blank, label);
  }

 private:
  void advance(int64_t tile) const {
    const Range band = tiling_.band(tile);
    Block* states = states_;
    V* emissions = emissions_;
    const Integers<double>* may_skip = tiling_.may_skip;
    for (int64_t block = band.begin; block < band.end; ++block) {
      V scores[kSize];
      tiling_.block_scores(tile, block, scores);
#pragma GCC unroll 16
      for (int frame = 0; frame < kSize; ++frame) emissions[block * kSize + frame] = scores[frame];
    }
    const V blanks = tiling_.slot_scores(tile, kBlankSlot);
    for (int frame = 0, frames = tiling_.frames_in(tile); frame < frames; ++frame) {
      States<uint8_t>* moved = &moves_.word(tile * kSize + frame, 0);
      const Best<V> blank_emission{splat<V>(blanks[frame])};
      V left = splat<V>(-kInfinity);
      for (int64_t block = band.begin; block < band.end; ++block) {
        const Best<V> blank = states[block].blank, label = states[block].label;
        const Best<V> label_before{left_neighbours(left, label.score)};
        const Crossing<Best<V>> crossing = cross_blank(blank, label_before, may_skip[block] < 0);
        moved[block].blank = greater_bits(label_before.score, blank.score);
        moved[block].label = greater_bits(crossing.through.score, label.score);
        states[block].blank = crossing.blank * blank_emission;
        states[block].label =
            (label + crossing.through) * Best<V>{emissions[block * kSize + frame]};
        left = label.score;
      }
    }
  }

  const Sequence<Real> sequence_;
  const Tiling<double, Real> tiling_;
  const Moves<uint8_t, kSize> moves_;
  Block* const states_;
  V* const emissions_;  // (block, frame of the tile)
};

}  // namespace

void solve_best_path(const Context& context, const Job& job, Range sequences) {
  solve_each(
      context, job, sequences, 0.3,
      [](Arena& arena, const auto& sequence) { return BestPath(arena, sequence); },
      [&](const auto& sequence, const auto& path) {
        Solo team;
        store_lattice_score(team, job, sequence, path.run());
      });
}

}  // namespace coco::COCO_TARGET

// CTC forward-backward for one sequence per thread. solvers/ctc/lattice.h has the recurrence.
//
// The forward states of a long sequence are kept only at checkpoints, and each segment between two
// is swept again on the way back, so the workspace grows as S * sqrt(T).
#include "solvers/ctc/exchange.h"
#include "solvers/ctc/short_sequences.h"

namespace coco::COCO_TARGET {
namespace {

constexpr int64_t kHistoryBytes = 4 << 20;

// Gives each lane its neighbour's value on one side, for blocks that come in order from that side.
template <class V, bool kLeft>
struct Neighbours {
  COCO_INLINE Wide<V> operator()(Wide<V> block) {
    const Wide<V> other = previous;
    previous = block;
    if constexpr (kLeft) {
      return {left_neighbours(other.mantissa, block.mantissa),
              left_neighbours(other.exponent, block.exponent)};
    } else {
      return {right_neighbours(block.mantissa, other.mantissa),
              right_neighbours(block.exponent, other.exponent)};
    }
  }

  Wide<V> previous = wide_zero<V>();
};

// A vector at a time, since GCC would copy a whole struct by way of the stack.
template <class V, bool kMerges>
COCO_INLINE void assign(States<Wide<V>, kMerges>& to, States<Wide<V>, kMerges> from) {
  to.blank.mantissa = from.blank.mantissa;
  to.blank.exponent = from.blank.exponent;
  if constexpr (kMerges) {
    to.label.mantissa = from.label.mantissa;
    to.label.exponent = from.label.exponent;
  }
}

// It computes in Lane. Real is the table's type.
template <class Lane, class Real, bool kMerges>
class ForwardBackward {
  using V = Vector<Lane>;
  using Block = States<Wide<V>, kMerges>;
  using Slots = Integers<Lane>;
  static constexpr int kSize = kLanes<Lane>;
  static_assert(kSize <= kFramesPerNormalize);

 public:
  COCO_INLINE ForwardBackward(Arena& arena, bool needs_weights, const Sequence<Real>& sequence)
      : sequence_(sequence),
        tiling_(arena, sequence),
        exchange_(arena, tiling_, sequence),
        blocks_(tiling_.blocks) {
    live_ = arena.take<Block>(blocks_);
    if (!needs_weights || sequence.frames < sequence.tokens) return;
    segment_tiles_ = tiling_.tiles;
    if (const int64_t tile_bytes = kSize * blocks_ * sizeof(Block);
        tile_bytes > kHistoryBytes || tiling_.tiles * tile_bytes > kHistoryBytes) {
      const int64_t balanced = ::sqrt(static_cast<double>(tiling_.tiles) / kSize);
      segment_tiles_ = larger<int64_t>(larger(kHistoryBytes / tile_bytes, balanced), 1);
      last_segment_ = (tiling_.tiles - 1) / segment_tiles_;
    }
    checkpoints_ = arena.take<Block>(last_segment_ * blocks_);
    history_ = arena.take<Block>(segment_tiles_ * kSize * blocks_);
    products_ = arena.take<States<Wide<V>>>(blocks_);
  }

  // The log of the sum over paths of their shifted scores. If weights are needed, each frame's
  // occupancy takes the place of its scores.
  double run(Solo& team) {
    if (sequence_.frames < sequence_.tokens) return -kInfinity;
    tiling_.describe_target();
    start_at(0);
    Block* alpha = live_;
    const int64_t first_recorded = segment_tiles_ ? last_segment_ * segment_tiles_ : tiling_.tiles;
    for (int64_t tile = 0; tile < tiling_.tiles; ++tile) {
      if (segment_tiles_ && tile < first_recorded && tile % segment_tiles_ == 0)
        memcpy(checkpoints_ + tile / segment_tiles_ * blocks_, alpha, blocks_ * sizeof(Block));
      alpha = forward(team, tile, alpha,
                      tile < first_recorded ? nullptr : recorded(tile - first_recorded));
    }
    const double score = wide_log(total(alpha));
    if (!segment_tiles_ || score == -kInfinity) return score;

    start_at(sequence_.tokens);
    for (int64_t segment = last_segment_; segment >= 0; --segment) {
      const int64_t first = segment * segment_tiles_;
      const int64_t end = smaller(first + segment_tiles_, tiling_.tiles);
      alpha = checkpoints_ + segment * blocks_;
      for (int64_t tile = first; segment < last_segment_ && tile < end; ++tile)
        alpha = forward(team, tile, alpha, recorded(tile - first));
      // The forward sweep has left the emissions of its last tile.
      for (int64_t tile = end - 1; tile >= first; --tile)
        backward(team, tile, recorded(tile - first), tile == end - 1);
    }
    return score;
  }

 private:
  static Block zero() { return make_states<kMerges>(wide_zero<V>(), wide_zero<V>()); }

  void start_at(int blank_position) const {
    for (int64_t block = 0; block < blocks_; ++block) live_[block] = zero();
    live_[blank_position / kSize].blank.exponent[blank_position % kSize] = 0;
  }

  Wide<Lane> total(const Block* alpha) const {
    const auto lane = [](const Wide<V>& states, int at) {
      return Wide<Lane>{states.mantissa[at % kSize], states.exponent[at % kSize]};
    };
    const int end = sequence_.tokens;
    Wide<Lane> sum = lane(alpha[end / kSize].blank, end);
    if constexpr (kMerges) {
      if (end > 0) sum = sum + lane(alpha[(end - 1) / kSize].label, end - 1);
    }
    return sum;
  }

  Block* recorded(int64_t tile_of_segment) const {
    return history_ + tile_of_segment * kSize * blocks_;
  }

  // The blocks that a path through this tile, or through the frames next to it, can touch.
  Range band_of(int64_t tile) const {
    const int64_t lowest = sequence_.tokens - sequence_.frames + tile * kSize - 1;
    return {larger<int64_t>(lowest, 0) / kSize, smaller(tile + 2, blocks_)};
  }

  COCO_INLINE void start_tile(Solo& team, Range band, Block* states) const {
    team.progress(kSize * kSize * (band.end - band.begin));
    for (int64_t block = band.begin; block < band.end; ++block)
      states[block] = each_state([](Wide<V> state) { return normalize(state); }, states[block]);
  }

  // Advances `alpha` over a tile, and returns where it then lies. `history`, if there is one, gets
  // the states that `step_back` needs.
  Block* forward(Solo& team, int64_t tile, Block* alpha, Block* history) const {
    const Range band = band_of(tile);
    if (tile > 0 && band_of(tile - 1).end < band.end) alpha[band.end - 1] = zero();
    exchange_.load_emissions(tile, band);
    start_tile(team, band, alpha);
    const Wide<V>*emissions = exchange_.emissions, *blanks = exchange_.blanks;
    const Slots* may_skip = tiling_.may_skip;
    for (int frame = 0, frames = tiling_.frames_in(tile); frame < frames; ++frame) {
      const Wide<V> blank = blanks[frame];
      Block* const row = history ? history + frame * blocks_ : alpha;
      Block* const next = kMerges ? row : alpha;
      Neighbours<V, true> from_left;
      for (int64_t block = band.begin; block < band.end; ++block) {
        const auto step = step_forward(alpha[block], {blank, emissions[block * kSize + frame]},
                                       may_skip[block] < 0, from_left);
        if constexpr (!kMerges) assign(row[block], step.entered);
        assign(next[block], step.after);
      }
      alpha = next;
    }
    return alpha;
  }

  // Takes beta back over a tile.
  void backward(Solo& team, int64_t tile, const Block* history, bool has_emissions) {
    const Range band = band_of(tile);
    if (!has_emissions) exchange_.load_emissions(tile, band);
    start_tile(team, band, live_);
    const Wide<V>*emissions = exchange_.emissions, *blanks = exchange_.blanks;
    const Slots* may_skip = tiling_.may_skip;
    Block* beta = live_;
    States<Wide<V>>* products = products_;
    V* shares = exchange_.shares;
    V blank_sums[kSize], label_sums[kSize];
    const int frames = tiling_.frames_in(tile);
    for (int frame = frames - 1; frame >= 0; --frame) {
      const Block* alpha = history + frame * blocks_;
      const Wide<V> blank = blanks[frame];
      Neighbours<V, false> from_right;
      V top = splat<V>(-kInfinity);
      for (int64_t block = band.end - 1; block >= band.begin; --block) {
        const States<Wide<V>> paths =
            step_back(beta[block], alpha[block], {blank, emissions[block * kSize + frame]},
                      may_skip[block] < 0, from_right);
        assign(products[block], paths);
        top = larger(larger(paths.blank.exponent, paths.label.exponent), top);
      }
      // Each frame is normalised by its own sum, so rounding does not build up along the sweeps.
      top = lane_max(top);
      V blank_sum{}, label_sum{};
      for (int64_t block = band.begin; block < band.end; ++block) {
        const V share = relative_to(products[block].label, top);
        shares[block * kSize + frame] = share;
        label_sum += share;
        blank_sum += relative_to(products[block].blank, top);
      }
      blank_sums[frame] = blank_sum;
      label_sums[frame] = label_sum;
    }
    for (int frame = frames; frame < kSize; ++frame) blank_sums[frame] = label_sums[frame] = V{};
    const V blank_share = sum_of_each(blank_sums);
    const V scale = 1 / (blank_share + sum_of_each(label_sums));
    exchange_.store_occupancy(tile, band, blank_share, scale);
  }

  const Sequence<Real> sequence_;
  const Tiling<Lane, Real> tiling_;
  TableExchange<Lane, Real> exchange_;
  const int64_t blocks_;
  int64_t segment_tiles_ = 0;  // 0 without a backward sweep
  int64_t last_segment_ = 0;
  Block *live_, *checkpoints_ = nullptr, *history_ = nullptr;
  States<Wide<V>>* products_ = nullptr;
};

template <class Lane, class Real, bool kMerges>
void solve(const Context& context, const Task& task) {
  solve_each_as<Real>(
      context, task, 0.9,
      [&](Arena& arena, const Sequence<Real>& sequence) {
        return ForwardBackward<Lane, Real, kMerges>(arena, task.needs_weights, sequence);
      },
      [&](Solo& team, const Sequence<Real>& sequence, auto&& sweeps) {
        store_shifted_score(team, task.table, sequence, Ctc::kForm, sweeps.run(team));
      });
}

template <class Real, bool kMerges>
void solve_batch(const Context& context, const Task& task) {
  using Group = ShortSequences<Real, kMerges>;
  bool are_short = task.sequences.end - task.sequences.begin >= Group::kFewest;
  bool one_needs_double = false;
  for (int64_t b = task.sequences.begin; b < task.sequences.end; ++b) {
    const Header<Real>& header = Sequence<Real>::header_of(task.table, b);
    are_short &= Group::takes(header.frames, header.tokens);
    one_needs_double |= needs_double(header.frames, header.tokens);
  }
  if (are_short) return solve_in_groups<Group>(context, task);
  if (one_needs_double && task.needs_weights) return solve<double, Real, kMerges>(context, task);
  solve<Real, Real, kMerges>(context, task);
}

}  // namespace

COCO_KERNEL(Ctc) {
  with_real(job.task.table.is_double, [&](auto real) {
    with_merging(job.keeps_repeats,
                 [&](auto merges) { solve_batch<decltype(real), merges>(context, job.task); });
  });
}

}  // namespace coco::COCO_TARGET

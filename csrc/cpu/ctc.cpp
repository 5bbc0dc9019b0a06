// CTC forward-backward for one sequence per thread. common/ctc.h has the recurrence.
//
// The forward states of a long sequence are kept only at checkpoints, and each segment between two
// is swept again on the way back, so the workspace grows as S * sqrt(T).
#include "cpu/lattice.h"

namespace coco::COCO_TARGET {
namespace {

constexpr int64_t kHistoryBytes = 4 << 20;

template <class Real>
class ForwardBackward {
  using V = Vector<Real>;
  using Block = States<Wide<V>>;
  static constexpr int kSize = kLanes<Real>;
  static_assert(kSize <= kFramesPerNormalize);

 public:
  ForwardBackward(Arena& arena, const Job& job, const Sequence<Real>& sequence)
      : sequence_(sequence), tiling_(arena, sequence), blocks_(tiling_.blocks) {
    emissions_ = arena.take<Wide<V>>(kSize * blocks_);
    live_ = arena.take<Block>(blocks_);
    if (!job.keeps_occupancy || sequence.frames < sequence.tokens) return;
    const int64_t within_budget = kHistoryBytes / (kSize * blocks_ * sizeof(Block));
    const int64_t balanced = ::sqrt(static_cast<double>(tiling_.tiles) / kSize);
    segment_tiles_ = larger<int64_t>(smaller(larger(within_budget, balanced), tiling_.tiles), 1);
    checkpoints_ = arena.take<Block>(divide_up(tiling_.tiles, segment_tiles_) * blocks_);
    history_ = arena.take<Block>(segment_tiles_ * kSize * blocks_);
    products_ = arena.take<Block>(blocks_);
    shares_ = arena.take<V>(kSize * blocks_);
  }

  // The log of the sum over paths of their shifted scores. Fills the occupancy if that is kept.
  double run() const {
    if (sequence_.frames < sequence_.tokens) return -kInfinity;
    tiling_.describe_target();
    start_at(0);
    Block* alpha = live_;
    const int64_t last_segment = segment_tiles_ ? (tiling_.tiles - 1) / segment_tiles_ : -1;
    for (int64_t tile = 0; tile < tiling_.tiles; ++tile) {
      const bool recorded = segment_tiles_ && tile / segment_tiles_ == last_segment;
      if (segment_tiles_ && !recorded && tile % segment_tiles_ == 0) {
        memcpy(checkpoints_ + tile / segment_tiles_ * blocks_, alpha, blocks_ * sizeof(Block));
      }
      alpha = forward(tile, alpha, recorded);
    }
    const double score = wide_log(total(alpha));
    if (!segment_tiles_ || score == -kInfinity) return score;

    start_at(sequence_.tokens);
    for (int64_t tile = tiling_.tiles - 1; tile >= 0; --tile) {
      const int64_t segment = tile / segment_tiles_;
      if (segment < last_segment && (tile + 1) % segment_tiles_ == 0) {
        alpha = checkpoints_ + segment * blocks_;
        for (int64_t again = segment * segment_tiles_; again <= tile; ++again)
          alpha = forward(again, alpha, true);
      }
      backward(tile);
    }
    return score;
  }

 private:
  static Block zero() { return {wide_zero<V>(), wide_zero<V>()}; }

  void start_at(int blank_position) const {
    for (int64_t block = 0; block < blocks_; ++block) live_[block] = zero();
    live_[blank_position / kSize].blank.exponent[blank_position % kSize] = 0;
  }

  Wide<Real> total(const Block* alpha) const {
    const auto lane = [](const Wide<V>& states, int at) {
      return Wide<Real>{states.mantissa[at % kSize], states.exponent[at % kSize]};
    };
    const int end = sequence_.tokens;
    return lane(alpha[end / kSize].blank, end) +
           (end ? lane(alpha[(end - 1) / kSize].label, end - 1) : wide_zero<Real>());
  }

  Block* recorded_row(int64_t tile) const {
    return history_ + tile % segment_tiles_ * kSize * blocks_;
  }

  void fill_emissions(int64_t tile, Range band) const {
    const int frames = tiling_.frames_in(tile);
    for (int64_t block = band.begin; block < band.end; ++block) {
      V scores[kSize];
      tiling_.block_scores(tile, block, scores);
#pragma GCC unroll 16
      for (int frame = 0; frame < kSize; ++frame) {
        if (frame % 4 == 0 && frame >= frames) break;
        emissions_[block * kSize + frame] = wide_exp(scores[frame]);
      }
    }
  }

  // Readies `states` for a tile, and returns the blank's emissions, a frame to a lane.
  Wide<V> start_tile(int64_t tile, Range band, Block* states) const {
    for (int64_t block = band.begin; block < band.end; ++block) {
      states[block] = {normalize(states[block].blank), normalize(states[block].label)};
    }
    return wide_exp(tiling_.slot_scores(tile, kBlankSlot));
  }

  static COCO_INLINE Wide<V> spread(const Wide<V>& by_frame, int frame) {
    return {splat<V>(by_frame.mantissa[frame]), splat<V>(by_frame.exponent[frame])};
  }

  // Advances `alpha` over a tile, in place or through the history, and returns its last row.
  Block* forward(int64_t tile, Block* alpha, bool recorded) const {
    const Range band = tiling_.band(tile);
    if (tile > 0 && tiling_.band(tile - 1).end < band.end) alpha[band.end - 1] = zero();
    fill_emissions(tile, band);
    const Wide<V> blanks = start_tile(tile, band, alpha);
    const Wide<V>* emissions = emissions_;
    const Integers<Real>* may_skip = tiling_.may_skip;
    Block* next = recorded ? recorded_row(tile) : alpha;
    for (int frame = 0, frames = tiling_.frames_in(tile); frame < frames; ++frame) {
      const Wide<V> blank = spread(blanks, frame);
      Wide<V> left = wide_zero<V>();
      for (int64_t block = band.begin; block < band.end; ++block) {
        const Wide<V> label = alpha[block].label;
        const Wide<V> label_before{left_neighbours(left.mantissa, label.mantissa),
                                   left_neighbours(left.exponent, label.exponent)};
        const Crossing<Wide<V>> crossing =
            cross_blank(alpha[block].blank, label_before, may_skip[block] < 0);
        next[block].blank = crossing.blank * blank;
        next[block].label = (label + crossing.through) * emissions[block * kSize + frame];
        left = label;
      }
      alpha = next;
      next += recorded ? blocks_ : 0;
    }
    return alpha;
  }

  // Takes beta back over a tile. Alpha includes its frame's emission and beta, here, not yet.
  void backward(int64_t tile) const {
    const Range band = tiling_.band(tile);
    if (tile + 1 < tiling_.tiles) fill_emissions(tile, band);  // the forward sweep left the last
    const Wide<V> blanks = start_tile(tile, band, live_);
    const Wide<V>* emissions = emissions_;
    const Integers<Real>* may_skip = tiling_.may_skip;
    Block *beta = live_, *products = products_;
    V* shares = shares_;
    Real blank_share[kSize] = {}, frame_total[kSize] = {};
    const int frames = tiling_.frames_in(tile);
    for (int frame = frames - 1; frame >= 0; --frame) {
      const Block* alpha = recorded_row(tile) + frame * blocks_;
      const Wide<V> blank = spread(blanks, frame);
      Wide<V> right = wide_zero<V>();
      V top = splat<V>(-kInfinity);
      for (int64_t block = band.end - 1; block >= band.begin; --block) {
        const Crossing<Wide<V>> crossing =
            cross_blank(beta[block].blank, beta[block].label, may_skip[block] < 0);
        const Wide<V> through_after{right_neighbours(crossing.through.mantissa, right.mantissa),
                                    right_neighbours(crossing.through.exponent, right.exponent)};
        const Wide<V> label = beta[block].label + through_after;
        const Wide<V> blank_paths = alpha[block].blank * crossing.blank,
                      label_paths = alpha[block].label * label;
        products[block].blank = blank_paths;
        products[block].label = label_paths;
        top = larger(larger(blank_paths.exponent, label_paths.exponent), top);
        beta[block].blank = crossing.blank * blank;
        beta[block].label = label * emissions[block * kSize + frame];
        right = crossing.through;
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
      blank_share[frame] = lane_sum(blank_sum);
      frame_total[frame] = blank_share[frame] + lane_sum(label_sum);
    }
    add_occupancy(tile, band, load(blank_share), load(frame_total));
  }

  // Lanes past the last frame have a total of 0, and hold stale shares.
  void add_occupancy(int64_t tile, Range band, V blank_share, V frame_total) const {
    const auto live = frame_total > 0;
    const V scale = live ? 1 / frame_total : V{};
    store(sequence_.row(kMassRow) + tile * kSize, live ? splat<V>(1) : V{});
    store(sequence_.occupancy(kBlankSlot) + tile * kSize, blank_share * scale);
    const Sequence<Real> sequence = sequence_;
    const int32_t* slot_of = tiling_.slot_of;
    for (int64_t block = band.begin; block < band.end; ++block) {
      V shares[kSize];
#pragma GCC unroll 16
      for (int frame = 0; frame < kSize; ++frame) shares[frame] = shares_[block * kSize + frame];
      transpose(shares);

#pragma GCC unroll 16
      for (int lane = 0; lane < kSize; ++lane) {
        if (block * kSize + lane >= sequence.tokens) break;
        Real* occupancy = sequence.occupancy(slot_of[block * kSize + lane]) + tile * kSize;
        store(occupancy, load(occupancy) + (live ? shares[lane] * scale : V{}));
      }
    }
  }

  const Sequence<Real> sequence_;
  const Tiling<Real, Real> tiling_;
  const int64_t blocks_;
  int64_t segment_tiles_ = 0;  // 0 without a backward sweep
  Wide<V>* emissions_;         // (block, frame of the tile)
  Block *live_, *checkpoints_ = nullptr, *history_ = nullptr, *products_ = nullptr;
  V* shares_ = nullptr;  // (block, frame of the tile)
};

}  // namespace

void solve_ctc(const Context& context, const Job& job, Range sequences) {
  solve_each(
      context, job, sequences, 0.5,
      [&](Arena& arena, const auto& sequence) { return ForwardBackward(arena, job, sequence); },
      [&](const auto& sequence, const auto& sweeps) {
        Solo team;
        store_lattice_score(team, job, sequence, sweeps.run());
      });
}

}  // namespace coco::COCO_TARGET

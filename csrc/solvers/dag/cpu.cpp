// The DAG loss on the CPU.
#include "objective/solve_each.h"
#include "solvers/dag/sweep.h"
#include "solvers/dag/weights.h"

namespace coco::COCO_TARGET::dag {
namespace {

template <class Real>
class AllPaths {
  using V = Vector<Real>;
  using Tile = typename LinkTiles<Wide, Real>::Tile;
  using Scale = TileScale<Real>;
  static constexpr int kStep = kLanes<Real>;

 public:
  AllPaths(Arena& arena, const Dag& job, const Sequence<Real>& sequence)
      : job_(job),
        sequence_(sequence),
        forward_(arena, sequence),
        tokens_(job.task.needs_weights ? forward_.states.course.tokens : 0),
        backward_(arena, Course::of_target(sequence.frames, tokens_, true)),
        arrived_(arena, tokens_, sequence.frames),
        onward_(arena, tokens_, sequence.frames),
        row_factors_(arena.take<Real>(int64_t{tokens_} * kSide)) {}

  void solve(Solo& team, int64_t b) const {
    if (!forward_.run(team, job_.input, b, sequence_)) return;
    const auto total = total_of<Wide<Real>>(sequence_.frames, sequence_.tokens, forward_.states);
    const double score = wide_log(total);
    store_score(team, job_.task.table, sequence_, Dag::kForm, score);
    if (tokens_ == 0 || score == -kInfinity) return;
    backward_.template run<true>(team, forward_.links, forward_.emissions.along(backward_.course));
    turn_round(forward_.states, Kind<Wide<Real>>::one(), arrived_);
    turn_round(backward_, inverse(total), onward_);
    store_emission_weights();
    if (!job_.input.weights) return;
    for (int row = 0; row < backward_.course.tiles(); ++row)
      store_link_weights(team, b, row, total.exponent);
  }

 private:
  // The weights are summed over tokens, so there a vector holds frames.
  void turn_round(const Sweep<Wide, Real>& sweep, Wide<Real> factor,
                  const FrameRows<Wide<V>>& rows) const {
    const Course course = sweep.course;
    const Wide<V> factors{splat<V>(factor.mantissa), splat<V>(factor.exponent)};
    for (int first = 0; first < course.tiles() * kSide; first += kStep) {
      for (int token = 0; token < course.tokens; token += kStep) {
        transpose_numbers(
            [&](int lane) { return *sweep.states(token / kStep, course.frame(first + lane)); },
            [&](int lane, Wide<V> states) {
              if (token + lane < course.tokens)
                rows.at(course.token(token + lane), first) = states * factors;
            });
      }
    }
  }

  __attribute__((noinline)) void store_emission_weights() const {
    const Sequence<Real> sequence = sequence_;
    const int32_t *starts = sequence.first_occurrence(), *tokens = sequence.occurrences();
    for (int first = 0; first < sequence.frames; first += kStep) {
      const int frames = smaller(kStep, sequence.frames - first);
      V total{};
      for (int first_slot = 0; first_slot < sequence.slots; first_slot += kStep) {
        V weights[kStep];
        for (int lane = 0, slot = first_slot; lane < kStep; ++lane, ++slot) {
          V weight{};
          for (int at = starts[smaller(slot, sequence.slots)];
               at < starts[smaller(slot + 1, sequence.slots)]; ++at) {
            weight += emission_weight(arrived_.at(tokens[at], first), onward_.at(tokens[at], first),
                                      forward_.emissions.by_slot.at(slot, first));
          }
          total += weights[lane] = weight;
        }
        transpose(weights);
        for (int lane = 0; lane < frames; ++lane) {
          store_first(sequence.row(first + lane) + first_slot, weights[lane],
                      sequence.slots - first_slot);
        }
      }
      for (int lane = 0; lane < frames; ++lane)
        sequence.frame(first + lane).total_weight = total[lane];
    }
  }

  // For one row of tiles.
  void store_link_weights(Solo& team, int64_t b, int row, Real total_exponent) const {
    const Course course = backward_.course;
    const Real* row_peaks = forward_.states.peaks(row);
    for (int token = 0; token + 1 < tokens_; ++token) {
      const Crossing<Real> crossing(row_peaks[token], 0, 0);
      for (int k = 0; k < kSide; k += kStep)
        store(row_factors_ + token * kSide + k,
              crossing.of_row(arrived_.at(token, row * kSide + k)));
    }
    for (int column = row; column < course.tiles(); ++column) {
      const Tile tile = forward_.links.tile(row, column);
      const Real* column_peaks = backward_.peaks(course.tile(column));
      const Range tokens = crossers(row_peaks, column_peaks, tile.scale.exponent - total_exponent);
      for (int k = 0; k < kSide; k += kSumsAtOnce) {
        // Vectors below the diagonal or past the last frame have no weights.
        const int first = column == row ? k / kStep * kStep : 0;
        for (int j = first; j < kSide && column * kSide + j < course.frames; j += kStep) {
          const Corner corner{b, row * kSide + k, column * kSide + j, k * kSide + j};
          tile.scale.spread == Scale::kNarrow ? cross_narrow(tile, corner, tokens, row_peaks)
                                              : cross_wide(tile, corner, tokens);
        }
      }
      team.progress(int64_t{tokens_} * kSide);
    }
  }

  // From the first token that matters to a tile to the last. The columns' peaks are mirrored.
  COCO_INLINE Range crossers(const Real* row_peaks, const Real* column_peaks, Real exponent) const {
    const int count = tokens_ - 1;
    int begin = count, end = 0;
    for (int token = 0; token < count; ++token) {
      const int matters =
          Crossing<Real>(row_peaks[token], column_peaks[count - 1 - token], exponent).matters;
      begin = smaller(token | ((matters - 1) & INT32_MAX), begin);
      end = larger((token + 1) & -matters, end);
    }
    return {begin, end};
  }

  // Of kSumsAtOnce rows by one vector of links.
  struct Corner {
    int64_t b;
    int from, to, cell;
  };

  __attribute__((noinline)) void cross_narrow(const Tile& tile, const Corner& corner, Range tokens,
                                              const Real* row_peaks) const {
    V sums[kSumsAtOnce]{};
    const Wide<V>* onward = &onward_.at(1, corner.to);
    const Real* factors = row_factors_ + corner.from % kSide;
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      const V column =
          Crossing<Real>(row_peaks[token], 0, tile.scale.exponent).of_column(onward[token]);
      COCO_DAG_UNROLL
      for (int k = 0; k < kSumsAtOnce; ++k) sums[k] += column * factors[token * kSide + k];
    }
    store_rows(corner,
               [&](int k) { return sums[k] * load(tile.parts[0] + corner.cell + k * kSide); });
  }

  __attribute__((noinline)) void cross_wide(const Tile& tile, const Corner& corner,
                                            Range tokens) const {
    V sums[kSumsAtOnce]{};
    const Real *mantissas = tile.parts[0] + corner.cell, *exponents = tile.parts[1] + corner.cell;
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      const Wide<V> onward = onward_.at(token + 1, corner.to);
      const Real* arrived =
          reinterpret_cast<const Real*>(forward_.states.states(token / kStep, corner.from)) +
          token % kStep;
      COCO_DAG_UNROLL
      for (int k = 0; k < kSumsAtOnce; ++k) {
        const Wide<V> source{splat<V>(arrived[2 * k * kStep]),
                             splat<V>(arrived[(2 * k + 1) * kStep])};
        sums[k] += wide_term(source, load(exponents + k * kSide), onward);
      }
    }
    store_rows(corner, [&](int k) { return sums[k] * load(mantissas + k * kSide); });
  }

  template <class WeightsOf>
  COCO_INLINE void store_rows(const Corner& corner, WeightsOf weights_of) const {
    const int64_t frames = sequence_.frames, width = job_.input.width;
    Real* weights = input_weights<Real>(job_.input, corner.b, 0) + corner.to;
    COCO_DAG_UNROLL
    for (int k = 0; k < kSumsAtOnce; ++k) {
      if (corner.from + k < frames)
        store_first(weights + (corner.from + k) * width, at_most_one(weights_of(k)),
                    frames - corner.to);
    }
  }

  const Dag& job_;
  const Sequence<Real> sequence_;
  const ForwardSweep<Wide, Real> forward_;
  const int tokens_;  // 0 if no weights are needed
  const Sweep<Wide, Real> backward_;
  const FrameRows<Wide<V>> arrived_, onward_;  // A, and B / Z
  Real* const row_factors_;                    // (token, row of a tile)
};

}  // namespace

COCO_KERNEL(Dag) {
  solve_each(
      context, job.task, nanoseconds_per_cell(job.task.table),
      [&](Arena& arena, const auto& sequence) { return AllPaths(arena, job, sequence); },
      [&](Solo& team, const auto& sequence, const auto& paths) {
        paths.solve(team, index_of(job.task.table, sequence));
      });
}

}  // namespace coco::COCO_TARGET::dag

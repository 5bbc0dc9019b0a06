// The sweep of tiles.h on the CPU, where a vector holds a group of tokens.
#pragma once

#include "solvers/dag/links.h"

namespace coco::COCO_TARGET::dag {

// Sums that stay in registers, beside what is added to them.
constexpr int kSumsAtOnce = kVectorBytes == 64 ? 16 : 8;

// Calls put(lane, number) with each lane of the square of numbers that get(row) gives.
template <class Get, class Put>
COCO_INLINE void transpose_numbers(Get get, Put put) {
  using Numbers = Kind<decltype(get(0))>;
  using V = typename Numbers::Part;
  constexpr int kCount = kLanes<Element<V>>;
  V parts[Numbers::kParts][kCount];
  for (int part = 0; part < Numbers::kParts; ++part) {
    COCO_DAG_UNROLL
    for (int row = 0; row < kCount; ++row) parts[part][row] = Numbers::part(get(row), part);
    transpose(parts[part]);
  }
  COCO_DAG_UNROLL
  for (int lane = 0; lane < kCount; ++lane)
    put(lane, Numbers::of_parts([&](int part) { return parts[part][lane]; }));
}

template <template <class> class Number, class Real>
class Sweep {
  using V = Vector<Real>;
  using Numbers = Kind<Number<V>>;
  using Links = LinkTiles<Number, Real>;
  using Scale = TileScale<Real>;
  static constexpr int kGroup = kLanes<Real>;

 public:
  COCO_INLINE Sweep(Arena& arena, const Course& course)
      : course(course),
        groups_(divide_up(course.tokens, kGroup)),
        tiles_(course.tiles()),
        states_(arena.take<Number<V>>(groups_ * tiles_ * kSide)),
        peaks_(arena.take<V>(Numbers::kSums ? groups_ * tiles_ : 0)) {}

  // emissions_of(first_token, tile, emissions) fills in a tile's frames, all in the course's order.
  template <bool kBackward, class Emissions>
  void run(Solo& team, const Links& links, const Emissions& emissions_of) const {
    for (int tile = 0; tile < tiles_; ++tile) {
      // The sums of the group before. Those before the first token start the paths.
      Number<V> before[kSide];
      for (int step = 0; step < kSide; ++step)
        before[step] = tile * kSide + step == course.start() ? Numbers::one() : Numbers::zero();
      for (int group = 0; group < groups_; ++group) {
        Number<V> sums[kSide], emissions[kSide];
        emissions_of(group * kGroup, tile, emissions);
        sum_earlier_tiles<kBackward>(links, group, tile, sums);
        finish_tile<kBackward>(links, group, tile, sums, emissions, before);
        team.progress(int64_t{tile + 1} * kSide * kSide);
      }
    }
  }

  // These take tokens and steps in the course's order.
  COCO_INLINE Number<V>* states(int64_t group, int64_t step) const {
    return states_ + group * tiles_ * kSide + step;
  }

  COCO_INLINE Number<Real> operator()(unsigned token, int step) const {
    const Real* lanes = reinterpret_cast<const Real*>(states(token / kGroup, step));
    return Kind<Number<Real>>::of_parts(
        [&](int part) { return lanes[part * kGroup + token % kGroup]; });
  }

  // By token.
  COCO_INLINE const Real* peaks(int64_t tile) const {
    return reinterpret_cast<const Real*>(peaks_ + tile * groups_);
  }

  const Course course;

 private:
  template <bool kBackward>
  COCO_INLINE typename Links::Tile between(const Links& links, int from, int to) const {
    return kBackward ? links.tile(tiles_ - 1 - to, tiles_ - 1 - from) : links.tile(from, to);
  }

  template <bool kBackward>
  __attribute__((noinline)) void sum_earlier_tiles(const Links& links, int group, int to,
                                                   Number<V>* __restrict__ result) const {
    const int first = course.first_source(group * kGroup, kGroup, to);
    Number<V> sums[kSide];
    if constexpr (Numbers::kSums) {
      sum_narrow_tiles<kBackward>(links, group, first, to, sums);
    } else {
      for (Number<V>& sum : sums) sum = Numbers::zero();
    }
    for (int from = first; from < to; ++from) {
      const auto tile = between<kBackward>(links, from, to);
      const auto spread = tile.scale.spread;
      if (spread == Scale::kEmpty || (Numbers::kSums && spread == Scale::kNarrow)) continue;
      const auto link = [&](int k, int j) { return tile.template link<kBackward>(k, j); };
#pragma GCC unroll 1
      for (int k = 0; k < kSide; ++k) pass_on(*states(group, from * kSide + k), k, 0, link, sums);
    }
    COCO_DAG_UNROLL
    for (int step = 0; step < kSide; ++step) result[step] = sums[step];
  }

  template <bool kBackward>
  __attribute__((noinline)) void sum_narrow_tiles(const Links& links, int group, int first, int to,
                                                  Wide<V>* sums) const {
    V top = wide_zero<V>().exponent;
    for (int from = first; from < to; ++from) {
      const Scale scale = between<kBackward>(links, from, to).scale;
      if (scale.spread == Scale::kNarrow)
        top = larger(peaks_[from * groups_ + group] + scale.exponent, top);
    }
    PlainSums<V> plain(top);
    for (int from = first; from < to; ++from) {
      const auto tile = between<kBackward>(links, from, to);
      if (tile.scale.spread != Scale::kNarrow) continue;
      const Wide<V>* sources = states(group, from * kSide);
      const Real* upcoming = between<kBackward>(links, from + 1, to).parts[0];
      const auto source = [&](int k) {
        prefetch(upcoming, k * kSide);
        return sources[k];
      };
      plain.template add<kSumsAtOnce>(source, tile.scale.exponent, [&](int k, int j) {
        return tile.template value<kBackward>(k, j);
      });
    }
    COCO_DAG_UNROLL
    for (int step = 0; step < kSide; ++step) sums[step] = plain.at(step);
  }

  template <bool kBackward>
  __attribute__((noinline)) void finish_tile(const Links& links, int group, int at,
                                             Number<V>* __restrict__ sums,
                                             const Number<V>* __restrict__ emissions,
                                             Number<V>* __restrict__ before) const {
    const auto tile = between<kBackward>(links, at, at);
    Number<V>* __restrict__ const kept = states(group, at * kSide);
    V peak = wide_zero<V>().exponent;
    solve_diagonal(
        sums, [&](int k, int j) { return tile.template link<kBackward>(k, j); },
        [&](int step, Number<V> sum) {
          const Number<V> shifted = Numbers::of_parts([&](int part) {
            return left_neighbours(Numbers::part(before[step], part), Numbers::part(sum, part));
          });
          before[step] = sum;
          return shifted * emissions[step];
        },
        [&](int step, Number<V> state) {
          kept[step] = state;
          if constexpr (Numbers::kSums) peak = larger(state.exponent, peak);
        });
    if constexpr (Numbers::kSums) peaks_[at * groups_ + group] = peak;
  }

  const int64_t groups_, tiles_;
  Number<V>* const states_;
  V* const peaks_;
};

// Numbers by token or by slot, where a vector holds neighbouring frames.
template <class Number>
class FrameRows {
  static constexpr int kStep = kLanes<Element<typename Kind<Number>::Part>>;

 public:
  // Rows are added up to a whole number of groups.
  COCO_INLINE FrameRows(Arena& arena, int64_t rows, int frames)
      : rows_(round_up(rows, kStep)),
        numbers_(arena.take<Number>(rows_ * (tiles_of(frames) * kSide / kStep))) {}

  COCO_INLINE Number& at(int64_t row, unsigned first_frame) const {
    return numbers_[first_frame / kStep * rows_ + row];
  }

 private:
  const int64_t rows_;
  Number* const numbers_;
};

// The probabilities of a target's tokens.
template <template <class> class Number, class Real>
class TargetEmissions {
  using V = Vector<Real>;
  static constexpr int kStep = kLanes<Real>;

 public:
  COCO_INLINE TargetEmissions(Arena& arena, const Sequence<Real>& sequence)
      : by_slot(arena, sequence.slots, sequence.frames), sequence_(sequence) {}

  void read() const {
    const int frames = sequence_.frames;
    for (int first = 0; first < tiles_of(frames) * kSide; first += kStep) {
      const auto frame_of = [&](int lane) { return smaller(first + lane, frames - 1); };
      Real shifts[kStep], log_sums[kStep], inverse_sums[kStep];
      for (int lane = 0; lane < kStep; ++lane) {
        const Softmax<Real> frame = softmax_of(sequence_, frame_of(lane));
        shifts[lane] = frame.shift;
        log_sums[lane] = frame.log_sum;
        inverse_sums[lane] = frame.inverse_sum;
      }
      const Softmax<V> softmax{load(shifts), load(log_sums), load(inverse_sums)};
      const auto is_real = lane_numbers<Real>() < frames - first;
      for (int slot = 0; slot < sequence_.slots; slot += kStep) {
        V scores[kStep];
        for (int lane = 0; lane < kStep; ++lane)
          scores[lane] = load(sequence_.row(frame_of(lane)) + slot);
        transpose(scores);
        for (int at = 0; at < smaller(kStep, sequence_.slots - slot); ++at) {
          by_slot.at(slot + at, first) =
              softmax.template probability<Number<V>>(is_real ? scores[at] : splat<V>(-kInfinity));
        }
      }
    }
  }

  // For Sweep::run. Lanes past the target repeat its last token, and nothing reads their states.
  auto along(const Course& course) const {
    return [this, course](int first_token, int tile, Number<V>* emissions) {
      const int32_t* slot_of = sequence_.slot_of_token();
      for (int first = 0; first < kSide; first += kStep) {
        transpose_numbers(
            [&](int lane) {
              const int token = course.token(smaller(first_token + lane, course.tokens - 1));
              return by_slot.at(slot_of[token], course.tile(tile) * kSide + first);
            },
            [&](int lane, Number<V> emission) {
              emissions[course.is_backward ? kSide - 1 - first - lane : first + lane] = emission;
            });
      }
    };
  }

  const FrameRows<Number<V>> by_slot;

 private:
  const Sequence<Real> sequence_;
};

// What the loss and the aligner both start with.
template <template <class> class Number, class Real>
struct ForwardSweep {
  COCO_INLINE ForwardSweep(Arena& arena, const Sequence<Real>& sequence)
      : links(arena, sequence.frames),
        emissions(arena, sequence),
        states(arena, Course::of_target(sequence.frames, sequence.tokens, false)) {}

  // False if the links have poisoned the sequence.
  bool run(Solo& team, const OwnInput& given, int64_t b, const Sequence<Real>& sequence) const {
    sequence.header().is_poisoned = !links.read(team, given, b);
    if (sequence.header().is_poisoned) return false;
    emissions.read();
    states.template run<false>(team, links, emissions.along(states.course));
    return true;
  }

  const LinkTiles<Number, Real> links;
  const TargetEmissions<Number, Real> emissions;
  const Sweep<Number, Real> states;
};

// For solve_each, which counts frames times tokens.
inline double nanoseconds_per_cell(const Table& table) { return 3 + 0.02 * table.most_frames; }

}  // namespace coco::COCO_TARGET::dag

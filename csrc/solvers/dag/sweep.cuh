// The sweep of tiles.h on CUDA, where a warp's lanes hold a group of 32 tokens.
//
// A block has one group of one sweep. Its first warp finishes one tile of frames after another,
// while the others sum what the earlier tiles bring the next. A group needs only the last lane of
// the one before it, so the frames are cut into stretches, and each launch runs every group one
// stretch behind its predecessor.
#pragma once

#include "core/launch.cuh"
#include "objective/own_input.h"
#include "solvers/dag/tiles.h"
#include "vocab/gather.h"

namespace coco::cuda::dag {

// So that both parts move in one access.
template <class Number>
struct alignas(sizeof(Number)) Stored {
  Number number;
};

// A row of a tile in shared memory. It is read in 16 bytes, and padded against bank conflicts.
template <class T>
struct alignas(16) Row {
  T at[kSide + 4];
};

// A lane's share of a tile of links: half a column.
template <class Real>
struct HeldLinks {
  static constexpr int kRows = kSide * kSide / kWarp;
  static COCO_DEVICE int first_row() { return threadIdx.x % kWarp / kSide * kRows; }
  static COCO_DEVICE int column() { return threadIdx.x % kSide; }

  // Nothing waits for float32 values until `settle`.
  static COCO_DEVICE HeldLinks load(const OwnInput& links, int64_t b, int frames, int tile_row,
                                    int tile_column) {
    HeldLinks held{tile_row * kSide + first_row(), tile_column * kSide + column(), {}};
    const auto load_as = [&](Dtype dtype) {
      OwnInput known = links;
      known.values.dtype = dtype;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        held.log[row] = load_input<Real>(known, b, smaller(held.from + row, frames - 1),
                                         smaller(held.to, frames - 1));
      }
    };
    // One test of the type, so that the loads are all in flight together.
    switch (links.values.dtype) {
      case Dtype::f16: load_as(Dtype::f16); break;
      case Dtype::bf16: load_as(Dtype::bf16); break;
      case Dtype::f32: load_as(Dtype::f32); break;
      default: load_as(Dtype::f64);
    }
    return held;
  }

  // Makes what is not to be read -inf. False if another is NaN or +inf.
  COCO_DEVICE bool settle(int frames) {
    bool is_usable = true;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      log[row] = from + row < to && to < frames ? counted_link(log[row]) : Real(-kInfinity);
      is_usable &= log[row] < Real(kInfinity);
    }
    return is_usable;
  }

  COCO_DEVICE TileScale<Real> scale(int frames) const {
    Real lowest = kInfinity, highest = -kInfinity;
#pragma unroll
    for (const Real value : log) lowest = fmin(value, lowest), highest = fmax(value, highest);
    return TileScale<Real>::of(warp_reduce(to < frames ? lowest : Real(kInfinity),
                                           [](Real a, Real b) { return fmin(a, b); }),
                               warp_reduce(highest, [](Real a, Real b) { return fmax(a, b); }));
  }

  // Leaves convert(link) in `rows`, by source and then destination in the sweep's own order.
  template <class T, class Convert>
  COCO_DEVICE void stage(Row<T>* rows, bool is_backward, Convert convert) const {
    __syncwarp();  // the last tile has been read
#pragma unroll
    for (int at = 0; at < kRows; ++at) {
      const int row = first_row() + at;
      rows[is_backward ? kSide - 1 - column() : row].at[is_backward ? kSide - 1 - row : column()] =
          convert(log[at]);
    }
    __syncwarp();
  }

  int from, to;
  Real log[kRows];
};

// What the sweeps of a run of sequences leave. Tokens and steps are in each one's own order.
template <class Number>
struct History {
  using Real = typename Kind<Number>::Part;

  void carve(Arena& arena, int64_t sequences) {
    const int64_t all_tiles = sequences * directions * groups * tiles;
    all_states = arena.take<Stored<Number>>(all_tiles * kSide * kWarp);
    all_carries = arena.take<Stored<Number>>(all_tiles * kSide);
    all_peaks = arena.take<Real>(Kind<Number>::kSums ? all_tiles * kWarp : 0);
  }

  COCO_DEVICE int64_t first_tile(int64_t b, bool is_backward, int group) const {
    return (((b - first_sequence) * directions + is_backward) * groups + group) * tiles;
  }

  // The token's states are kWarp apart, and so are its peaks.
  COCO_DEVICE Stored<Number>* states(int64_t b, bool is_backward, unsigned token) const {
    return all_states + first_tile(b, is_backward, token / kWarp) * kSide * kWarp + token % kWarp;
  }

  COCO_DEVICE Real* peaks(int64_t b, bool is_backward, unsigned token) const {
    return all_peaks + first_tile(b, is_backward, token / kWarp) * kWarp + token % kWarp;
  }

  // By step: the sums of a group's last lane.
  COCO_DEVICE Stored<Number>* carries(int64_t b, bool is_backward, int group) const {
    return all_carries + first_tile(b, is_backward, group) * kSide;
  }

  struct Forward {
    COCO_DEVICE Number operator()(int token, int frame) const {
      return history.states(b, false, token)[frame * kWarp].number;
    }
    const History& history;
    int64_t b;
  };

  int directions, groups, tiles;
  int64_t first_sequence;
  Stored<Number>*all_states, *all_carries;
  Real* all_peaks;
};

// What a sweep needs to know of a sequence with a target.
template <class Number>
class TargetWalk {
  using Real = typename Kind<Number>::Part;

 public:
  using Job = Table;

  COCO_DEVICE TargetWalk(const Table& table, int64_t b, bool is_backward, int token)
      : sequence_(table, b),
        is_backward_(is_backward),
        slot_(sequence_.slot_at(course().token(token))) {}

  COCO_DEVICE Course course() const {
    return Course::of_target(sequence_.frames, sequence_.tokens, is_backward_);
  }

  COCO_DEVICE Number emission(int t) const {
    return softmax_of(sequence_, t).template probability<Number>(sequence_.row(t)[slot_]);
  }

  COCO_DEVICE void poison() const { cuda::poison(sequence_); }

 private:
  const Sequence<Real> sequence_;
  const bool is_backward_;
  const int slot_;
};

template <class Number>
struct SweepSpace {
  // As many as leave every GPU's shared memory enough.
  static constexpr int kWarps = sizeof(Number) > 8 ? 4 : 8;

  // A warp's sums for the next tile. Until it has them, it stages links here.
  union Desk {
    Stored<Number> sums[kSide][kWarp];
    Row<Number> links[kSide];
    Row<typename Kind<Number>::Part> plain_links[kSide];
  };

  // What finishing a tile takes, beside the sums.
  struct Diagonal {
    Row<Number> links[kSide];
    Stored<Number> emissions[kSide][kWarp], carries[kSide];
  };

  Desk* desks;
  Diagonal* diagonals;  // two, in turn
};

template <class Number, class Walk>
class GroupSweep {
  using Numbers = Kind<Number>;
  using Real = typename Numbers::Part;
  using Held = HeldLinks<Real>;
  using Space = SweepSpace<Number>;
  // The registers cannot hold both kinds of sum in double, so there every tile goes link by link.
  static constexpr bool kHasPlainSums = std::is_same_v<Number, Wide<float>>;

 public:
  COCO_DEVICE GroupSweep(Team& team, const Space& space, const Walk& walk, const OwnInput& links,
                         const History<Number>& history, int64_t b, int group)
      : team_(team),
        space_(space),
        walk_(walk),
        course_(walk.course()),
        links_(links),
        history_(history),
        b_(b),
        group_(group),
        states_(history.states(b, course_.is_backward, group * kWarp + team.lane())) {}

  COCO_DEVICE void run(int begin, int end) {
    // NaN has to be found even in links that no path can take.
    const bool reads_all = group_ == 0 && !course_.is_backward;
    if (begin >= end || (group_ * kWarp >= course_.tokens && !reads_all)) return;
    const int helpers = team_.warps() - 1;
    for (int tile = begin;; ++tile) {
      const int first = reads_all ? 0 : course_.first_source(group_ * kWarp, kWarp, tile);
      // The first warp takes the tile that it is about to finish, and the others those before.
      const int my_end = tile == end ? 0 : team_.warp() ? tile - 1 : tile;
      const int mine = team_.warp() ? first + team_.warp() - 1 : larger(tile - 1, first);
      Held held{};
      if (mine < my_end) held = load(mine, tile);
      if (team_.warp() == 0 && tile > begin) finish(tile - 1);
      if (tile == end) break;
      if (team_.warp() > 0) prepare(tile);
      if (team_.warp() == 0 || mine < my_end) sum_tiles(held, mine, my_end, helpers, tile);
      team_.sync();
      add_desks(1 + clamp(tile - 1 - first, 0, helpers));
      team_.sync();
    }
    if (!is_usable_) walk_.poison();
  }

 private:
  COCO_DEVICE Held load(int from, int to) const {
    return Held::load(links_, b_, course_.frames, course_.tile(course_.is_backward ? to : from),
                      course_.tile(course_.is_backward ? from : to));
  }

  COCO_DEVICE void stage_numbers(const Held& held, Row<Number>* rows) const {
    held.stage(rows, course_.is_backward, [](Real log) { return Numbers::from_log(log); });
  }

  COCO_DEVICE void prepare(int tile) {
    auto& diagonal = space_.diagonals[tile % 2];
    const bool has_token = group_ * kWarp + team_.lane() < course_.tokens;
#pragma unroll 3
    for (int step = team_.warp() - 1; step < kSide; step += team_.warps() - 1) {
      const int t = course_.frame(tile * kSide + step);
      const Number emission = walk_.emission(smaller(t, course_.frames - 1));
      diagonal.emissions[step][team_.lane()] = {has_token && t < course_.frames ? emission
                                                                                : Numbers::zero()};
    }
    if (team_.warp() != team_.warps() - 1) return;  // it has the fewest tiles to sum
    Held held = load(tile, tile);
    if (const int step = tile * kSide + team_.lane(); team_.lane() < kSide) {
      diagonal.carries[team_.lane()] =
          group_ > 0 ? history_.carries(b_, course_.is_backward, group_ - 1)[step]
                     : Stored<Number>{step == course_.start() ? Numbers::one() : Numbers::zero()};
    }
    is_usable_ &= held.settle(course_.frames);
    stage_numbers(held, diagonal.links);
  }

  // Leaves on the warp's desk what every `stride`-th tile of [from, end) brings tile `to`.
  COCO_DEVICE void sum_tiles(Held next, int from, int end, int stride, int to) {
    auto& desk = space_.desks[team_.warp()];
    const auto link = [&](int k, int j) { return desk.links[k].at[j]; };
    Number sums[kSide];
#pragma unroll
    for (Number& sum : sums) sum = Numbers::zero();
    [[maybe_unused]] PlainSums<Real> plain(Format<Real>::kZeroExponent);
    for (; from < end; from += stride) {
      Held held = next;
      const Stored<Number>* given = states_ + from * kSide * kWarp;
      Number sources[kSide];
#pragma unroll
      for (int k = 0; k < kSide; ++k) sources[k] = given[k * kWarp].number;
      if (from + stride < end) next = load(from + stride, to);
      is_usable_ &= held.settle(course_.frames);
      if constexpr (Numbers::kSums) {
        const TileScale<Real> scale = held.scale(course_.frames);
        if (kHasPlainSums && scale.spread == scale.kNarrow) {
          plain.raise_top(peak_of(sources) + scale.exponent);
          held.stage(desk.plain_links, course_.is_backward,
                     [&](Real log) { return scale.plain(wide_exp(log)); });
          plain.template add<kSide>([&](int k) { return sources[k]; }, scale.exponent,
                                    [&](int k, int j) { return desk.plain_links[k].at[j]; });
        } else if (scale.spread != scale.kEmpty) {
          stage_numbers(held, desk.links);
#pragma unroll(kHasPlainSums ? 2 : 1)
          for (int k = 0; k < kSide; ++k) pass_on(given[k * kWarp].number, k, 0, link, sums);
        }
      } else {
        stage_numbers(held, desk.links);
#pragma unroll
        for (int k = 0; k < kSide; ++k) pass_on(sources[k], k, 0, link, sums);
      }
    }
    __syncwarp();
#pragma unroll
    for (int step = 0; step < kSide; ++step) {
      if constexpr (kHasPlainSums) sums[step] = sums[step] + plain.at(step);
      desk.sums[step][team_.lane()] = {sums[step]};
    }
  }

  static COCO_DEVICE Real peak_of(const Wide<Real>* states) {
    Real peak = states[0].exponent;
#pragma unroll
    for (int step = 1; step < kSide; ++step) peak = fmax(states[step].exponent, peak);
    return peak;
  }

  // Onto the first.
  COCO_DEVICE void add_desks(int count) const {
    for (int step = team_.warp(); step < kSide; step += team_.warps()) {
      Number sum = space_.desks[0].sums[step][team_.lane()].number;
#pragma unroll
      for (int warp = 1; warp < Space::kWarps; ++warp) {
        if (warp < count) sum = sum + space_.desks[warp].sums[step][team_.lane()].number;
      }
      space_.desks[0].sums[step][team_.lane()] = {sum};
    }
  }

  COCO_DEVICE void finish(int tile) const {
    const auto& diagonal = space_.diagonals[tile % 2];
    const int lane = team_.lane();
    Stored<Number>* carries = history_.carries(b_, course_.is_backward, group_) + tile * kSide;
    [[maybe_unused]] Real peak = Format<Real>::kZeroExponent;
    Number sums[kSide];
#pragma unroll
    for (int step = 0; step < kSide; ++step) sums[step] = space_.desks[0].sums[step][lane].number;
    solve_diagonal(
        sums, [&](int k, int j) { return diagonal.links[k].at[j]; },
        [&](int step, Number sum) {
          if (lane == kWarp - 1) carries[step] = {sum};
          const Number left = from_left(1, sum), carry = diagonal.carries[step].number;
          return (lane > 0 ? left : carry) * diagonal.emissions[step][lane].number;
        },
        [&](int step, Number state) {
          states_[(tile * kSide + step) * kWarp] = {state};
          if constexpr (Numbers::kSums) peak = fmax(state.exponent, peak);
        });
    if constexpr (Numbers::kSums)
      history_.peaks(b_, course_.is_backward, group_ * kWarp + lane)[tile * kWarp] = peak;
  }

  Team& team_;
  const Space& space_;
  const Walk& walk_;
  const Course course_;
  const OwnInput& links_;
  const History<Number>& history_;
  const int64_t b_;
  const int group_;
  Stored<Number>* const states_;  // of this lane's token
  bool is_usable_ = true;
};

// One launch. Its items go by group, and then by sequence and direction.
template <class Number, class Walk>
struct SweepStretch {
  using Space = SweepSpace<Number>;
  static constexpr Build kBuild{Shared::all, Shared::all, false, false, Space::kWarps * kWarp};

  COCO_INLINE Space carve(Arena& hot, Arena&) const {
    return {hot.take<typename Space::Desk>(Space::kWarps), hot.take<typename Space::Diagonal>(2)};
  }

  COCO_DEVICE void operator()(Team& team, int64_t item, const Space& space) const {
    const int group = first_group + item / sweeps;
    const int64_t sweep = item % sweeps, b = history.first_sequence + sweep / history.directions;
    const Walk walk(job, b, sweep % history.directions, group * kWarp + team.lane());
    const int begin = (turn - group) * stretch;
    GroupSweep<Number, Walk>(team, space, walk, links, history, b, group)
        .run(begin, smaller(begin + stretch, walk.course().tiles()));
  }

  typename Walk::Job job;
  OwnInput links;
  History<Number> history;
  int stretch;  // in tiles
  int64_t sweeps = 0;
  int turn = 0, first_group = 0;
};

struct SweepSizes {
  Range sequences;
  int64_t most_frames, most_tokens;
  int directions;
};

// Sweeps as many sequences at a time as the workspace may hold, and after each such run calls
// finish(history, count).
template <class Number, class Walk, class Finish>
void sweep_each(const Context& context, const typename Walk::Job& job, const OwnInput& links,
                const SweepSizes& sizes, Finish finish) {
  const Range all = sizes.sequences;
  if (all.begin >= all.end) return;
  const int tiles = tiles_of(sizes.most_frames);
  const int groups =
      divide_up(larger<int64_t>(smaller(sizes.most_tokens, sizes.most_frames), 1), kWarp);
  // Short stretches keep the groups busy together, and each costs a launch.
  const int stretch = larger<int>(groups > 1 ? divide_up(tiles, 4 * groups) : tiles, 4);
  const int stretches = divide_up(tiles, stretch);
  SweepStretch<Number, Walk> body{
      job, links, {sizes.directions, groups, tiles, 0, nullptr, nullptr, nullptr}, stretch};
  const auto carve = [&](Arena arena, int64_t count) {
    body.history.carve(arena, count);
    return larger<int64_t>(arena.used(), 1);
  };
  const int64_t at_once =
      clamp<int64_t>(workspace_budget() / carve(Arena(), 1), 1, all.end - all.begin);
  carve(Arena(context.allocate(context.owner, carve(Arena(), at_once))), at_once);

  for (int64_t first = all.begin; first < all.end; first += at_once) {
    const int64_t count = smaller(at_once, all.end - first);
    body.history.first_sequence = first;
    body.sweeps = count * sizes.directions;
    for (body.turn = 0; body.turn < stretches + groups - 1; ++body.turn) {
      body.first_group = larger(body.turn - stretches + 1, 0);
      launch(context, (smaller(body.turn + 1, groups) - body.first_group) * body.sweeps,
             larger(tiles, 4) * kWarp, body);
    }
    finish(body.history, count);
  }
}

}  // namespace coco::cuda::dag

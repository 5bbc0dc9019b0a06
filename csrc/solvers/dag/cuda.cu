// The DAG loss on CUDA. After the sweeps, one launch has a warp for the weights of each frame, and
// a warp for those of each tile of links.
#include "solvers/dag/sweep.cuh"
#include "solvers/dag/weights.h"

namespace coco::cuda::dag {
namespace {

// In double they need more than 128 registers.
template <class Real>
constexpr Build kWarpEach{Shared::all, Shared::all, true, false,
                          sizeof(Real) == 8 ? kMaxThreads / 2 : kMaxThreads};

// A sequence whose sweeps are done.
template <class Real>
struct Swept {
  COCO_DEVICE Swept(const Table& table, const History<Wide<Real>>& history, int64_t b)
      : sequence(table, b),
        backward(Course::of_target(sequence.frames, sequence.tokens, true)),
        total(total_of<Wide<Real>>(sequence.frames, sequence.tokens,
                                   typename History<Wide<Real>>::Forward{history, b})),
        history_(history),
        b_(b) {}

  COCO_DEVICE bool has_weights() const {
    return !sequence.header().is_poisoned && total.exponent > Format<Real>::kZeroExponent / 2;
  }

  COCO_DEVICE Wide<Real> arrived(int token, int t) const {
    return history_.states(b_, false, token)[t * kWarp].number;
  }

  // B / Z.
  COCO_DEVICE Wide<Real> onward(int token, int t) const {
    return history_.states(b_, true, backward.token(token))[backward.frame(t) * kWarp].number *
           inverse(total);
  }

  COCO_DEVICE Crossing<Real> crossing(int token, int row, int column, Real tile_exponent) const {
    const Real* column_peaks = history_.peaks(b_, true, backward.token(token + 1));
    return {history_.peaks(b_, false, token)[row * kWarp],
            column_peaks[backward.tile(column) * kWarp] - total.exponent, tile_exponent};
  }

  const Sequence<Real> sequence;
  const Course backward;
  const Wide<Real> total;

 private:
  const History<Wide<Real>>& history_;
  const int64_t b_;
};

// The first frame's warp also stores the loss.
template <class Real>
struct FrameWeights : NoSpace {
  static constexpr Build kBuild = kWarpEach<Real>;

  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const Swept<Real> swept(task.table, history, history.first_sequence + item / frames);
    const Sequence<Real>& sequence = swept.sequence;
    const int t = item % frames;
    if (t == 0 && !sequence.header().is_poisoned)
      store_score(team, task.table, sequence, Dag::kForm, wide_log(swept.total));
    if (!task.needs_weights || t >= sequence.frames || !swept.has_weights()) return;
    const int32_t *starts = sequence.first_occurrence(), *tokens = sequence.occurrences();
    Real total = 0;
    for (int slot = team.lane(); slot < sequence.slots; slot += kWarp) {
      Real& cell = sequence.row(t)[slot];
      const auto emission = softmax_of(sequence, t).template probability<Wide<Real>>(cell);
      Real weight = 0;
      for (int at = starts[slot]; at < starts[slot + 1]; ++at)
        weight +=
            emission_weight(swept.arrived(tokens[at], t), swept.onward(tokens[at], t), emission);
      total += cell = weight;
    }
    total = warp_reduce(total, [](Real a, Real b) { return a + b; });
    if (team.leads()) sequence.frame(t).total_weight = total;
  }

  Task task;
  History<Wide<Real>> history;
  int64_t frames;  // items for each sequence
};

// Each lane fetches one token's states on the tile's rows and columns. Then each sums half a column
// of links over the tokens.
template <class Real>
struct LinkWeights {
  using Held = HeldLinks<Real>;
  static constexpr Build kBuild = kWarpEach<Real>;

  // By token. A narrow tile needs no exponents.
  struct Factors {
    Row<Real> of_rows[kWarp], of_columns[kWarp], row_exponents[kWarp], column_exponents[kWarp];
  };

  COCO_INLINE Factors* carve(Arena& hot, Arena&) const { return hot.take<Factors>(1); }

  COCO_DEVICE void operator()(Team& team, int64_t item, Factors* factors) const {
    const unsigned tiles = history.tiles, tile = item % (tiles * tiles);
    const int row = tile / tiles, column = tile % tiles;
    if (row > column) return;
    const int64_t b = history.first_sequence + item / (tiles * tiles);
    const Swept<Real> swept(job.task.table, history, b);
    const int frames = swept.sequence.frames, crossers = swept.sequence.tokens - 1;
    if (column * kSide >= frames || !swept.has_weights()) return;
    Held held = Held::load(job.input, b, frames, row, column);
    held.settle(frames);
    const TileScale<Real> scale = held.scale(frames);
    const bool is_narrow = scale.spread == scale.kNarrow;
    Wide<Real> links[Held::kRows];
#pragma unroll
    for (int at = 0; at < Held::kRows; ++at) links[at] = wide_exp(held.log[at]);

    Real sums[Held::kRows]{};
    for (int first = 0; first < crossers; first += kWarp) {
      const int token = smaller(first + team.lane(), crossers - 1);
      const Crossing<Real> crossing = swept.crossing(token, row, column, scale.exponent);
      const bool matters = crossing.matters && first + team.lane() < crossers;
      const int begin = warp_min(matters ? team.lane() : kWarp);
      if (begin == kWarp) continue;
      const int end = kWarp - warp_min(matters ? kWarp - 1 - team.lane() : kWarp);
      __syncwarp();  // the last group has been read
      if (team.lane() >= begin && team.lane() < end)
        fetch(swept, token, row, column, is_narrow, crossing, *factors, team.lane());
      __syncwarp();
      is_narrow ? cross_narrow(*factors, begin, end, sums)
                : cross_wide(*factors, begin, end, links, sums);
    }
#pragma unroll
    for (int at = 0; at < Held::kRows; ++at) {
      const Real link = is_narrow ? scale.plain(links[at]) : links[at].mantissa;
      if (held.from + at < held.to && held.to < frames)
        input_weights<Real>(job.input, b, held.from + at)[held.to] = at_most_one(sums[at] * link);
    }
  }

  static COCO_DEVICE void fetch(const Swept<Real>& swept, int token, int row, int column,
                                bool is_narrow, const Crossing<Real>& crossing, Factors& factors,
                                int lane) {
#pragma unroll(32 / sizeof(Real))
    for (int step = 0; step < kSide; ++step) {
      const Wide<Real> arrived = swept.arrived(token, row * kSide + step);
      const Wide<Real> onward = swept.onward(token + 1, column * kSide + step);
      factors.of_rows[lane].at[step] = is_narrow ? crossing.of_row(arrived) : arrived.mantissa;
      factors.of_columns[lane].at[step] = is_narrow ? crossing.of_column(onward) : onward.mantissa;
      if (is_narrow) continue;
      factors.row_exponents[lane].at[step] = arrived.exponent;
      factors.column_exponents[lane].at[step] = onward.exponent;
    }
  }

  static COCO_DEVICE void cross_narrow(const Factors& factors, int begin, int end, Real* sums) {
    // Hot loop: DAG link weights, a token.
#pragma unroll 1
    for (int token = begin; token < end; ++token) {
      const Real column = factors.of_columns[token].at[Held::column()];
#pragma unroll
      for (int at = 0; at < Held::kRows; ++at)
        sums[at] += column * factors.of_rows[token].at[Held::first_row() + at];
    }
  }

  static COCO_DEVICE void cross_wide(const Factors& factors, int begin, int end,
                                     const Wide<Real>* links, Real* sums) {
#pragma unroll 1
    for (int token = begin; token < end; ++token) {
      const Wide<Real> onward{factors.of_columns[token].at[Held::column()],
                              factors.column_exponents[token].at[Held::column()]};
#pragma unroll
      for (int at = 0; at < Held::kRows; ++at) {
        const int row = Held::first_row() + at;
        const Wide<Real> arrived{factors.of_rows[token].at[row],
                                 factors.row_exponents[token].at[row]};
        sums[at] += wide_term(arrived, links[at].exponent, onward);
      }
    }
  }

  Dag job;
  History<Wide<Real>> history;
};

template <class Real>
void solve(const Context& context, const Dag& job) {
  const Task& task = job.task;
  const Table& table = task.table;
  sweep_each<Wide<Real>, TargetWalk<Wide<Real>>>(
      context, table, job.input,
      {task.sequences, table.most_frames, table.most_tokens, task.needs_weights ? 2 : 1},
      [&](const History<Wide<Real>>& history, int64_t count) {
        const int64_t frames = task.needs_weights ? larger<int64_t>(table.most_frames, 1) : 1;
        const int64_t tiles = job.input.weights ? history.tiles * history.tiles : 0;
        const LinkWeights<Real> of_links{job, history};
        const Plan<LinkWeights<Real>, Shared::all> links{
            of_links, count * tiles, lay_out(context, {count * tiles, kWarp}, of_links)};
        with_plan(context, {count * frames, kWarp}, FrameWeights<Real>{{}, task, history, frames},
                  [&](const auto& of_frames) { start(context, links, of_frames); });
      });
}

}  // namespace

COCO_KERNEL(Dag) {
  with_real(job.task.table.is_double, [&](auto real) { solve<decltype(real)>(context, job); });
}

}  // namespace coco::cuda::dag

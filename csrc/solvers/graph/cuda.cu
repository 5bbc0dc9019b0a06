// The sum over a graph's paths on CUDA. circuit.h has the recurrence.
//
// The way back goes a chunk of frames at a time. The serial sweep only stores its rows, and then
// the warps turn them into the frames' occupancy side by side, in a fixed order and with no
// atomics.
#include "solvers/graph/check.h"
#include "solvers/graph/sweep.cuh"

namespace coco::cuda {
namespace {

template <class Number>
struct BackSpace : SweepSpace<Number> {
  COCO_INLINE BackSpace(Arena& hot, Arena& bulk, const GraphCtc& job)
      : SweepSpace<Number>(hot, bulk, job.task, job.circuits, job.task.needs_weights,
                           job.input.weights) {
    const int64_t row = job.task.needs_weights * this->width;
    inverse_totals = hot.take<Number>(this->chunk);
    back_links = bulk.take<Link<Number>>(row);
    resumed = bulk.take<Number>(row);
    sums = bulk.take<Number>(this->chunk * row);
    betas = bulk.take<Number>(job.input.weights ? this->chunk * row : 0);
  }

  Number* inverse_totals;  // by frame of the chunk
  Link<Number>* back_links;
  Number* resumed;  // beta between two segments
  // By frame of the chunk: what flows back into each state, and the row that it came from.
  Number *sums, *betas;
};

// It computes in Lane. Real is the table's type.
template <class Lane, class Real>
class WayBack {
  using Number = Wide<Lane>;

 public:
  COCO_DEVICE WayBack(Team& team, const Sequence<Real>& sequence, const BackSpace<Number>& space,
                      const BlockSweep<Number, Real>& sweep, Real* arc_weights)
      : team_(team),
        sequence_(sequence),
        space_(space),
        sweep_(sweep),
        circuit_(sweep.circuit),
        arc_weights_(arc_weights) {}

  COCO_DEVICE void retreat(Range frames, Number total) const {
    if (frames.end == sequence_.frames) start(total);
    Number *row = space_.live, *before = row + space_.width;
    copy_states(row, space_.resumed);
    const auto first = sweep_.feed_of(space_.back_links, team_.rank());
    for (int64_t end = frames.end; end > frames.begin; end -= space_.chunk) {
      const int64_t t = larger(end - space_.chunk, frames.begin);
      const int count = end - t;
      sweep_.make_emissions(t, count);
      // Hot loop: a graph's way back, a frame.
      for (int frame = count - 1; frame >= 0; --frame) {
        Number* sums = space_.sums + frame * space_.width;
        complete(row, frame);
        if (team_.leads()) before[circuit_.end] = wide_zero<Lane>();  // only the last row ends
        sweep_.feed_states(space_.back_links, first, row, frame,
                           [&](int state, Number sum, Number emitted) {
                             sums[state] = sum;
                             before[state] = emitted;
                           });
        Number* const spent = row;
        row = before;
        before = spent;
      }
      const Number* alphas = space_.history.row(t + 1, frames.begin);
      for (int frame = team_.warp(); frame < count; frame += team_.warps())
        store_occupancy(t, frame, alphas + frame * space_.width);
      team_.sync();
      if (arc_weights_) add_flows(alphas, count);
    }
    team_.sync();
    copy_states(space_.resumed, row);
    if (frames.begin > 0 || !arc_weights_) return;
    complete(row, 0);
    team_.sync();
    add_flows(space_.history.row(0, 0), 1);
    team_.sync();
    space_.factoring.count_uses(team_, circuit_, arc_weights_);
  }

 private:
  COCO_DEVICE void start(Number total) const {
    for (int value = team_.rank(); value < circuit_.values(); value += team_.size())
      space_.resumed[value] = value == circuit_.end ? Number{1, 0} : wide_zero<Lane>();
    for (int edge = team_.rank(); arc_weights_ && edge < circuit_.edges(); edge += team_.size())
      space_.factoring.flows[edge] = 0;
    if (team_.leads()) space_.inverse_totals[0] = inverse(total);
    sweep_.connect(space_.back_links, true);
  }

  // With the end, which the backward sweep reads as it does them.
  COCO_DEVICE void copy_states(Number* to, const Number* from) const {
    for (int state = team_.rank(); state < circuit_.first_gate; state += team_.size())
      to[state] = from[state];
    if (team_.leads()) to[circuit_.end] = from[circuit_.end];
  }

  // Fills a row's gates, and keeps the row if flows are needed.
  COCO_DEVICE void complete(Number* row, int frame) const {
    Number* kept = arc_weights_ ? space_.betas + frame * space_.width : nullptr;
    if (kept) copy_states(kept, row);
    sweep_.fill_gates(space_.back_links, true, row, kept);
  }

  // One warp's work. Each frame is normalised by its own sum, so rounding does not build up.
  COCO_DEVICE void store_occupancy(int64_t first, int frame,
                                   const Number* __restrict__ alpha) const {
    const Number* __restrict__ sums = space_.sums + frame * space_.width;
    const auto add = [](auto a, auto b) { return a + b; };
    const auto paths_through = [&](int begin, int end) {
      Number paths = wide_zero<Lane>();
      for (int state = begin + team_.lane(); state < end; state += kWarp)
        paths = paths + alpha[state] * sums[state];
      return warp_reduce(paths, add);
    };
    const Number blanks = paths_through(circuit_.first_blank(), circuit_.first_gate);
    const Number total = blanks + paths_through(0, circuit_.arcs);
    const int32_t *firsts = sequence_.first_occurrence(), *arcs = sequence_.occurrences();
    const auto share_of_arcs = [&](int begin, int end, int step) {
      Lane share = 0;
      for (int at = begin; at < end; at += step)
        share += relative_to(alpha[arcs[at]] * sums[arcs[at]], total.exponent);
      return share;
    };
    for (int base = 0; base < sequence_.slots; base += kWarp) {
      const int slot = base + team_.lane();
      const int begin = firsts[smaller(slot, sequence_.slots)],
                end = firsts[smaller(slot + 1, sequence_.slots)];
      const bool is_crowded = end - begin > kWarp;
      Lane share = slot == kBlankSlot ? relative_to(blanks, total.exponent)
                                      : share_of_arcs(begin, is_crowded ? begin : end, 1);
      // The whole warp takes a label that has many arcs, such as a wildcard.
      for (unsigned left = __ballot_sync(kAllLanes, is_crowded); left; left &= left - 1) {
        const int owner = __popc((left & -left) - 1);
        const Lane part =
            share_of_arcs(from_lane(owner, begin) + team_.lane(), from_lane(owner, end), kWarp);
        const Lane whole = warp_reduce(part, add);
        if (team_.lane() == owner) share = whole;
      }
      if (slot < sequence_.slots) sequence_.row(first + frame)[slot] = share / total.mantissa;
    }
    if (team_.lane() > 0) return;
    sequence_.frame(first + frame).total_weight = 1;
    space_.inverse_totals[frame] = inverse(total);
  }

  COCO_DEVICE void add_flows(const Number* alphas, int frames) const {
    for (int edge = team_.rank(); edge < circuit_.edges(); edge += team_.size()) {
      const int input = circuit_.inputs()[edge], value = edge / kPorts;
      if (input == kOpenPort) continue;
      const Number factor = space_.links[value].factors[edge % kPorts];
      Lane flow = 0;
#pragma unroll 4
      for (int frame = 0; frame < frames; ++frame) {
        const int64_t row = frame * space_.width;
        flow += share_of(alphas[row + input] * factor * space_.betas[row + value],
                         space_.inverse_totals[frame]);
      }
      space_.factoring.flows[edge] += flow;
    }
  }

  Team& team_;
  const Sequence<Real>& sequence_;
  const BackSpace<Number>& space_;
  const BlockSweep<Number, Real>& sweep_;
  const Circuit& circuit_;
  Real* const arc_weights_;  // null if they are not needed
};

template <class Lane, class Real>
struct AllPaths {
  using Number = Wide<Lane>;
  // Fewer threads leave each the registers for its first state.
  static constexpr Build kBuild{Shared::nothing, Shared::hot, false, false,
                                sizeof(Lane) == 4 ? 384 : 256};

  COCO_INLINE BackSpace<Number> carve(Arena& hot, Arena& bulk) const { return {hot, bulk, job}; }

  COCO_DEVICE void operator()(Team& team, const Sequence<Real>& sequence,
                              const BackSpace<Number>& space) const {
    const int64_t b = index_of(job.task.table, sequence);
    const BlockSweep<Number, Real> sweep(team, sequence, space, job.circuits, b);
    const WayBack<Lane, Real> way_back(
        team, sequence, space, sweep,
        job.input.weights ? input_weights<Real>(job.input, b) : nullptr);
    space.factoring.weigh(team, sweep.circuit, job.input, b, job.circuits.merges_repeats, false);
    sweep.start();
    Number total{};
    const double score = space.history.sweep(
        team, sequence.frames, sweep.circuit.end, [&](Range frames) { sweep.advance(frames); },
        [&](const Number* row) {
          return wide_log(total = space.links[sweep.circuit.end].sum(row));
        },
        [&](Range frames) { way_back.retreat(frames, total); });
    store_total(team, job.task.table, sequence, score);
  }

  GraphCtc job;
};

template <class Real>
using InOwnType = AllPaths<Real, Real>;
template <class Real>
using InDouble = AllPaths<double, Real>;

struct CheckGraph : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t b, NoSpace) const { check_graph(team, job, b); }
  CheckGraphs job;
};

}  // namespace

COCO_KERNEL(GraphCtc) {
  const int threads = sweep_threads(job.circuits);
  job.task.needs_weights&& needs_double(job.task.table.most_frames, 0)
      ? solve_each<InDouble>(context, job, threads)
      : solve_each<InOwnType>(context, job, threads);
}

COCO_KERNEL(CheckGraphs) {
  launch(context, job.batch, threads_for(larger(job.circuits.width / 8, job.log_weights.width), 1),
         CheckGraph{{}, job});
}

}  // namespace coco::cuda

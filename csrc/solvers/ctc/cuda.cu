// CTC on CUDA: the sweeps leave their states in a history, and a second launch multiplies them into
// the occupancy.
#include "objective/reduce.cuh"
#include "solvers/ctc/all_paths.cuh"
#include "solvers/ctc/params.h"

namespace coco::cuda {
namespace {

// An item is one frame of the window. Each is normalised by its own sum, so rounding does not build
// up along the sweeps.
template <class Real, class Precise, bool kMerges>
struct Occupancy {
  static constexpr Build kBuild{Shared::nothing, Shared::hot, true, sizeof(Precise) == 4};

  COCO_INLINE int64_t frames() const { return smaller(history.window, table.most_frames); }
  int64_t items(int64_t sequences) const { return sequences * frames(); }

  COCO_INLINE Wide<Precise>* carve(Arena& hot, Arena&) const {
    return hot.take<Wide<Precise>>(history.width);
  }

  COCO_DEVICE void operator()(Team& team, int64_t item, Wide<Precise>* label_paths) const {
    const int64_t b = history.first_sequence + item / frames();
    const int64_t t = history.window_start + item % frames();
    const Sequence<Real> sequence(table, b);
    if (!belongs_to_run<Precise>(sequence)) return;
    const Header<Real>& header = sequence.header();
    if (t >= sequence.frames || header.is_poisoned || header.loss[kDense] == Real(kInfinity))
      return;

    const int tokens = sequence.tokens;
    const auto alpha = history.at_frame(b, false, t), beta = history.at_frame(b, true, t);
    // Without merging, the history leaves out the frame's emissions.
    const auto emission = [&](int slot) {
      return AllPaths<Precise, kMerges>::emission(sequence.row(t)[slot], sequence.shift(t));
    };
    Wide<Precise> blanks = wide_zero<Precise>(), labels = blanks;
    // Hot loop: CTC occupancy, a position, kInFlight to a trip.
#pragma unroll 1
    for (int first = team.rank(); first <= tokens; first += kInFlight * team.size()) {
      States<Wide<Precise>> paths[kInFlight];
#pragma unroll
      for (int turn = 0; turn < kInFlight; ++turn) {
        const int at = smaller(first + turn * team.size(), tokens);
        const auto before = alpha[at];
        const auto after_label = beta[larger(tokens - 1 - at, 0)];
        paths[turn].blank = before.blank * beta[tokens - at].blank;
        if constexpr (kMerges) {
          paths[turn].label = before.label * after_label.label;
        } else {
          paths[turn].label = before.blank * emission(sequence.slot_at(at)) * after_label.blank;
        }
      }
#pragma unroll
      for (int turn = 0; turn < kInFlight; ++turn) {
        const int at = first + turn * team.size();
        blanks = choose(at <= tokens, blanks + paths[turn].blank, blanks);
        labels = choose(at < tokens, labels + paths[turn].label, labels);
        if (at < tokens) label_paths[at] = paths[turn].label;
      }
    }
    if constexpr (!kMerges) blanks = blanks * emission(kBlankSlot);
    const Precise top = team.max(larger(blanks.exponent, labels.exponent));
    const Precise blank_share = team.sum(relative_to(blanks, top));
    const Precise total = blank_share + team.sum(relative_to(labels, top));
    team.sync();  // a slot's positions belong to other threads

    const int32_t *firsts = sequence.first_occurrence(), *positions = sequence.occurrences();
    for (int slot = team.rank(); slot < sequence.slots; slot += team.size()) {
      Precise share = slot == kBlankSlot ? blank_share : 0;
      for (int at = firsts[slot], end = firsts[slot + 1]; at < end; ++at)
        share += relative_to(label_paths[positions[at]], top);
      sequence.row(t)[slot] = share / total;
    }
    if (team.leads()) sequence.frame(t).total_weight = 1;
  }

  // Positions that a thread reads before it uses any.
  static constexpr int kInFlight = 4;

  Table table;
  History<Precise, kMerges> history;
};

template <class Real, class Precise, bool kMerges>
SweepPlan<Real, Precise, kMerges> plan_sweeps(const Context& context,
                                              const Sweeps<Real, Precise, kMerges>& body,
                                              int64_t sequences) {
  const Demand demand{body.items(sequences), sweep_threads(body.table)};
  return {body, demand.items, lay_out(context, demand, body)};
}

// The launches for the sequences of one precision: as many at once as the budget has history for.
template <class Real, class Precise, bool kMerges>
class Run {
 public:
  Run(const Context& context, const Task& task)
      : context_(context),
        task_(task),
        history_(task.table),
        at_once_(clamp<int64_t>(workspace_budget() / history_.bytes_per_sequence(), 1,
                                task.sequences.end - task.sequences.begin)) {}

  int64_t bytes() const { return at_once_ * history_.bytes_per_sequence(); }

  template <class StartFirst>
  void operator()(void* memory, const Reduce& reduce, const StartFirst& start_first) {
    const Table& table = task_.table;
    const Range all = task_.sequences;
    history_.cells = static_cast<decltype(history_.cells)>(memory);
    // Plans are made once, so that every launch uses the same workspace.
    const auto sweeps =
        plan_sweeps<Real, Precise, kMerges>(context_, {table, history_, false}, at_once_);
    const auto replays = history_.checkpoints ? plan_sweeps<Real, Precise, kMerges>(
                                                    context_, {table, history_, true}, at_once_)
                                              : sweeps;
    const Occupancy<Real, Precise, kMerges> body{table, history_};
    const Demand demand{body.items(at_once_), threads_for(history_.width, 8)};
    with_plan(context_, demand, body, [&](const auto& occupancy) {
      for (int64_t first = all.begin; first < all.end; first += at_once_) {
        const auto whole = aimed(sweeps, first, 0);
        first == all.begin ? start_first(whole) : start(context_, whole);
        for (int64_t t = 0; t < table.most_frames; t += history_.window) {
          if (history_.checkpoints) start(context_, aimed(replays, first, t));
          const bool is_last =
              first + at_once_ >= all.end && t + history_.window >= table.most_frames;
          start(context_, plan_reduction<Real>(context_, is_last ? reduce : Reduce{}),
                aimed(occupancy, first, t));
        }
      }
    });
  }

 private:
  template <class AnyPlan>
  AnyPlan aimed(AnyPlan plan, int64_t first_sequence, int64_t window_start) const {
    plan.body.history.first_sequence = first_sequence;
    plan.body.history.window_start = window_start;
    plan.items = plan.body.items(smaller(at_once_, task_.sequences.end - first_sequence));
    return plan;
  }

  const Context& context_;
  const Task& task_;
  History<Precise, kMerges> history_;
  const int64_t at_once_;
};

}  // namespace

template <class Real, bool kMerges>
void solve_ctc(const Context& context, const Task& task, const Reduce& reduce,
               const std::function<void(const SweepPlan<Real, Real, kMerges>&)>& start_first) {
  const Table& table = task.table;
  const int64_t count = task.sequences.end - task.sequences.begin;
  if (!task.needs_weights || count == 0 || table.most_frames == 0) {
    History<Real, kMerges> none(table);
    none.first_sequence = task.sequences.begin;
    if (count > 0)
      start_first(plan_sweeps<Real, Real, kMerges>(context, {table, none, false}, count));
    return start_reduction(context, reduce);
  }
  Run<Real, Real, kMerges> usual(context, task);
  if (sizeof(Real) == 8 || !needs_double(table.most_frames, 0))
    return usual(context.allocate(context.owner, usual.bytes()), reduce, start_first);
  // Only the device knows which sequences need it.
  Run<Real, double, kMerges> in_double(context, task);
  void* memory = context.allocate(context.owner, larger(usual.bytes(), in_double.bytes()));
  usual(memory, {}, start_first);
  in_double(memory, reduce, [&](const auto& sweeps) { start(context, sweeps); });
}

template void solve_ctc<float, true>(const Context&, const Task&, const Reduce&,
                                     const std::function<void(const SweepPlan<float>&)>&);
template void solve_ctc<double, true>(const Context&, const Task&, const Reduce&,
                                      const std::function<void(const SweepPlan<double>&)>&);

COCO_KERNEL(CtcAndReduce) {
  with_real(job.ctc.task.table.is_double, [&](auto real) {
    using Real = decltype(real);
    with_merging(job.ctc.keeps_repeats, [&](auto merges) {
      solve_ctc<Real, decltype(merges)::value>(context, job.ctc.task, job.reduce,
                                               [&](const auto& sweeps) { start(context, sweeps); });
    });
  });
}

COCO_KERNEL(Ctc) { coco_cuda_CtcAndReduce(context, {job, {}}); }

}  // namespace coco::cuda

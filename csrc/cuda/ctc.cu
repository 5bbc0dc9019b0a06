// CTC: the forward and backward sweeps of a sequence run at once on two blocks, and a second
// kernel, a block per frame, multiplies them into the occupancy.
#include "cuda/lattice.cuh"

namespace coco::cuda {
namespace {

// Both sweeps' states for a range of sequences, each by frame and then by its own positions.
template <class Real>
struct History {
  struct alignas(16) Cell : States<Wide<Real>> {};

  static COCO_INLINE int64_t cells_per_sequence(const Job& job) {
    return 2 * job.frames * most_positions(job);
  }

  COCO_DEVICE Cell* row(const Job& job, int64_t b, bool reversed, int64_t t) const {
    return cells + (b - first) * cells_per_sequence(job) +
           (reversed * job.frames + t) * most_positions(job);
  }

  Cell* cells;  // null without a backward sweep
  int64_t first;
};

template <class Real>
struct AllPaths {
  using Number = Wide<Real>;
  static COCO_DEVICE Number zero() { return wide_zero<Real>(); }
  static COCO_DEVICE Number one() { return {1, 0}; }
  static COCO_DEVICE Number emission(Real score, Real shift) {
    return wide_exp(shifted_score(score, shift));
  }
  static COCO_DEVICE Number tidy(Number number) { return normalize(number); }

  // Only the forward sweep's states include their frame's emission, so a product counts it once.
  COCO_DEVICE void see(const Team&, const Step<Number>& step) const {
    if (cells && step.position <= tokens)
      cells[step.t * stride + step.position] = {reversed ? step.entered : step.after};
  }

  typename History<Real>::Cell* cells;
  int64_t stride;
  int tokens;
  bool reversed;
};

template <class Real>
struct Sweeps {
  COCO_INLINE Wide<Real>* carve(Arena&, Arena& bulk) const {
    return carve_edges<Wide<Real>>(bulk, job);
  }

  COCO_DEVICE void operator()(Team& team, int64_t item, Wide<Real>* edges) const {
    const int64_t b = history.first + (history.cells ? item / 2 : item);
    const bool reversed = history.cells && item % 2;
    const Sequence<Real> sequence(job, b);
    if (sequence.header(kPoisoned)) return;
    double score = -kInfinity;
    if (sequence.tokens <= sequence.frames) {
      const AllPaths<Real> paths{history.cells ? history.row(job, b, reversed, 0) : nullptr,
                                 most_positions(job), sequence.tokens, reversed};
      const States<Wide<Real>> end = sweep(team, sequence, reversed, edges, paths);
      score = team.sum(ends_sweep(team, sequence) ? wide_log(end.blank + end.label) : 0);
    }
    if (!reversed) store_lattice_score(team, job, sequence, score);
  }

  Job job;
  History<Real> history;
};

// Each frame is normalised by its own sum, so rounding does not build up along the sweeps.
template <class Real>
struct Occupancy : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const int64_t b = history.first + item / job.frames, t = item % job.frames;
    const Sequence<Real> sequence(job, b);
    if (t >= sequence.frames || sequence.header(kPoisoned) ||
        sequence.total(kLatticeLoss) == Real(kInfinity))
      return;
    const auto *alpha = history.row(job, b, false, t), *beta = history.row(job, b, true, t);
    const int tokens = sequence.tokens;
    const auto blank_paths = [&](int at) { return alpha[at].blank * beta[tokens - at].blank; };
    const auto label_paths = [&](int at) {
      return at < tokens ? alpha[at].label * beta[tokens - 1 - at].label : wide_zero<Real>();
    };
    Real top = -kInfinity;
    for (int at = team.rank(); at <= tokens; at += team.size())
      top = larger(larger(blank_paths(at).exponent, label_paths(at).exponent), top);
    top = team.max(top);
    Real blanks = 0, labels = 0;
    for (int at = team.rank(); at <= tokens; at += team.size()) {
      blanks += relative_to(blank_paths(at), top);
      labels += relative_to(label_paths(at), top);
    }
    const Real blank_share = team.sum(blanks);
    const Real total = blank_share + team.sum(labels);
    const int32_t* seat_starts = sequence.row(kSeatRow);
    for (int slot = team.rank(); slot < sequence.slots; slot += team.size()) {
      Real share = slot == kBlankSlot ? blank_share : 0;
      for (int seat = seat_starts[slot]; seat < seat_starts[slot + 1]; ++seat) {
        share += relative_to(label_paths(sequence.row(kGroupedRow)[seat]), top);
      }
      sequence.occupancy(slot)[t] = share / total;
    }
    if (team.leads()) sequence.row(kMassRow)[t] = 1;
  }

  Job job;
  History<Real> history;
};

template <class Real>
void solve_ctc_as(const Context& context, const Job& job, Range sequences) {
  using Cell = typename History<Real>::Cell;
  const int64_t count = sequences.end - sequences.begin;
  const int64_t bytes = History<Real>::cells_per_sequence(job) * sizeof(Cell);
  if (!job.keeps_occupancy || bytes == 0 || count == 0) {
    return launch(context, count, sweep_threads(job),
                  Sweeps<Real>{job, {nullptr, sequences.begin}});
  }
  const int64_t at_once = clamp<int64_t>(kWorkspaceBudget / bytes, 1, count);
  Cell* cells = static_cast<Cell*>(context.allocate(context.owner, at_once * bytes));
  for (int64_t first = sequences.begin; first < sequences.end; first += at_once) {
    const int64_t now = smaller(at_once, sequences.end - first);
    launch(context, 2 * now, sweep_threads(job), Sweeps<Real>{job, {cells, first}});
    launch(context, now * job.frames, threads_for(most_positions(job), 8),
           Occupancy<Real>{{}, job, {cells, first}});
  }
}

}  // namespace

void solve_ctc(const Context& context, const Job& job, Range sequences) {
  with_real(job.is_double,
            [&](auto real) { solve_ctc_as<decltype(real)>(context, job, sequences); });
}

}  // namespace coco::cuda

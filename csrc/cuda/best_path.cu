// The best CTC path, summed in double so that near-ties come out right. A warp's moves are two
// ballots, which keeps the table that the trace reads small enough for shared memory.
#include "cuda/lattice.cuh"

namespace coco::cuda {
namespace {

struct BestPaths {
  using Number = Best<double>;
  static COCO_DEVICE Number zero() { return {-kInfinity}; }
  static COCO_DEVICE Number one() { return {0}; }
  static COCO_DEVICE Number emission(double score, double shift) {
    return {shifted_score(score, shift)};
  }
  static COCO_DEVICE Number tidy(Number number) { return number; }

  COCO_DEVICE void see(const Team& team, const Step<Number>& step) const {
    const States<unsigned> moved{
        __ballot_sync(kAllLanes, step.label_before.score > step.before.blank.score),
        __ballot_sync(kAllLanes, step.through.score > step.before.label.score)};
    if (team.lane() == 0 && step.position / kWarp < moves.words)
      moves.word(step.t, step.position / kWarp) = moved;
  }

  Moves<unsigned, kWarp> moves;
  Number* edges;
};

template <class Real>
struct BestPath {
  COCO_INLINE BestPaths carve(Arena&, Arena& bulk) const {
    return {{bulk, job.frames, most_positions(job) - 1}, carve_edges<Best<double>>(bulk, job)};
  }

  COCO_DEVICE void operator()(Team& team, int64_t item, const BestPaths& paths) const {
    const Sequence<Real> sequence(job, first + item);
    if (sequence.header(kPoisoned)) return;
    double score = -kInfinity;
    if (sequence.tokens <= sequence.frames) {
      const States<Best<double>> end = sweep(team, sequence, false, paths.edges, paths);
      score = team.sum(ends_sweep(team, sequence)
                           ? paths.moves.finish(sequence, end.blank.score, end.label.score)
                           : 0);
    }
    store_lattice_score(team, job, sequence, score);
  }

  Job job;
  int64_t first;
};

}  // namespace

void solve_best_path(const Context& context, const Job& job, Range sequences) {
  with_real(job.is_double, [&](auto real) {
    launch(context, sequences.end - sequences.begin, sweep_threads(job),
           BestPath<decltype(real)>{job, sequences.begin});
  });
}

}  // namespace coco::cuda

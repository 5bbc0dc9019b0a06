// The DAG's aligner and decoders on CUDA. A block follows one sequence's path.
#include "solvers/dag/search.h"
#include "solvers/dag/sweep.cuh"

namespace coco::cuda::dag {
namespace {

template <class Real>
using BestStates = typename History<Best<Real>>::Forward;

template <class Real>
struct TraceTarget : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const int64_t b = history.first_sequence + item;
    const Sequence<Real> sequence(job.task.table, b);
    if (!sequence.header().is_poisoned)
      store_best_path(team, job, b, sequence, BestStates<Real>{history, b});
  }

  DagBestPath job;
  History<Best<Real>> history;
};

// What a sweep needs to know of a sequence without a target.
template <class Real>
struct FreeWalk : Decoding<Real> {
  using Job = DagDecode;

  COCO_DEVICE FreeWalk(const DagDecode& job, int64_t b, bool, int) : Decoding<Real>(job, b) {}
  COCO_DEVICE Course course() const { return Course::of_any_length(this->frames); }
  COCO_DEVICE Best<Real> emission(int t) const { return {this->log_prob(t)}; }
};

template <class Real>
struct FollowPath : NoSpace {
  COCO_DEVICE void operator()(Team& team, int64_t item, NoSpace) const {
    const int64_t b = history.first_sequence + item;
    const Decoding<Real> decoding(job, b, team.leads());
    job.is_viterbi ? decoding.follow_viterbi(team, BestStates<Real>{history, b})
                   : decoding.look_ahead(team);
  }

  DagDecode job;
  History<Best<Real>> history;  // for Viterbi
};

template <class Real>
void align(const Context& context, const DagBestPath& job) {
  const Table& table = job.task.table;
  sweep_each<Best<Real>, TargetWalk<Best<Real>>>(
      context, table, job.links, {job.task.sequences, table.most_frames, table.most_tokens, 1},
      [&](const History<Best<Real>>& history, int64_t count) {
        launch(context, count, threads_for(table.most_frames, 1),
               TraceTarget<Real>{{}, job, history});
      });
}

template <class Real>
void decode(const Context& context, const DagDecode& job) {
  const int64_t batch = job.output.batch, frames = job.output.frames;
  const auto follow = [&](const History<Best<Real>>& history, int64_t count) {
    launch(context, count, threads_for(frames, 1), FollowPath<Real>{{}, job, history});
  };
  if (!job.is_viterbi) return follow({}, batch);
  sweep_each<Best<Real>, FreeWalk<Real>>(context, job, job.links, {{0, batch}, frames, frames, 1},
                                         follow);
}

}  // namespace

COCO_KERNEL(DagBestPath) {
  with_real(job.task.table.is_double, [&](auto real) { align<decltype(real)>(context, job); });
}

COCO_KERNEL(DagDecode) {
  with_real(job.is_double, [&](auto real) { decode<decltype(real)>(context, job); });
}

}  // namespace coco::cuda::dag

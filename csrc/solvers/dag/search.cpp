// The DAG's aligner and decoders on the CPU.
#include "solvers/dag/search.h"

#include "objective/solve_each.h"
#include "solvers/dag/sweep.h"

namespace coco::COCO_TARGET::dag {
namespace {

template <class Real>
ForwardSweep<Best, Real> best_sweep(Arena& arena, const Sequence<Real>& sequence) {
  return {arena, sequence};
}

template <class Real>
struct Viterbi {
  Viterbi(Arena& arena, int frames)
      : links(arena, frames), states(arena, Course::of_any_length(frames)) {}

  void decode(Solo& team, const DagDecode& job, int64_t b, const Decoding<Real>& decoding) const {
    using V = Vector<Real>;
    const auto emissions_of = [&](int, int tile, Best<V>* emissions) {
      for (int step = 0, t = tile * kSide; step < kSide; ++step, ++t)
        emissions[step] = {splat<V>(t < decoding.frames ? decoding.log_prob(t) : -kInfinity)};
    };
    links.read(team, job.links, b) ? states.template run<false>(team, links, emissions_of)
                                   : decoding.poison();
    decoding.follow_viterbi(team, states);
  }

  const LinkTiles<Best, Real> links;
  const Sweep<Best, Real> states;
};

template <class Real>
void decode(const Context& context, const DagDecode& job) {
  Work work{job.output.batch, 0, 0};
  for (int64_t b = 0; b < work.items; ++b) {
    const double frames = Decoding<Real>(job, b).frames;
    Arena measure;
    Viterbi<Real>(measure, job.is_viterbi ? frames : 0);
    work.scratch_bytes = larger(work.scratch_bytes, measure.used());
    work.nanoseconds += frames * frames * (job.is_viterbi ? 1 + 0.005 * frames : 0.1);
  }
  for_each_item(context, work, [&](int64_t b, Arena& arena) {
    Solo team;
    const Decoding<Real> decoding(job, b);
    job.is_viterbi ? Viterbi<Real>(arena, decoding.frames).decode(team, job, b, decoding)
                   : decoding.look_ahead(team);
  });
}

}  // namespace

COCO_KERNEL(DagBestPath) {
  solve_each(
      context, job.task, nanoseconds_per_cell(job.task.table) / 2,
      [](Arena& arena, const auto& sequence) { return best_sweep(arena, sequence); },
      [&](Solo& team, const auto& sequence, const auto& sweep) {
        const int64_t b = index_of(job.task.table, sequence);
        if (sweep.run(team, job.links, b, sequence))
          store_best_path(team, job, b, sequence, sweep.states);
      });
}

COCO_KERNEL(DagDecode) {
  with_real(job.is_double, [&](auto real) { decode<decltype(real)>(context, job); });
}

}  // namespace coco::COCO_TARGET::dag

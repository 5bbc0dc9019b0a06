#include "python/align_call.h"
#include "python/loss_call.h"
#include "solvers/dag/params.h"

namespace coco::python {
namespace {

// Viterbi takes T^3 / 6 steps, and an expanded tensor of links can be far larger than memory.
constexpr int64_t kMostLinkedFrames = 1 << 16;

void check_linked_frames(const Source& source) {
  if (source.frames > kMostLinkedFrames)
    refuse("the limit with links is {} frames, but log_probs has {}", kMostLinkedFrames,
           source.frames);
}

OwnInput place_links(Source& source, const Tensor& links) {
  check_linked_frames(source);
  return place_input(source, links, "links", Entries::later_frames);
}

py::object dag_loss(LossCall& call, const Tensor& links, bool needs_gradient) {
  check_linked_frames(call.source);
  return call.solve(
      Term<Dag>{{{}, call.take_input(links, needs_gradient, "links", Entries::later_frames)}});
}

py::object dag_align(AlignCall& call, const Tensor& links) {
  return call.solve(DagBestPath{{}, place_links(call.source, links)});
}

py::object dag_decode(const Tensor& values, const py::object& chunks, bool batch_first,
                      bool from_logits, const Lengths& input_lengths, const Tensor& links,
                      bool is_viterbi, double length_penalty) {
  Source source(values, chunks, batch_first);
  Backend& backend = source.backend;
  source.longest_input(input_lengths);
  source.skip_padding(input_lengths);
  DagDecode job{};
  job.links = place_links(source, links);
  job.is_double = source.real() == Dtype::f64;
  job.is_viterbi = is_viterbi;
  if (!(std::abs(length_penalty) <= 10))
    refuse("length_penalty must be in [-10, 10], not {}", length_penalty);
  job.length_penalty = length_penalty;

  LikelyClasses& best = job.best;
  best.lengths = backend.place(input_lengths);
  best.from_logits = from_logits || source.is_projected();
  best.width = 1;
  const auto carve = [&, frames = source.batch * source.frames](host::Arena arena) {
    best.counts = arena.take<int32_t>(frames);
    best.offsets = arena.take<double>(frames);
    best.classes = arena.take<int32_t>(frames);
    best.class_scores = arena.take<double>(frames);
    return arena.used();
  };
  const Output candidates = backend.scratch(carve(host::Arena()));
  carve(host::Arena(candidates.data));
  source.read(source.all(), [&](const Frames& scores) {
    best.scores = scores;
    backend.run(best);
  });

  const Output tokens = backend.empty(source.shape(source.frames), Dtype::i64);
  const Output counts = backend.empty(source.shape(), Dtype::i64);
  Collapse& output = job.output;
  output.batch = source.batch;
  output.frames = source.frames;
  output.input_lengths = {counts.data, Dtype::i64, {1}};
  output.blank = -1;
  output.merges_repeats = true;
  output.tokens = tokens.as<int64_t>();
  output.counts = counts.as<int64_t>();
  backend.run(job);
  return py::make_tuple(tokens.tensor, counts.tensor);
}

}  // namespace

COCO_BINDING(module) {
  define_loss(module, "dag_loss", dag_loss);
  define_aligner(module, "dag_align", dag_align);
  define(module, "dag_decode", dag_decode);
}

}  // namespace coco::python

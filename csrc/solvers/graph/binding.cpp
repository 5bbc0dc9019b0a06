#include "python/align_call.h"
#include "python/loss_call.h"
#include "solvers/graph/check.h"
#include "solvers/graph/compile.h"

namespace coco::python {
namespace {

std::vector<graph::Arc> read_arcs(const py::iterable& given) {
  std::vector<graph::Arc> arcs;
  for (const py::handle arc : given) {
    if (arcs.size() == host::kMostArcs)
      refuse("TargetGraph: the limit is {} arcs", host::kMostArcs);
    py::detail::make_caster<std::array<int64_t, 3>> triple;
    if (!triple.load(arc, false)) {
      refuse_type(
          "TargetGraph: arc {} must be three integers (source, destination, label), not {!r}",
          arcs.size(), arc);
    }
    const std::array<int64_t, 3>& fields = triple;
    arcs.push_back({fields[0], fields[1], fields[2]});
  }
  return arcs;
}

template <class T>
py::object host_tensor(const std::vector<T>& values, Dtype dtype, const py::tuple& shape) {
  const Output tensor = Output::of(torch().empty(
      shape, py::arg("dtype") = torch().dtypes[int(dtype)], py::arg("device") = torch().cpu));
  std::copy(values.begin(), values.end(), tensor.as<T>());
  return tensor.tensor;
}

// The arcs as an (A, 3) tensor, and the circuit.
py::tuple compile_graph(const py::iterable& given,
                        const std::optional<std::vector<int64_t>>& finals) {
  const std::vector<graph::Arc> arcs = read_arcs(given);
  const std::vector<int32_t> words =
      graph::compile(arcs, finals, Backend::host_context().check_signals);
  return py::make_tuple(host_tensor(arcs, Dtype::i64, py::make_tuple(arcs.size(), 3)),
                        host_tensor(words, Dtype::i32, py::make_tuple(words.size())));
}

// A batch of graphs, checked, on the scores' device.
class PlacedGraphs {
 public:
  PlacedGraphs(Source& source, GivenLabels& labels, int64_t blank, bool merge_repeats,
               std::optional<int64_t> wildcard, const Tensor& given_circuits,
               const Tensor& weights) {
    Backend& backend = source.backend;
    const Tensor& arc_labels = labels.targets;
    check_blank(labels.blank = blank, source.classes);
    labels.wildcard = wildcard;
    labels.negatives_are_skipped = true;
    check_shapes(source, labels, given_circuits);
    log_weights = place_input(source, weights, "log_weights", Entries::tokens, &arc_labels);
    const Tensor& arc_counts = *labels.target_lengths;
    const bool is_dense =
        given_circuits.stride[1] == 1 && given_circuits.stride[0] == given_circuits.size[1];
    words_ = is_dense ? given_circuits : given_circuits.dense(Dtype::i32);
    const Array placed = backend.place(words_, 2);
    circuits = {static_cast<const int32_t*>(placed.data), words_.size[1], merge_repeats};
    if (placed.data) {
      fewest_tokens = placed;
      fewest_tokens.data =
          static_cast<char*>(placed.data) + offsetof(host::CircuitHeader, fewest_tokens);
    }

    // What the host can read gets an exception, and only the rest an assertion.
    CheckGraphs here{
        source.batch, source.classes, blank, wildcard.value_or(-1), arc_counts.array(1),
        {},           log_weights,    {}};
    CheckGraphs there = here;
    const auto is_here = [&](const Tensor& part) {
      return backend.host_reads(arc_counts) && backend.host_reads(part);
    };
    here.log_weights.values = {};
    is_here(arc_labels) ? here.labels = arc_labels.array(2)
                        : there.labels = backend.place(arc_labels, 2);
    is_here(words_)
        ? here.circuits = {static_cast<const int32_t*>(words_.data), circuits.width, false}
        : there.circuits = circuits;
    if (is_here(weights)) {
      here.log_weights = own_input_of(weights, weights.array(3), Entries::tokens);
      there.log_weights.values = {};
    }
    host::Solo team;
    for (int64_t b = 0; is_here(arc_counts) && b < source.batch; ++b)
      host::check_graph(team, here, b);
    if (there.labels.data || there.circuits.words || there.log_weights.values.data) {
      there.arc_counts = backend.place(arc_counts, 1);
      backend.run(there);
    }
  }

  Circuits circuits;
  OwnInput log_weights;
  Array fewest_tokens{};

 private:
  static void check_shapes(const Source& source, const GivenLabels& labels,
                           const Tensor& circuits) {
    const Tensor& arc_labels = labels.targets;
    check_integers(arc_labels, "targets");
    if (arc_labels.dims != 2 || arc_labels.size[1] > host::kMostArcs || !labels.target_lengths)
      refuse("graphs need targets of shape (B, A) and target_lengths, not {}", arc_labels.shape());
    source.refuse_other_layout("graphs", arc_labels.size[0]);
    if (arc_labels.size[0] != source.batch) {
      refuse("there are {} graphs, but log_probs has {} sequences with batch_first={}",
             arc_labels.size[0], source.batch, source.is_batch_first);
    }
    check_one_each(*labels.target_lengths, "target_lengths", source.batch);
    if (circuits.dims != 2 || circuits.dtype != Dtype::i32 || circuits.size[0] != source.batch ||
        (source.batch && circuits.size[1] < host::Circuit::kHeaderWords)) {
      refuse("circuits must be those that TargetGraph.batch made, not {} {}", circuits.shape(),
             circuits.torch_dtype());
    }
  }

  Tensor words_;
};

py::object ctc_graph_loss(LossCall& call, int64_t blank, bool merge_repeats,
                          std::optional<int64_t> wildcard, const Tensor& circuits,
                          const Tensor& log_weights, bool needs_gradient) {
  const PlacedGraphs graphs(call.source, call.labels, blank, merge_repeats, wildcard, circuits,
                            log_weights);
  call.token_counts = graphs.fewest_tokens;
  call.expect_input_gradient(log_weights, needs_gradient);
  return call.solve(Term<GraphCtc>{{{}, graphs.circuits, graphs.log_weights}});
}

py::object ctc_graph_align(AlignCall& call, int64_t blank, bool merge_repeats,
                           std::optional<int64_t> wildcard, const Tensor& circuits,
                           const Tensor& log_weights) {
  const PlacedGraphs graphs(call.source, call.labels, blank, merge_repeats, wildcard, circuits,
                            log_weights);
  return call.solve(GraphBestPath{{}, graphs.circuits, graphs.log_weights});
}

}  // namespace

COCO_BINDING(module) {
  module.def("compile_graph", compile_graph);
  define_loss(module, "ctc_graph_loss", ctc_graph_loss);
  define_aligner(module, "ctc_graph_align", ctc_graph_align);
}

}  // namespace coco::python

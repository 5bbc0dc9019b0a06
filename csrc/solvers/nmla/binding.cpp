#include "python/backward.h"
#include "python/loss_call.h"
#include "solvers/ctc/params.h"
#include "solvers/nmla/params.h"

namespace coco::python {
namespace {

// What only the forward pass needs. CTC replaces the table's scores, so with it they are copied.
struct NmlaScratch {
  NmlaScratch(host::Arena arena, const Table& table, bool with_ctc)
      : overlaps(arena.take<FrameOverlap>(table.batch * table.frames)),
        counts(arena.take<BigramCounts>(table.batch)),
        pooled_f1(arena.take<double>(1)),
        copy(with_ctc ? arena.take<char>(table.state_bytes) : nullptr),
        bytes(arena.used()) {}

  FrameOverlap* overlaps;
  BigramCounts* counts;
  double* pooled_f1;
  char* copy;
  int64_t bytes;
};

py::object nmla_loss(const Tensor& values, const py::object& chunks, bool needs_gradient,
                     bool is_traced, bool batch_first, bool from_logits,
                     const Lengths& input_lengths, const Tensor& targets,
                     const Lengths& target_lengths, std::string_view reduction_name,
                     bool zero_infinity, int64_t blank, double ctc_weight) {
  Source source(values, chunks, batch_first);
  Backend& backend = source.backend;
  const Reduction reduction = reduction_named(reduction_name);
  fraction(ctc_weight, "ctc_weight");
  check_blank(blank, source.classes);
  source.keep_neighbours();
  const GivenLabels labels{targets, input_lengths, target_lengths, nullptr, blank};
  Driver driver(source, labels, from_logits, 0, is_traced);
  const Table& table = driver.table;
  const Output loss =
      backend.empty(reduction == Reduction::none ? source.shape() : Shape(false, 0), source.real());
  const bool with_ctc = ctc_weight > 0;
  const Output memory = backend.scratch(NmlaScratch(host::Arena(), table, with_ctc).bytes);
  const NmlaScratch scratch(host::Arena(memory.data), table, with_ctc);

  const double share = reduction == Reduction::mean ? 1.0 / source.whole_batch : 1;
  const auto solve = [&](Range sequences, bool needs_weights, const double* pooled_f1) {
    backend.run(Nmla{{table, sequences, needs_weights},
                     scratch.overlaps,
                     with_ctc ? scratch.copy : table.state,
                     1 - ctc_weight,
                     share,
                     scratch.counts,
                     pooled_f1});
  };
  const Reducing finish{backend, {table, reduction, false, zero_infinity, loss.data}};
  const auto gather_and_solve = [&](Range sequences, bool finishes) {
    source.read(sequences, [&](const Frames& scores) {
      backend.run(OverlapGather{{table, scores}, scratch.overlaps, scratch.copy});
    });
    if (table.is_shard)
      ShardExchange(source, table, sequences, scratch.overlaps, scratch.copy).join_sums();
    if (with_ctc) backend.run(Ctc{{table, sequences, needs_gradient}, false});
    const bool pools = reduction == Reduction::token_mean;
    solve(sequences, needs_gradient && !pools, nullptr);
    // The gradient then needs the whole batch's counts, so a Projection does not take it early.
    if (pools) source.run_on_whole_batch(PoolBigrams{table, scratch.counts, scratch.pooled_f1, {}});
    if (pools && needs_gradient) solve(sequences, true, scratch.pooled_f1);
    if (finishes) finish();
  };
  Prepare prepare = driver.preparation(reduction);
  prepare.weight[Ctc::kForm] = ctc_weight;
  driver.run_passes<OverlapScatter>(prepare, gather_and_solve, finish);
  return py::make_tuple(loss.tensor, driver.state(), table.most_tokens);
}

py::object nmla_loss_backward(const Tensor& values, const py::object& chunks,
                              const Tensor& upstream, const Tensor& state, int64_t tokens,
                              bool batch_first, bool from_logits) {
  Source source(values, chunks, batch_first);
  check_upstream(source, upstream, Shape(upstream.dims > 0, source.batch));
  source.keep_neighbours();
  return Backward(source, state, tokens, from_logits, 0, Backward::kReadOnly)
      .scatter<OverlapScatter>(upstream.array(2), false);
}

}  // namespace

COCO_BINDING(module) {
  define(module, "nmla_loss", nmla_loss);
  define(module, "nmla_loss_backward", nmla_loss_backward);
}

}  // namespace coco::python

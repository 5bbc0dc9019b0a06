// The forward pass of every operation on the small table: prepare, gather, then a list of solvers.
#pragma once

#include "objective/params.h"
#include "python/gather.h"
#include "python/labels.h"
#include "python/own_input.h"
#include "vocab/table.h"

namespace coco::python {

// A solver's parameters, and the weight of its loss. One of weight 0 is not run.
template <class Solver>
struct Term {
  Solver solver{};
  double weight = 1;
};

// The bytes of a state. `smaller` picks the less of two Ints.
template <class Int, class Smaller>
Int state_bytes(Int batch, Int frames, Int classes, Int most_frames, Int tokens, int real_bytes,
                Smaller smaller) {
  const Int slots = smaller(tokens + batch, batch * classes);
  return host::bytes_before_lists(batch, frames, real_bytes) +
         host::bytes_of_lists(batch, tokens, slots, most_frames, real_bytes) +
         Int(host::kTrailingBytes);
}

inline Table table_of(const Source& source, int64_t most_frames, int64_t most_tokens,
                      bool from_logits, double label_smoothing) {
  return {source.batch,
          source.frames,
          source.classes,
          most_frames,
          most_tokens,
          std::min(most_tokens + 1, source.classes),
          source.real() == Dtype::f64,
          from_logits || source.is_projected(),
          fraction(label_smoothing, "label_smoothing"),
          nullptr,
          0,
          source.own_classes,
          source.shards > 1,
          false};
}

class Driver {
 public:
  // Checks the labels and allocates the state. A traced call's sizes may follow only from shapes.
  // `input_bytes` are for the weights on a solver's own input.
  Driver(Source& source, const GivenLabels& given, bool from_logits, double label_smoothing,
         bool is_traced, int64_t input_bytes = 0)
      : source_(source), placed_(source, given) {
    if (is_traced) placed_.ignore_real_lengths();
    source.skip_padding(given.input_lengths);
    table =
        table_of(source, placed_.most_frames, placed_.most_tokens, from_logits, label_smoothing);
    const int64_t choices = table.classes + given.wildcard.has_value();  // of a label
    table.most_slots = std::min(table.most_tokens + 1, choices);
    const auto bytes_as = [&](auto zero) {
      using Int = decltype(zero);
      return state_bytes<Int>(table.batch, table.frames, choices, table.most_frames,
                              placed_.total_tokens, bytes_of(source.real()),
                              [](Int a, Int b) { return std::min(a, b); });
    };
    if (bytes_as(0.0) > 0x1p62) throw std::bad_alloc();
    table.state_bytes = bytes_as(int64_t{0});
    state_ = source.backend.empty(Shape(true, table.state_bytes + input_bytes), Dtype::u8);
    table.state = state_.as<char>();
    if (input_bytes)
      input_weights_ = input_weights_in(table.state, table.state_bytes + input_bytes, input_bytes);
  }

  // Runs the solvers in order, and then `finish`, which may only run kernels. A dense solver has to
  // be the last. A back end that has a kernel for `Joint` gets the solvers and `finish.job` in one.
  template <class Joint = void, class Finish, class... Solvers>
  void run(Reduction reduction, bool needs_weights, const Finish& finish, Term<Solvers>... terms) {
    Backend& backend = source_.backend;
    Prepare prepare = preparation(reduction);
    ((prepare.weight[Solvers::kForm] = terms.weight), ...);
    (lend_input_weights(terms.solver), ...);
    const auto gather_and_solve = [&](Range sequences, bool finishes) {
      gather(source_, table, sequences);
      ((terms.solver.task = {table, sequences, needs_weights}), ...);
      if constexpr (!std::is_void_v<Joint>) {
        if (backend.has<Joint>() && ((terms.weight != 0) && ...))
          return backend.run(Joint{terms.solver..., finishes ? finish.job : Reduce{}});
      }
      ((terms.weight != 0 ? backend.run(terms.solver) : void()), ...);
      if (finishes) finish();
    };
    run_passes<Scatter>(prepare, gather_and_solve, finish);
  }

  // Its terms have no weight yet.
  Prepare preparation(Reduction reduction) const {
    return {table, placed_.labels, reduction, {}, token_counts, source_.whole_batch, {}};
  }

  // The frame of `run`, for a loss with passes of its own. gather_and_solve(sequences, finishes)
  // has to call `finish` if it is told to.
  template <class BackwardPass, class GatherAndSolve, class Finish>
  void run_passes(const Prepare& prepare, const GatherAndSolve& gather_and_solve,
                  const Finish& finish) {
    Backend& backend = source_.backend;
    source_.in_one_go([&] {
      prepare.reduction == Reduction::token_mean ? source_.run_on_whole_batch(prepare)
                                                 : backend.run(prepare);
      if (const auto groups = source_.early_groups()) {
        for (const auto& [first, end] : *groups) {
          gather_and_solve({first, end}, false);
          source_.write({first, end}, [&](const Frames& scores, const Array& gradient) {
            backend.run(BackwardPass{Scatter{table, scores, {}, false, gradient}});
          });
        }
        finish();
      } else {
        gather_and_solve(source_.all(), true);
      }
    });
  }

  const py::object& state() const { return state_.tensor; }

  // S: the width of padded targets, or the longest of concatenated ones.
  int64_t target_width() const {
    return placed_.labels.starts ? table.most_tokens : placed_.labels.width;
  }

  Table table;
  Array token_counts{};  // see Prepare

 private:
  template <class Solver>
  void lend_input_weights(Solver& solver) const {
    if constexpr (kHasInput<Solver>) solver.input.weights = input_weights_;
  }

  Source& source_;
  PlacedLabels placed_;
  Output state_;
  void* input_weights_ = nullptr;
};

}  // namespace coco::python

// The sum over a graph's paths, for one sequence per thread. circuit.h has the recurrence.
#include "solvers/ctc/exchange.h"
#include "solvers/graph/forward.h"

namespace coco::COCO_TARGET {
namespace {

// It computes in Lane. Real is the table's type.
template <class Lane, class Real>
class AllPaths {
  using V = Vector<Lane>;
  using Number = Wide<V>;
  static constexpr int kSize = kLanes<Lane>;

 public:
  COCO_INLINE AllPaths(Arena& arena, const GraphCtc& job, const Sequence<Real>& sequence)
      : job_(job),
        frames_(sequence.frames),
        has_flows_(job.input.weights),
        forward_(arena, job.task.table, job.circuits, sequence, job.task.needs_weights, has_flows_),
        exchange_(arena, forward_.tiling, sequence),
        backward_(arena, forward_.circuit, true, job.task.needs_weights),
        beta_(arena.take<Number>(forward_.blocks + 1)),
        spare_(arena.take<Number>(forward_.blocks + 1)),
        products_(arena.take<Number>(forward_.blanks.end)),
        edges_(arena.take<Integers<Lane>>(has_flows_ * backward_.most_bundles)),
        flows_(arena.take<V>(has_flows_ * backward_.most_bundles)),
        flow_sums_(arena.take<Sums>(has_flows_ * backward_.most_bundles)) {}

  // The log of the sum over paths of their weights and shifted scores. If weights are needed, each
  // frame's occupancy takes the place of its scores.
  double run(Solo& team) {
    forward_.start(team, job_.input);
    return forward_.history.sweep(
        team, frames_, forward_.blocks, [&](Range frames) { advance(team, frames); },
        [&](const Number* row) { return ending(row); },
        [&](Range frames) {
          has_flows_ ? retreat<true>(team, frames) : retreat<false>(team, frames);
        });
  }

 private:
  struct Sums {
    double lane[kSize];
  };

  void advance(Solo& team, Range frames) const {
    for (int64_t t = frames.begin; t < frames.end; t += kSize) {
      exchange_.load_emissions(t / kSize, forward_.tokens);
      forward_.advance_tile(team, forward_.history.row(t, frames.begin),
                            forward_.tiling.frames_in(t / kSize), exchange_.emissions,
                            exchange_.blanks);
    }
  }

  double ending(const Number* row) {
    const Circuit& circuit = forward_.circuit;
    Wide<Lane> total = wide_zero<Lane>();
    for (int edge = kPorts * circuit.end; edge < circuit.edges(); ++edge) {
      const int input = circuit.inputs()[edge];
      if (input == kOpenPort) continue;
      const Number& block = row[input / kSize];
      total = total + Wide<Lane>{block.mantissa[input % kSize], block.exponent[input % kSize]} *
                          Semiring<Number>::of_log(forward_.factoring.edge_logs[edge]);
    }
    inverse_total_ = inverse(Number{splat<V>(total.mantissa), splat<V>(total.exponent)});
    return wide_log(total);
  }

  void start_back() {
    backward_.connect(forward_.factoring.edge_logs, has_flows_ ? edges_ : nullptr);
    for (int64_t block = 0; block <= forward_.blocks; ++block)
      beta_[block] = spare_[block] = wide_zero<V>();
    beta_[forward_.blocks].exponent[0] = 0;
    for (int64_t bundle = 0; has_flows_ && bundle < backward_.bundles; ++bundle) {
      flows_[bundle] = V{};
      flow_sums_[bundle] = {};
    }
  }

  // Adds up the flow along each edge that leaves the row `alpha`, as it sees each bundle in turn.
  template <bool kFlows>
  COCO_INLINE auto flow_counter([[maybe_unused]] const Number* alpha) const {
    if constexpr (kFlows) {
      return [alpha, flows = flows_, inverse_total = inverse_total_](int64_t block,
                                                                     const Number& term) mutable {
        *flows++ += share_of(alpha[block] * term, inverse_total);
      };
    } else {
      return typename Wiring<Number>::Unseen{};
    }
  }

  template <bool kFlows>
  void retreat(Solo& team, Range frames) {
    if (frames.end == frames_) start_back();
    for (int64_t tile = divide_up(frames.end, kSize) - 1; tile * kSize >= frames.begin; --tile) {
      // The forward sweep has left the emissions of its last tile.
      if ((tile + 1) * kSize < frames.end) exchange_.load_emissions(tile, forward_.tokens);
      retreat_tile<kFlows>(team, tile, forward_.history.row(tile * kSize, frames.begin));
      if constexpr (kFlows) bank_flows();
    }
    if (kFlows && frames.begin == 0) finish_flows(team);
  }

  // Takes beta back over a tile. The states of both alpha and beta include their frame's emission.
  template <bool kFlows>
  __attribute__((noinline)) void retreat_tile(Solo& team, int64_t tile, const Number* rows) {
    const Range tokens = forward_.tokens, blanks = forward_.blanks;
    Number* products = products_;
    V* shares = exchange_.shares;
    V blank_sums[kSize] = {}, token_sums[kSize] = {};
    forward_.start_tile(team, beta_);
    for (int frame = forward_.tiling.frames_in(tile) - 1; frame >= 0; --frame) {
      const Number *alpha = rows + (frame + 1) * forward_.history.width,
                   *emissions = exchange_.emissions + frame, blank = exchange_.blanks[frame];
      auto count_flow = flow_counter<kFlows>(alpha);
      Number *const beta = beta_, *const before = spare_;
      V top = splat<V>(-kInfinity);
      const auto keep = [&](int64_t block, Number sum, Number emission) {
        const V exponent = alpha[block].exponent + sum.exponent;
        products[block].mantissa = alpha[block].mantissa * sum.mantissa;
        products[block].exponent = exponent;
        top = larger(exponent, top);
        before[block] = sum * emission;
      };
      backward_.fill_gates(beta, count_flow);
      const auto* bundle = backward_.states;
      backward_.feed_states(
          bundle, beta, tokens, forward_.merges_repeats,
          [&](int64_t block, const Number& sum) { keep(block, sum, emissions[block * kSize]); },
          count_flow);
      backward_.feed_states(
          bundle, beta, blanks, true,
          [&](int64_t block, const Number& sum) { keep(block, sum, blank); }, count_flow);
      beta[forward_.blocks] = wide_zero<V>();  // only the last row reaches the end
      beta_ = before;
      spare_ = beta;

      // Each frame is normalised by its own sum, so rounding does not build up along the sweeps.
      top = lane_max(top);
      V token_sum{}, blank_sum{};
      for (int64_t block = 0; block < tokens.end; ++block)
        token_sum += shares[block * kSize + frame] = relative_to(products[block], top);
      for (int64_t block = blanks.begin; block < blanks.end; ++block)
        blank_sum += relative_to(products[block], top);
      token_sums[frame] = token_sum;
      blank_sums[frame] = blank_sum;
      if constexpr (kFlows)
        inverse_total_ = inverse(Number{splat<V>(lane_sum(token_sum + blank_sum)), top});
    }
    const V blank_share = sum_of_each(blank_sums);
    exchange_.store_occupancy(tile, tokens, blank_share,
                              1 / (blank_share + sum_of_each(token_sums)));
  }

  // A float would lose the small terms of a long sum.
  void bank_flows() const {
    for (int64_t bundle = 0; bundle < backward_.bundles; ++bundle) {
      const V flows = flows_[bundle];
      for (int lane = 0; lane < kSize; ++lane) flow_sums_[bundle].lane[lane] += flows[lane];
      flows_[bundle] = V{};
    }
  }

  // Adds the flows out of the start, and passes all on to the arcs.
  void finish_flows(Solo& team) {
    auto count_flow = flow_counter<true>(forward_.history.row(0, 0));
    backward_.fill_gates(beta_, count_flow);
    const auto* first = backward_.states;
    backward_.feed_states(
        first, beta_, {0, forward_.blanks.end}, false, [](int64_t, const Number&) {}, count_flow);
    bank_flows();
    double* by_edge = forward_.factoring.flows;
    for (int edge = 0; edge < forward_.circuit.edges(); ++edge) by_edge[edge] = 0;
    for (int64_t bundle = 0; bundle < backward_.bundles; ++bundle) {
      for (int lane = 0; lane < kSize; ++lane) {
        if (const int edge = edges_[bundle][lane]; edge != kOpenPort)
          by_edge[edge] = flow_sums_[bundle].lane[lane];
      }
    }
    forward_.factoring.count_uses(team, forward_.circuit,
                                  input_weights<Real>(job_.input, forward_.b));
  }

  const GraphCtc& job_;
  const int64_t frames_;
  const bool has_flows_;
  ForwardSweep<Number, Real> forward_;
  TableExchange<Lane, Real> exchange_;
  Wiring<Number> backward_;
  Number *beta_, *spare_, *products_;
  Number inverse_total_;
  // By bundle of the backward wiring.
  Integers<Lane>* edges_;
  V* flows_;
  Sums* flow_sums_;
};

template <class Lane, class Real>
void solve(const Context& context, const GraphCtc& job) {
  const Table& table = job.task.table;
  solve_each_as<Real>(
      context, job.task, nanoseconds_per_cell(table, job.circuits),
      [&](Arena& arena, const Sequence<Real>& sequence) {
        return AllPaths<Lane, Real>(arena, job, sequence);
      },
      [&](Solo& team, const Sequence<Real>& sequence, auto&& sweeps) {
        store_total(team, table, sequence, sweeps.run(team));
      });
}

}  // namespace

COCO_KERNEL(GraphCtc) {
  const Task& task = job.task;
  with_real(task.table.is_double, [&](auto real) {
    using Real = decltype(real);
    bool one_needs_double = false;
    for (int64_t b = task.sequences.begin; b < task.sequences.end; ++b) {
      one_needs_double |= needs_double(Sequence<Real>::header_of(task.table, b).frames,
                                       Circuit(job.circuits, b).fewest_tokens);
    }
    const bool in_double = one_needs_double && task.needs_weights;
    in_double ? solve<double, Real>(context, job) : solve<Real, Real>(context, job);
  });
}

}  // namespace coco::COCO_TARGET

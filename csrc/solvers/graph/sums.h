// Builds a circuit on the host, sum by sum. circuit.h describes the result.
#pragma once

#include <cstdint>
#include <vector>

#include "solvers/graph/circuit.h"

namespace coco::graph {

using host::kPorts;

// A value times a factor.
struct Term {
  int32_t value = host::kOpenPort, factor = host::kOne;
  explicit operator bool() const { return value != host::kOpenPort; }
};

// The inputs of one value.
struct Inputs {
  void add(Term term) {
    if (term) terms[count++] = term;
  }
  const Term* begin() const { return terms; }
  const Term* end() const { return terms + count; }

  Term terms[kPorts];
  int count = 0;
};

class Sums {
 public:
  // Values below `states` are states, and gates are numbered on from there as they are made.
  Sums(int arcs, int states, void (*check_signals)());

  int product(int left, int right);
  int either(int left, int right);  // the sum of two factors
  Term scaled(Term term, int factor) {
    return term ? Term{term.value, product(term.factor, factor)} : term;
  }

  Term sum(Term first, Term second, Term third = {});
  Term sum(std::vector<Term>& terms);  // of any number, which it overwrites
  // For a sum that grows term by term. n of these in a row are about 2 log n gates deep.
  Term accumulate(Term first, Term second);

  void feed(int state, Term first, Term second = {});

  // Counts a step of the work, and refuses a graph that takes too many.
  void spend();

  // The circuit's words.
  std::vector<int32_t> finish(Term end, int fewest_tokens);

 private:
  // An accumulated gate is `jump + side`, where `side` sums the last `length` terms.
  struct Run {
    Term jump, side;
    int length = 0;
  };

  Term gate(const Inputs& inputs);
  int derive(int left, int right, bool is_sum);
  std::vector<int> count_readers() const;
  void fold_small_gates();
  void limit_readers();
  std::vector<int32_t> lay_out(int fewest_tokens) const;

  const int arcs_, states_;
  void (*const check_signals_)();
  int64_t steps_ = 0;
  std::vector<Inputs> inputs_;  // by value; the last is the end, once there is one
  std::vector<int> depths_;
  std::vector<Run> runs_;
  std::vector<host::Derived> derived_;
};

}  // namespace coco::graph

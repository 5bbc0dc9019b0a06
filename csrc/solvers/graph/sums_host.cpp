#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "solvers/graph/sums.h"

namespace coco::graph {

using namespace host;

Sums::Sums(int arcs, int states, void (*check_signals)())
    : arcs_(arcs),
      states_(states),
      check_signals_(check_signals),
      inputs_(states),
      depths_(states),
      runs_(states) {}

void Sums::spend() {
  if (++steps_ % (1 << 18)) return;
  check_signals_();
  if (steps_ > std::min<int64_t>((1 << 22) + int64_t{256} * arcs_, 1 << 27)) {
    throw std::invalid_argument(
        "TargetGraph: its empty arcs join equal labels in too many ways, since many runs of them "
        "overlap. Use fewer empty arcs, or let them meet in fewer nodes");
  }
}

int Sums::derive(int left, int right, bool is_sum) {
  spend();
  derived_.push_back({left, right, is_sum});
  return kFirstWeight + arcs_ + derived_.size() - 1;
}

int Sums::product(int left, int right) {
  return left == kOne ? right : right == kOne ? left : derive(left, right, false);
}

int Sums::either(int left, int right) { return derive(left, right, true); }

Term Sums::gate(const Inputs& inputs) {
  if (inputs.count < 2) return inputs.terms[0];
  spend();
  int depth = 0;
  for (const Term& term : inputs) depth = std::max(depth, depths_[term.value] + 1);
  inputs_.push_back(inputs);
  depths_.push_back(depth);
  runs_.emplace_back();
  return {int(inputs_.size()) - 1};
}

Term Sums::sum(Term first, Term second, Term third) {
  Inputs inputs;
  for (const Term& term : {first, second, third}) inputs.add(term);
  return gate(inputs);
}

Term Sums::sum(std::vector<Term>& terms) {
  while (terms.size() > 1) {
    size_t made = 0;
    for (size_t next = 0; next < terms.size();) {
      Inputs inputs;
      while (next < terms.size() && inputs.count < kPorts) inputs.add(terms[next++]);
      terms[made++] = gate(inputs);
    }
    terms.resize(made);
  }
  return terms.empty() ? Term{} : terms[0];
}

// The runs have the lengths of a skew-binary number: two equal ones and the new term become one.
Term Sums::accumulate(Term first, Term second) {
  if (!first || !second) return first ? first : second;
  if (depths_[first.value] < depths_[second.value]) std::swap(first, second);
  const Run near = runs_[first.value];
  const Run far = near.length ? runs_[near.jump.value] : Run{};
  Run run{first, second, 1};
  if (near.length && near.length == far.length &&
      std::max({depths_[second.value], depths_[near.side.value], depths_[far.side.value]}) + 1 <
          depths_[first.value]) {
    const int to_far = product(first.factor, near.jump.factor);
    run = {scaled(far.jump, to_far),
           sum(second, scaled(near.side, first.factor), scaled(far.side, to_far)),
           2 * near.length + 1};
  }
  const Term total = sum(run.side, run.jump);
  runs_[total.value] = run;
  return total;
}

void Sums::feed(int state, Term first, Term second) {
  inputs_[state].add(first);
  inputs_[state].add(second);
}

// A gate that nothing needs has no readers, and does not count as one.
std::vector<int> Sums::count_readers() const {
  const int end = inputs_.size() - 1;
  std::vector<int> readers(end + 1);
  const auto count = [&](int value) {
    for (const Term& term : inputs_[value]) ++readers[term.value];
  };
  for (int state = 0; state < states_; ++state) count(state);
  for (int value = end; value >= states_; --value) {
    if (value == end || readers[value]) count(value);
  }
  return readers;
}

// A gate goes into its readers' spare ports where that adds few edges or none. A chain keeps none.
void Sums::fold_small_gates() {
  const std::vector<int> readers = count_readers();
  const auto is_cheap = [&](int value) {
    const Inputs& inputs = inputs_[value];
    return value >= states_ && (readers[value] == 1 ||
                                (readers[value] <= 3 && inputs.count == 2 &&
                                 std::max(inputs.terms[0].value, inputs.terms[1].value) < states_));
  };
  const auto fold_into = [&](int value) {
    const Inputs given = inputs_[value];
    Inputs folded;
    int spare = kPorts - given.count;
    for (const Term& term : given) {
      const Inputs& inner = inputs_[term.value];
      if (is_cheap(term.value) && inner.count - 1 <= spare) {
        spare -= inner.count - 1;
        for (const Term& part : inner) folded.add(scaled(part, term.factor));
      } else {
        folded.add(term);
      }
    }
    inputs_[value] = folded;
  };
  const int end = inputs_.size() - 1;
  for (int value = states_; value <= end; ++value) {
    if (value == end || readers[value]) fold_into(value);
  }
  for (int state = 0; state < states_; ++state) fold_into(state);
}

// Drops unread gates, and puts a tree of copies behind each value that has over kPorts readers.
void Sums::limit_readers() {
  const std::vector<int> readers = count_readers();
  std::vector<Inputs> kept(states_);
  // By old value: the first of its new ones that readers use, and how many have so far.
  struct Tap {
    int first, used;
  };
  std::vector<Tap> taps(readers.size());
  const auto add_copies = [&](int value, int original) {
    int64_t reach = 1;
    while (reach * kPorts < readers[value]) reach *= kPorts;
    for (; reach > 1; reach /= kPorts) {
      const int above = std::exchange(original, kept.size());
      const int copies = divide_up(readers[value], reach);
      for (int copy = 0; copy < copies; ++copy) kept.emplace_back().add({above + copy / kPorts});
    }
    taps[value] = {original, 0};
  };
  const auto rewired = [&](int value) {
    Inputs inputs;
    for (const Term& term : inputs_[value])
      inputs.add({taps[term.value].first + taps[term.value].used++ / kPorts, term.factor});
    return inputs;
  };
  const int end = inputs_.size() - 1;
  for (int state = 0; state < states_; ++state) add_copies(state, state);
  for (int value = states_; value <= end; ++value) {
    if (value < end && !readers[value]) continue;
    kept.push_back(rewired(value));
    add_copies(value, kept.size() - 1);
  }
  for (int state = 0; state < states_; ++state) kept[state] = rewired(state);
  inputs_ = std::move(kept);
}

std::vector<int32_t> Sums::lay_out(int fewest_tokens) const {
  const int end = inputs_.size() - 1, first_derived = kFirstWeight + arcs_;
  CircuitHeader sizes{kCircuitVersion, fewest_tokens, arcs_, states_, 0, 0, 0, 0};
  sizes.end = round_up(end, kCircuitGrain);

  // Gates go by level, and within one as they were made, which keeps neighbours together.
  std::vector<int> levels(end), level_ends{states_};
  for (int value = states_; value < end; ++value) {
    for (const Term& term : inputs_[value])
      levels[value] = std::max(levels[value], levels[term.value] + 1);
    if (levels[value] == int(level_ends.size())) level_ends.push_back(0);
    ++level_ends[levels[value]];
  }
  std::partial_sum(level_ends.begin(), level_ends.end(), level_ends.begin());
  sizes.levels = level_ends.size() - 1;
  std::vector<int> places(end + 1, sizes.end), at_place(sizes.end + 1, kOpenPort),
      next = level_ends;
  for (int value = 0; value <= end; ++value) {
    if (value < end) places[value] = value < states_ ? value : next[levels[value] - 1]++;
    at_place[places[value]] = value;
  }
  level_ends.back() = sizes.end;

  // Only the factors that an edge depends on are kept.
  std::vector<int> numbers(first_derived + derived_.size());
  for (const Inputs& inputs : inputs_) {
    for (const Term& term : inputs) {
      numbers[term.factor] = true;
      sizes.weighted += term.factor != kOne;
    }
  }
  for (int at = derived_.size() - 1; at >= 0; --at) {
    if (numbers[first_derived + at])
      numbers[derived_[at].left] = numbers[derived_[at].right] = true;
  }
  std::iota(numbers.begin(), numbers.begin() + first_derived, 0);
  for (size_t factor = first_derived; factor < numbers.size(); ++factor) {
    if (numbers[factor]) numbers[factor] = first_derived + sizes.derived++;
  }

  std::vector<int32_t> words(Circuit::kHeaderWords);
  words.reserve(Circuit::words_for(sizes));
  memcpy(words.data(), &sizes, sizeof sizes);
  const int64_t edges = kPorts * (sizes.end + 1);
  words.resize(words.size() + 2 * edges, kOpenPort);
  words.insert(words.end(), level_ends.begin() + 1, level_ends.end());
  for (size_t at = 0; at < derived_.size(); ++at) {
    const Derived& factor = derived_[at];
    if (numbers[first_derived + at])
      words.insert(words.end(), {numbers[factor.left], numbers[factor.right], factor.is_sum});
  }
  for (int place = 0; place <= sizes.end; ++place) {
    if (at_place[place] == kOpenPort) continue;
    int edge = kPorts * place;
    for (const Term& term : inputs_[at_place[place]]) {
      int32_t* inputs = words.data() + Circuit::kHeaderWords;
      inputs[edge] = places[term.value];
      int32_t* outputs = inputs + edges + kPorts * places[term.value];
      *std::find(outputs, outputs + kPorts, kOpenPort) = edge;
      if (term.factor != kOne) words.insert(words.end(), {edge, numbers[term.factor]});
      ++edge;
    }
  }
  return words;
}

std::vector<int32_t> Sums::finish(Term end, int fewest_tokens) {
  inputs_.emplace_back().add(end);
  fold_small_gates();
  limit_readers();
  if (inputs_.size() + kCircuitGrain > kMostValues)
    throw std::invalid_argument("TargetGraph: the graph is too large");
  return lay_out(fewest_tokens);
}

}  // namespace coco::graph

// Checks a graph, and compiles it into the circuit of circuit.h.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace coco::graph {

constexpr int64_t kEmptyLabel = -1;

struct Arc {
  int64_t source, destination, label;
};

// Without `finals`, the highest node is final. Throws std::invalid_argument.
std::vector<int32_t> compile(const std::vector<Arc>& arcs,
                             const std::optional<std::vector<int64_t>>& finals,
                             void (*check_signals)());

}  // namespace coco::graph

// Reads and checks one sequence's lengths and labels, on the host or on a device.
#pragma once

#include "core/fault.h"
#include "vocab/params.h"

namespace coco::COCO_TARGET {

class Target {
 public:
  template <class Team>
  COCO_INLINE Target(Team& team, const Labels& labels, int64_t b)
      : labels_(labels), b_(b), start_(labels.starts ? labels.starts[b] : 0) {
    positions_ = tokens =
        read_length(labels.target_lengths, "target_lengths", b, labels.width, team.leads());
    if (labels.negatives != Negatives::padding) return;
    for (int position = team.rank(); position < tokens; position += team.size()) {
      if (is_selected(position) && label(position) < 0) tokens = position;
    }
    tokens = -team.max(-tokens);
  }

  COCO_INLINE bool is_selected(int position) const {
    return !labels_.mask.data || load_integer(labels_.mask, b_, start_ + position);
  }

  COCO_INLINE int64_t label(int position) const {
    return load_integer(labels_.targets, b_, start_ + position);
  }

  // Reports the first bad label.
  template <class Team>
  COCO_INLINE void check(Team& team, int64_t classes) const {
    int first_bad = positions_;
    for (int position = team.rank(); position < first_bad; position += team.size()) {
      if (!is_selected(position)) continue;
      const int64_t given = label(position);
      if (given < 0 ? labels_.negatives == Negatives::refused
                    : position > tokens || (given >= classes && given != labels_.wildcard) ||
                          given == labels_.blank)
        first_bad = position;
    }
    first_bad = -team.max(-first_bad);
    if (first_bad == positions_ || !team.leads()) return;
    const char* name = labels_.negatives == Negatives::skipped ? "classes" : "targets";
    const int64_t bad = label(first_bad);
    if (first_bad > tokens) {
      fault("%s: sequence %lld has label %lld at position %lld, after negative padding", name, b_,
            bad, first_bad);
    } else if (bad < 0 || bad >= classes) {
      fault("%s: sequence %lld has label %lld, outside [0, %lld)", name, b_, bad, classes);
    } else {
      fault(
          "%s: sequence %lld has the blank, %lld, at position %lld. If that is padding, pass "
          "target_lengths or pad with -100",
          name, b_, bad, first_bad);
    }
  }

  int tokens;

 private:
  const Labels& labels_;
  const int64_t b_, start_;
  int positions_;  // the tokens, and any negative padding after them
};

}  // namespace coco::COCO_TARGET

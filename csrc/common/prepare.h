// Checks a sequence's lengths and labels, and gives each distinct class of its target a slot.
// Later stages work on slots, so a repeated token is read, matched and written once.
#pragma once

#include "common/fault.h"
#include "common/sequence.h"

namespace coco::COCO_TARGET {

struct Lengths {
  int frames, positions;
};

COCO_INLINE Lengths read_lengths(const Job& job, const Labels& labels, int64_t b) {
  return {read_length(labels.input_lengths, "input_lengths", b, job.frames),
          read_length(labels.target_lengths, "target_lengths", b, job.tokens)};
}

COCO_INLINE bool is_selected(const Labels& labels, int64_t b, int position) {
  return !labels.mask.data || load_integer(labels.mask, b, position);
}

// Checks a target's labels in order.
class LabelReader {
 public:
  COCO_INLINE LabelReader(const Job& job, const Labels& labels, int64_t b)
      : classes_(job.classes),
        blank_(job.options.blank),
        b_(b),
        padded_(!labels.target_lengths.data) {}

  // False for the negative padding that ends a target whose length was not given.
  COCO_INLINE bool accepts(int position, int64_t label) {
    if (padded_ && label < 0) {
      end_ = smaller(end_, position);
      return false;
    }
    if (position > end_) {
      fault("%s: sequence %lld has label %lld at position %lld, after negative padding", "targets",
            b_, label, position);
    } else if (label < 0 || label >= classes_) {
      fault("%s: sequence %lld has label %lld, outside [0, %lld)", "targets", b_, label, classes_);
    } else if (label == blank_) {
      fault("%s: sequence %lld has the blank, %lld, at position %lld", "targets", b_, label,
            position);
    }
    return true;
  }

 private:
  int64_t classes_, blank_, b_;
  bool padded_;
  int end_ = INT32_MAX;
};

struct PrepareSpace {
  COCO_INLINE PrepareSpace(Arena& arena, const Job& job) {
    while ((int64_t{1} << hash_bits) < 2 * job.slots) ++hash_bits;
    label = arena.take<int64_t>(job.tokens);
    selected = arena.take<bool>(job.tokens);
    slot_of_hash = arena.take<int32_t>(int64_t{1} << hash_bits);
    class_of_slot = arena.take<int32_t>(job.slots);
    next_seat = arena.take<int32_t>(job.slots);
    slot_of_token = arena.take<int32_t>(job.tokens);
  }

  // The slot of `label`, which is `slots` if the label is new.
  COCO_INLINE int find(int32_t label, int slots) const {
    const uint32_t last = (uint32_t{1} << hash_bits) - 1;
    uint32_t at = static_cast<uint32_t>(label) * 2654435769u >> (32 - hash_bits);
    while (slot_of_hash[at] >= 0 && class_of_slot[slot_of_hash[at]] != label) at = (at + 1) & last;
    if (slot_of_hash[at] < 0) slot_of_hash[at] = slots;
    return slot_of_hash[at];
  }

  int hash_bits = 1;
  int64_t* label;
  bool* selected;
  int32_t *slot_of_hash, *class_of_slot, *next_seat, *slot_of_token;
};

// Slots are numbered in order of first appearance, which is inherently serial.
template <class Real>
COCO_INLINE void number_slots(const Job& job, const Labels& labels, int64_t b, int positions,
                              const PrepareSpace& space, const Sequence<Real>& sequence) {
  int slots = 0, tokens = 0;
  if (job.options.lattice != Lattice::none) {
    space.class_of_slot[slots] = job.options.blank;
    space.next_seat[slots++] = 0;
  }
  LabelReader reader(job, labels, b);
  for (int position = 0; position < positions; ++position) {
    space.selected[position] =
        space.selected[position] && reader.accepts(position, space.label[position]);
    if (!space.selected[position]) continue;
    const int slot = space.find(space.label[position], slots);
    if (slot == slots) {
      space.class_of_slot[slots] = space.label[position];
      space.next_seat[slots++] = 0;
    }
    ++space.next_seat[slot];
    space.slot_of_token[tokens++] = slot;
  }
  for (int slot = 0, seats = 0; slot < slots; ++slot) {
    const int count = space.next_seat[slot];
    space.next_seat[slot] = seats;
    seats += count;
    sequence.row(kSeatRow)[slot + 1] = seats;
    sequence.row(kClassRow)[slot] = space.class_of_slot[slot];
  }
  for (int token = 0; token < tokens; ++token) {
    const int slot = space.slot_of_token[token];
    sequence.row(kSlotRow)[token] = slot;
    sequence.row(kGroupedRow)[space.next_seat[slot]++] = token;
  }
  sequence.header(kTokenCount) = tokens;
  sequence.header(kSlotCount) = slots;
  const bool mean = job.options.reduction == Reduction::mean;
  sequence.total(kReductionScale) =
      mean ? 1.0 / (larger(tokens, 1) * static_cast<double>(job.batch)) : 1.0;
}

// The index and the table start out zeroed.
template <class Real, class Team>
COCO_INLINE void prepare_sequence(Team& team, const Job& job, const Labels& labels, int64_t b,
                                  const PrepareSpace& space) {
  const Sequence<Real> sequence(job, b);
  Lengths lengths{};
  if (team.leads()) lengths = read_lengths(job, labels, b);  // so that a fault is printed once
  const int frames = team.sum(lengths.frames), positions = team.sum(lengths.positions);
  for (int64_t at = team.rank(); at < int64_t{1} << space.hash_bits; at += team.size())
    space.slot_of_hash[at] = -1;
  for (int position = team.rank(); position < positions; position += team.size()) {
    space.selected[position] = is_selected(labels, b, position);
    if (space.selected[position]) space.label[position] = load_integer(labels.targets, b, position);
  }
  team.sync();
  if (team.leads()) {
    sequence.header(kFrameCount) = frames;
    number_slots(job, labels, b, positions, space, sequence);
  }
  team.sync();
  int32_t* path = sequence.row(kPathRow);
  const int live = labels.mask.data ? smaller(frames, positions) : frames;
  const int width = job.table_width;
  for (int t = team.rank(); t < width; t += team.size()) path[t] = t < live ? kUnmatched : kIgnored;
  if (labels.mask.data) {
    for (int t = team.rank(); t < live; t += team.size()) {
      if (!space.selected[t]) path[t] = kIgnored;
    }
  }
}

// The one scale that depends on other sequences.
template <class Real, class Team>
COCO_INLINE void scale_by_token_count(Team& team, const Job& job) {
  double tokens = 0;
  for (int64_t b = team.rank(); b < job.batch; b += team.size())
    tokens += Sequence<Real>(job, b).tokens;
  const Real scale = 1 / larger(team.sum(tokens), 1.0);
  for (int64_t b = team.rank(); b < job.batch; b += team.size()) {
    Sequence<Real>(job, b).total(kReductionScale) = scale;
  }
}

}  // namespace coco::COCO_TARGET

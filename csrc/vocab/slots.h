// Starts a sequence's part of the table: each distinct class of its target gets a slot, in order of
// first appearance, and then the wildcard. Later passes work on slots, so a repeated token is read
// and written once.
#pragma once

#include "vocab/table.h"
#include "vocab/target.h"

namespace coco::COCO_TARGET {

// The classes, and the wildcard if the call has one.
COCO_INLINE int64_t label_choices(const Table& table, const Labels& labels) {
  return table.classes + (labels.wildcard > 0);
}

// At most half of a hash table's cells are used.
COCO_INLINE int hash_bits(int64_t keys) {
  int bits = 1;
  while ((int64_t{1} << bits) < 2 * keys) ++bits;
  return bits;
}

// A hash table from class to slot.
class SlotNumbering {
 public:
  COCO_INLINE SlotNumbering(Arena& arena, const Table& table) {
    const int64_t cells = int64_t{1} << hash_bits(table.most_slots);
    key_ = arena.take<int32_t>(cells);
    count_ = arena.take<int32_t>(cells);
    equals_before_ = arena.take<int32_t>(table.most_tokens);
  }

  // Fills the sequence's lists, and counts its slots in its header.
  template <class Team, class Real>
  COCO_INLINE void run(Team& team, const Target& target, const Table& table, const Labels& labels,
                       const Sequence<Real>& sequence) const {
    const int64_t highest = label_choices(table, labels) - 1;
    const int blank = labels.blank;
    const int bits = hash_bits(smaller<int64_t>(sequence.tokens, table.most_slots));
    for (int64_t cell = team.rank(); cell < int64_t{1} << bits; cell += team.size()) {
      key_[cell] = kEmpty;
      count_[cell] = 0;
    }
    team.sync();
    int32_t* cell_of_token = sequence.slot_of_token();
    for_each_position(team, sequence, [&](int position, bool is_token) {
      const int64_t label = is_token && target.is_selected(position) ? target.label(position) : -1;
      const int cell = label < 0 ? kNoSlot : insert(team, smaller(label, highest), bits);
      const int equals_before = team.count_in_order(count_, cell, bits);
      if (!is_token) return;
      cell_of_token[position] = cell;
      equals_before_[position] = equals_before;
    });
    int wildcard_cell = kNoSlot;
    if (__builtin_expect(labels.wildcard > 0, false)) {
      wildcard_cell = team.max(team.leads() ? find(highest, bits) : kNoSlot);
    }

    // One sum counts the slots in its low half, and their occurrences in its high half. A cell then
    // holds its slot and first occurrence, in place of its class and count.
    uint64_t total = blank >= 0;
    const auto open_slot = [&](uint64_t before, int label) {
      sequence.class_of_slot()[uint32_t(before)] = label;
      sequence.first_occurrence()[uint32_t(before)] = before >> 32;
    };
    const auto number_cell = [&](int cell) {
      const uint64_t before =
          team.running_sum(cell == kNoSlot ? 0 : uint64_t(count_[cell]) << 32 | 1, total);
      if (cell == kNoSlot) return;
      open_slot(before, key_[cell]);
      key_[cell] = uint32_t(before);
      count_[cell] = before >> 32;
    };
    if (blank >= 0 && team.leads()) open_slot(kBlankSlot, blank);
    for_each_position(team, sequence, [&](int position, bool is_token) {
      const bool is_first = is_token && equals_before_[position] == 0;
      number_cell(is_first && cell_of_token[position] != wildcard_cell ? cell_of_token[position]
                                                                       : kNoSlot);
    });
    if (wildcard_cell != kNoSlot) number_cell(team.leads() ? wildcard_cell : kNoSlot);
    if (team.leads()) {
      sequence.first_occurrence()[uint32_t(total)] = total >> 32;
      sequence.header().slots = uint32_t(total);
      sequence.header().has_wildcard = wildcard_cell != kNoSlot;
    }
    team.sync();

    for (int position = team.rank(); position < sequence.tokens; position += team.size()) {
      const int cell = cell_of_token[position];
      if (cell == kNoSlot) continue;
      sequence.slot_of_token()[position] = key_[cell];
      sequence.occurrences()[count_[cell] + equals_before_[position]] = position;
    }
  }

 private:
  static constexpr int32_t kEmpty = -1;

  // The whole team makes every round, so that `visit` can work across it.
  template <class Team, class Real, class Visit>
  static COCO_INLINE void for_each_position(Team& team, const Sequence<Real>& sequence,
                                            Visit visit) {
    // Hot loop: numbering slots, a token on every thread.
    for (int first = 0; first < sequence.tokens; first += team.size()) {
      visit(first + team.rank(), first + team.rank() < sequence.tokens);
    }
  }

  static COCO_INLINE uint32_t first_cell(uint32_t label, int bits) {
    return label * 2654435769u >> (32 - bits);
  }

  COCO_INLINE int find(int32_t label, int bits) const {
    uint32_t cell = first_cell(label, bits);
    while (key_[cell] != label && key_[cell] != kEmpty) cell = (cell + 1) & ((1u << bits) - 1);
    return key_[cell] == label ? int(cell) : kNoSlot;
  }

  template <class Team>
  COCO_INLINE int insert(Team& team, int32_t label, int bits) const {
    uint32_t cell = first_cell(label, bits);
    while (team.claim(key_ + cell, kEmpty, label) != label) cell = (cell + 1) & ((1u << bits) - 1);
    return cell;
  }

  int32_t *key_, *count_;
  int32_t* equals_before_;  // by position: the earlier tokens of the same class
};

// Each sequence has room for a slot a token and the blank's, or for every label if that is less in
// all.
COCO_INLINE int64_t start_of_lists(const Table& table, const Labels& labels, int64_t b,
                                   int real_bytes) {
  const auto tokens_before = [&](int64_t at) {
    return labels.starts ? labels.starts[at] : at * table.most_tokens;
  };
  const int64_t choices = label_choices(table, labels);
  const bool by_class = table.batch * choices < tokens_before(table.batch) + table.batch;
  const int64_t slots_before = by_class ? b * choices : tokens_before(b) + b;
  return bytes_before_lists(table.batch, table.frames, real_bytes) +
         bytes_of_lists(b, tokens_before(b), slots_before, table.most_frames, real_bytes);
}

// Writes all that the vocabulary passes read of a sequence, but for the shares in its header.
template <class Real, class Team>
COCO_INLINE void start_sequence(Team& team, const Table& table, const Labels& labels, int64_t b,
                                const SlotNumbering& numbering) {
  const int frames =
      read_length(labels.input_lengths, "input_lengths", b, table.frames, team.leads());
  const Target target(team, labels, b);
  if (!labels.are_checked) target.check(team, table.classes);
  Header<Real>& header = Sequence<Real>::header_of(table, b);
  if (team.leads()) {
    header = {};
    header.start = start_of_lists(table, labels, b, sizeof(Real));
    header.frames = smaller<int64_t>(frames, table.most_frames);
    header.tokens = smaller<int64_t>(target.tokens, table.most_tokens);
  }
  team.sync();
  const Sequence<Real> sequence(table, b);
  numbering.run(team, target, table, labels, sequence);
  for (int t = team.rank(); t < sequence.frames; t += team.size()) {
    const bool is_live = !labels.mask.data || (t < sequence.tokens && target.is_selected(t));
    sequence.frame(t) = {0, 0, 0, 0, 0, 0, kUnmatched, is_live};
  }
  team.sync();
}

}  // namespace coco::COCO_TARGET

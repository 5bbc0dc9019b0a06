// Counts a target's bigrams. Bigram i is its tokens i and i + 1.
#pragma once

#include "vocab/slots.h"

namespace coco::COCO_TARGET {

class Bigrams {
 public:
  COCO_INLINE Bigrams(Arena& arena, int64_t tokens)
      : holder_(arena.take<int32_t>(int64_t{1} << hash_bits(tokens))),
        count_(arena.take<int32_t>(int64_t{1} << hash_bits(tokens))),
        cell_(arena.take<int32_t>(tokens)) {}

  template <class Team, class Real>
  COCO_INLINE void count(Team& team, const Sequence<Real>& sequence) const {
    const int bits = hash_bits(sequence.tokens), bigrams = sequence.tokens - 1;
    for (int64_t cell = team.rank(); cell < int64_t{1} << bits; cell += team.size()) {
      holder_[cell] = kEmpty;
      count_[cell] = 0;
    }
    team.sync();
    for (int first = 0; first < bigrams; first += team.size()) {
      const int at = first + team.rank();
      const int cell = at < bigrams ? insert(team, sequence.slot_of_token(), at, bits) : kEmpty;
      const int equals_before = team.count_in_order(count_, cell, bits);
      if (at < bigrams) cell_[at] = equals_before == 0 ? cell : kEmpty;
    }
    team.sync();
  }

  // How often a bigram occurs, at its first occurrence, and 0 at the others.
  COCO_INLINE int operator[](int at) const { return cell_[at] == kEmpty ? 0 : count_[cell_[at]]; }

 private:
  static constexpr int32_t kEmpty = -1;

  // A cell holds any one position of its bigram.
  template <class Team>
  COCO_INLINE int insert(Team& team, const int32_t* slots, int at, int bits) const {
    const auto key = [=](int position) {
      return uint64_t(slots[position]) << 32 | slots[position + 1];
    };
    uint32_t cell = key(at) * 0x9e3779b97f4a7c15u >> (64 - bits);
    while (key(team.claim(holder_ + cell, kEmpty, at)) != key(at))
      cell = (cell + 1) & ((1u << bits) - 1);
    return cell;
  }

  int32_t *holder_, *count_;  // by cell
  int32_t* cell_;             // by position
};

}  // namespace coco::COCO_TARGET

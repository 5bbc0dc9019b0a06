// NMLA (Shao and Feng 2022): 1 minus the F1 of the target's bigrams against those that the
// collapsed output is expected to have. For frames t < T, with p = 0 outside them and ø the blank,
//
//   before_t(u) = p_{t-1}(u) + p_{t-1}(ø) before_{t-1}(u)      u is the last token before t
//   after_t(v)  = p_{t+1}(v) + p_{t+1}(ø) after_{t+1}(v)       v is the first token after t
//
//   C(u, v) = sum_t (before_t(u) - [u = v] p_{t-1}(u)) p_t(v)
//   M       = sum over the target's distinct bigrams of min(C, the bigram's count)
//   length  = sum_t sum_{v != ø} p_t(v) (1 - p_{t-1}(v))
//   D       = S - 1 + max(length - 1 + prod_t p_t(ø), 0)
//   loss    = 1 - 2 M / D
//
// The gradient of M sums over the bigrams whose C does not exceed their count:
//
//   dC / dp_t(v) += before_t(u) - [u = v] p_{t-1}(u)
//   dC / dp_t(u) += after_t(v) - [u = v] p_{t+1}(v)
//   dC / dp_t(ø)  = before_t(u) after_t(v)
//
// A confident model's loss and gradient are small differences of these, so all is in double.
//
// The tables here are (slots, T), and a `Strip` of neighbouring frames is worked on at once: a
// vector on the CPU, and a warp on CUDA. cpu.cpp says what each of its operations means.
#pragma once

#include "objective/terms.h"
#include "solvers/nmla/bigrams.h"
#include "solvers/nmla/params.h"
#include "vocab/overlap/gather.h"
#include "vocab/overlap/scatter.h"

// A square has to stay in registers, and each compiler has its own word for that.
#define COCO_PRAGMA(text) _Pragma(#text)
#ifdef __CUDACC__
#define COCO_UNROLL(times) COCO_PRAGMA(unroll times)
#else
#define COCO_UNROLL(times) COCO_PRAGMA(GCC unroll times)
#endif

namespace coco::COCO_TARGET {

// A token of the target, and its neighbours in the bigrams that have a gradient. The blank's rows
// of `before` and `after` are 0, so it stands for "none".
struct alignas(16) Link {
  int32_t slot, left, right;
};

template <class Strip>
struct NmlaSpace {
  static constexpr int kMargin = 8;  // frames, so that a strip can be read one frame off

  COCO_INLINE NmlaSpace(Arena& arena, int64_t frames, int64_t tokens, int64_t slots,
                        bool needs_weights)
      // An odd number of cache lines, so that a column spreads over the cache.
      : pitch(((divide_up(round_up(frames, Strip::kFrames), kMargin) + 1) | 1) * kMargin),
        bigrams(arena, tokens),
        rises(arena.take<bool>(tokens)),
        links(arena.take<Link>(tokens)),
        top(arena.take<double>(pitch)),
        scale(arena.take<double>(pitch)),
        mass(arena.take<double>(pitch)),
        overlap(arena.take<double>(pitch)),
        pull(arena.take<double>(pitch)),
        of_blank(arena.take<double>(pitch)) {
    const int64_t cells = round_up(slots, Strip::kSlots) * pitch;
    with_margin = arena.take<double>(cells + kMargin);
    before = arena.take<double>(cells);
    after = arena.take<double>(needs_weights ? cells : 0);
  }

  COCO_INLINE double* p(int slot) const { return with_margin + kMargin + slot * pitch; }

  int64_t pitch;
  Bigrams bigrams;
  bool* rises;  // by bigram: M grows with its C
  Link* links;  // in the order of the table's occurrences
  // By frame. `mass` and `overlap` leave the blank out. `pull` is what the softmax adds to the
  // derivative by each p, and `of_blank` is that derivative for the blank, times its p.
  double *top, *scale, *mass, *overlap, *pull, *of_blank;
  double *with_margin, *before, *after;
};

template <class Strip, class Team, class Real>
class NmlaSolver {
  using V = typename Strip::V;
  using Square = V[Strip::kSlots];
  static constexpr int kFrames = Strip::kFrames, kSlots = Strip::kSlots;

 public:
  COCO_INLINE NmlaSolver(Team& team, const Nmla& job, const Sequence<Real>& sequence,
                         const NmlaSpace<Strip>& space)
      : team_(team),
        job_(job),
        sequence_(sequence),
        space_(space),
        b_(index_of(job.task.table, sequence)),
        strips_(divide_up(sequence.frames, kFrames)),
        groups_(divide_up(sequence.slots, kSlots)) {}

  COCO_INLINE void solve() {
    Header<Real>& header = sequence_.header();
    if (header.loss[kDense] == Real(kInfinity)) return;
    const double path_share = job_.pooled_f1 ? header.share[kPath] : Real(job_.share);
    read_probabilities();
    scan_frames();
    const double length = sum_lengths();
    all_blank_ = ::exp(sum_over_frames(
        team_, sequence_, [&](int t) { return sequence_.log_prob(t, scores(t)[kBlankSlot]); }));
    const double bigrams = length - 1 + all_blank_, matched = match_bigrams();
    const bool counts = sequence_.tokens > 1;
    const double total = counts ? sequence_.tokens - 1 + (bigrams < 0 ? 0 : bigrams) : 0;
    const double f1 = counts ? 2 * matched / total : 1;
    if (!job_.pooled_f1) {
      store_term(team_, job_.task.table, sequence_, kPath, job_.weight * (1 - f1));
      if (team_.leads()) header.share[kPath] = path_share, job_.counts[b_] = {matched, total};
    }
    if (!job_.task.needs_weights) return;
    const double unit = counts ? job_.weight / total : 0;
    per_match_ = 2 * unit;
    per_bigram_ = bigrams < 0 ? 0 : (job_.pooled_f1 ? *job_.pooled_f1 : f1) * unit;
    per_occupancy_ = header.share[kDense] / path_share;
    link_tokens();
    weigh_frames();
    write_gradient();
  }

 private:
  COCO_INLINE const Real* scores(int t) const {
    return row_in(job_.scores, job_.task.table, sequence_, t);
  }
  COCO_INLINE const FrameOverlap& sums(int t) const {
    return job_.overlaps[b_ * job_.task.table.frames + t];
  }
  COCO_INLINE V p(int slot, int t) const { return Strip::load(space_.p(slot) + t); }
  COCO_INLINE V before(int slot, int t) const {
    return Strip::load(space_.before + slot * space_.pitch + t);
  }
  COCO_INLINE V after(int slot, int t) const {
    return Strip::load(space_.after + slot * space_.pitch + t);
  }

  // Calls visit(first frame, frames, first slot, slots) for each square of the table.
  template <class Visit>
  COCO_INLINE void for_each_square(Visit visit) const {
    int strip = 0, group = team_.warp();
    for (;; group += team_.warps()) {
      for (; group >= groups_; group -= groups_) ++strip;
      if (strip >= strips_) break;
      const int t = strip * kFrames, slot = group * kSlots;
      visit(t, smaller(sequence_.frames - t, kFrames), slot,
            smaller(sequence_.slots - slot, kSlots));
      team_.progress(kFrames * kSlots);
    }
    team_.sync();
  }

  COCO_INLINE void read_probabilities() const {
    const int padded = strips_ * kFrames;
    for (int t = team_.rank(); t < padded; t += team_.size()) {
      space_.top[t] = t < sequence_.frames ? sequence_.frame(t).top : 0;
      space_.scale[t] = t < sequence_.frames ? sums(t).scale : 0;
    }
    for (int slot = team_.rank(); slot < groups_ * kSlots; slot += team_.size())
      space_.p(slot)[-1] = space_.p(slot)[padded] = 0;
    team_.sync();
    for_each_square([&](int t, int frames, int first, int slots) {
      Square square;
      Strip::read(scores(t) + first, sequence_.slots, frames, slots, -kInfinity, square);
      const V top = Strip::load(space_.top + t), scale = Strip::load(space_.scale + t);
      COCO_UNROLL(8)
      for (int at = 0; at < kSlots; ++at)
        Strip::store(space_.p(first + at) + t, exp_nonpositive(square[at] - top) * scale);
    });
  }

  // Solves x_t = value_t + factor_t x_{t - kWay} within a strip. `factor` becomes that on the x
  // which precedes the strip.
  template <int kWay, int kDistance = 1>
  static COCO_INLINE void scan_strip(Square& values, V& factor) {
    if constexpr (kDistance < kFrames) {
      COCO_UNROLL(8)
      for (V& value : values) value += factor * Strip::template delayed<kWay * kDistance>(value, 0);
      factor *= Strip::template delayed<kWay * kDistance>(factor, 1);
      scan_strip<kWay, 2 * kDistance>(values, factor);
    }
  }

  template <int kWay>
  COCO_INLINE void scan_slots(int first, double* table) const {
    Square carried = {};
    for (int step = 0; step < strips_; ++step) {
      const int t = (kWay > 0 ? step : strips_ - 1 - step) * kFrames;
      Square values;
      COCO_UNROLL(8)
      for (int at = 0; at < kSlots; ++at) values[at] = p(first + at, t - kWay);
      if (first == kBlankSlot) values[0] = V{};
      V factor = p(kBlankSlot, t - kWay);
      scan_strip<kWay>(values, factor);
      COCO_UNROLL(8)
      for (int at = 0; at < kSlots; ++at) {
        const V value = values[at] + factor * carried[at];
        Strip::store(table + (first + at) * space_.pitch + t, value);
        carried[at] = Strip::spread(value, kWay > 0 ? kFrames - 1 : 0);
      }
    }
  }

  COCO_INLINE void scan_frames() const {
    const int scans = groups_ * (job_.task.needs_weights ? 2 : 1);
    for (int scan = team_.warp(); scan < scans; scan += team_.warps()) {
      scan < groups_ ? scan_slots<1>(scan * kSlots, space_.before)
                     : scan_slots<-1>((scan - groups_) * kSlots, space_.after);
      team_.progress(int64_t{sequence_.frames} * kSlots);
    }
  }

  COCO_INLINE double sum_lengths() const {
    const double* blank = space_.p(kBlankSlot);
    double length = 0;
    for (int t = team_.rank(); t <= strips_ * kFrames; t += team_.size()) {
      const FrameOverlap frame = t < sequence_.frames ? sums(t) : FrameOverlap{};
      const double overlap = t > 0 ? frame.product * frame.scale * space_.scale[t - 1] : 0;
      space_.mass[t] = frame.sum * frame.scale - blank[t];
      space_.overlap[t] = overlap - blank[t] * blank[t - 1];
      length += space_.mass[t] - space_.overlap[t];
    }
    return team_.sum(length);
  }

  COCO_INLINE double match_bigrams() const {
    space_.bigrams.count(team_, sequence_);
    const int32_t* slots = sequence_.slot_of_token();
    double matched = 0;
    for (int at = team_.warp(); at < sequence_.tokens - 1; at += team_.warps()) {
      const int wanted = space_.bigrams[at], u = slots[at], v = slots[at + 1];
      V sum{};
      for (int t = 0; wanted > 0 && t < sequence_.frames; t += kFrames)
        sum += (u == v ? before(u, t) - p(u, t - 1) : before(u, t)) * p(v, t);
      const double expected = Strip::sum(sum);
      team_.progress(sequence_.frames);
      if (team_.lane() > 0) continue;
      space_.rises[at] = wanted > 0 && expected <= wanted;
      matched += expected > wanted ? wanted : expected;
    }
    team_.sync();
    return team_.sum(matched);
  }

  COCO_INLINE void link_tokens() const {
    const int32_t* slots = sequence_.slot_of_token();
    for (int index = team_.rank(); index < sequence_.tokens; index += team_.size()) {
      const int at = sequence_.occurrences()[index];
      const bool has_left = at > 0 && space_.rises[at - 1];
      const bool has_right = at + 1 < sequence_.tokens && space_.rises[at];
      space_.links[index] = {slots[at], has_left ? slots[at - 1] : kBlankSlot,
                             has_right ? slots[at + 1] : kBlankSlot};
    }
    team_.sync();
  }

  // What one token adds to the derivative of M by its class's p. The first token of a bigram (v, v)
  // makes the correction for both.
  COCO_INLINE V matches(Link link, int t) const {
    const int twin = link.right == link.slot;
    const V paths = before(link.left, t) + after(link.right, t);
    return twin ? paths - (p(link.slot, t - 1) + p(link.slot, t + 1)) : paths;
  }

  COCO_INLINE void weigh_frames() const {
    for (int t = team_.warp() * kFrames; t < sequence_.frames; t += team_.warps() * kFrames) {
      V by_tokens{}, by_blank{};
      COCO_UNROLL(4)
      for (int index = 0; index < sequence_.tokens; ++index) {
        const Link link = space_.links[index];
        by_tokens += p(link.slot, t) * matches(link, t);
        by_blank += before(link.slot, t) * after(link.right, t);
      }
      const V of_blank = per_bigram_ * all_blank_ - per_match_ * by_blank * p(kBlankSlot, t);
      const V fresh = Strip::load(space_.mass + t) - Strip::load(space_.overlap + t) -
                      Strip::load(space_.overlap + t + 1);
      // CTC's weights on a frame add up to 1.
      const V total = of_blank + per_bigram_ * fresh - per_match_ * by_tokens - per_occupancy_;
      Strip::store(space_.of_blank + t, of_blank);
      Strip::store(space_.pull + t, job_.task.table.from_logits ? -total : V{});
      team_.progress(int64_t{sequence_.tokens} * kFrames);
    }
    team_.sync();
    for (int t = team_.rank(); t < sequence_.frames; t += team_.size()) {
      sequence_.frame(t).total_weight = per_bigram_ + space_.pull[t];
      overlap_weight(sequence_.frame(t)) = per_bigram_;
    }
  }

  COCO_INLINE V gradient_of(int slot, int t) const {
    const V pull = Strip::load(space_.pull + t);
    if (slot == kBlankSlot) return Strip::load(space_.of_blank + t) + pull * p(slot, t);
    const int32_t* starts = sequence_.first_occurrence();
    V paths = matches(space_.links[starts[slot]], t);
    for (int index = starts[slot] + 1; index < starts[slot + 1]; ++index)
      paths += matches(space_.links[index], t);
    const V fresh = 1 - p(slot, t - 1) - p(slot, t + 1);
    return (per_bigram_ * fresh - per_match_ * paths + pull) * p(slot, t);
  }

  COCO_INLINE void write_gradient() const {
    for_each_square([&](int t, int frames, int first, int slots) {
      Real* table = sequence_.row(t) + first;
      Square square = {};
      if (per_occupancy_ != 0) Strip::read(table, sequence_.slots, frames, slots, 0, square);
      COCO_UNROLL(8)
      for (int at = 0; at < kSlots; ++at) {
        if (at < slots) square[at] = gradient_of(first + at, t) - per_occupancy_ * square[at];
      }
      Strip::write(table, sequence_.slots, frames, slots, square);
    });
  }

  Team& team_;
  const Nmla& job_;
  const Sequence<Real>& sequence_;
  const NmlaSpace<Strip>& space_;
  const int64_t b_;
  const int strips_, groups_;
  double all_blank_ = 0;
  // The derivatives of the result by -M, by the output's bigrams and by CTC's loss, each per unit
  // of this term's share.
  double per_match_ = 0, per_bigram_ = 0, per_occupancy_ = 0;
};

template <class Strip, class Team, class Real>
COCO_INLINE void solve_nmla(Team& team, const Nmla& job, const Sequence<Real>& sequence,
                            const NmlaSpace<Strip>& space) {
  NmlaSolver<Strip, Team, Real>(team, job, sequence, space).solve();
}

// 1 - 2 sum M / sum D is the mean of the sequences' losses, weighted by D.
template <class Real, class Team>
COCO_INLINE void pool_bigrams(Team& team, const PoolBigrams& job) {
  const auto counts_of = [&](int64_t b) {
    const Header<Real>& header = Sequence<Real>::header_of(job.table, b);
    const bool is_solved = !header.is_poisoned && header.loss[kDense] != Real(kInfinity);
    return is_solved ? job.counts[b] : BigramCounts{};
  };
  double matched = 0, total = 0;
  for (int64_t b = team.rank(); b < job.table.batch; b += team.size())
    matched += counts_of(b).matched, total += counts_of(b).total;
  if (!sum_over_batch(team, job.batch_sums, matched, total)) return;
  if (team.leads()) *job.f1 = total > 0 ? 2 * matched / total : 1;
  for (int64_t b = team.rank(); b < job.table.batch; b += team.size()) {
    if (const double own = counts_of(b).total; own > 0)
      Sequence<Real>::header_of(job.table, b).share[kPath] *= own / total;
  }
}

}  // namespace coco::COCO_TARGET

// The sweep that CTC and the best path share: a team per sequence and a thread per position, with
// states in registers and neighbours by shuffle. lattice.h has the recurrence.
//
// The warps form a pipeline. Frames go in chunks, and in each round a warp takes the chunk that the
// warp on its left had in the round before. So the team meets once a chunk, and inside a chunk
// nothing branches. Warp 0 has no positions: it feeds the others what is the same for all of them.
// A target too long for the team is swept in strips, each fed the last labels of the one before.
//
// Silent frames, on which only the blank is possible, fill the last chunk, and there is at least
// one. They gather all finished paths in the last blank, and leave a reversed sweep's start alone.
#pragma once

#include "core/launch.cuh"
#include "solvers/ctc/lattice.h"

namespace coco::cuda {

constexpr int kChunk = 8;
static_assert(kChunk <= kFramesPerNormalize);

COCO_INLINE int64_t with_silent_frames(int64_t frames) { return round_up(frames + 1, kChunk); }

// A sequence with more tokens than frames is never swept.
COCO_INLINE int64_t most_positions(const Table& table) {
  return smaller(table.most_tokens, table.most_frames) + 1;
}

inline int sweep_threads(const Table& table) {
  return threads_for(kWarp + most_positions(table), 1);
}

// Whole chunks of a sequence's frames, and the positions to sweep over them.
struct Course {
  COCO_DEVICE unsigned chunks() const { return unsigned(end - begin) / kChunk; }
  COCO_DEVICE int direction() const { return reversed ? -1 : 1; }
  COCO_DEVICE int frame(int step) const {
    return (reversed ? end - 1 : begin) + direction() * step;
  }

  int begin, end;
  bool reversed;
  int lowest, highest;  // nothing enters the lowest from its left
};

template <class Real, class Number>
struct SweepSpace {
  struct alignas(16) Cues {
    Real shift[kChunk];  // for the labels: infinite on a silent frame
    Number blank_emission[kChunk];
  };

  // What a warp's last position passes on at each frame of a chunk: an even chunk, and an odd one.
  using Handover = Number[2][kChunk];

  // `frames` is the length of the longest course.
  COCO_INLINE SweepSpace(Arena& hot, Arena& bulk, const Table& table, int64_t frames)
      : cues(hot.take<Cues>(kMaxWarps)),
        handovers(hot.take<Handover>(kMaxWarps)),
        edge(bulk.take<Number>(kWarp + most_positions(table) > kMaxThreads ? frames : 0)) {}

  Cues* cues;           // a ring, for the chunks that are in the pipeline
  Handover* handovers;  // by warp
  Number* edge;         // what the last warp hands over to the next strip
};

// The positions from `first` on that a team takes at once. `Paths` is as for `sweep`.
template <class Paths, class Real, class Number = typename Paths::Number>
struct Strip {
  using State = typename Paths::State;

  // The frames of a chunk that are unrolled together. Doubles would run out of registers.
  static constexpr int kGroup = sizeof(Real) == 8 || sizeof(Number) == 16 ? 2
                                : alignof(Number) == 8                    ? kChunk / 2
                                                                          : kChunk;

  COCO_DEVICE int position() const { return first + team.rank() - kWarp; }
  COCO_DEVICE bool is_last() const { return course.highest - first < team.size() - kWarp; }
  COCO_DEVICE int last_warp() const {
    return smaller((course.highest - first) / kWarp + 1, team.warps() - 1);
  }
  COCO_DEVICE int rounds() const { return course.chunks() + last_warp() + !is_last(); }

  // What warp 0 does, with a lane for each frame of a chunk.
  COCO_DEVICE void feed() const {
    const int at = team.lane();
    // Hot loop: feeding the sweep, a frame, kChunk to a trip.
#pragma unroll 1
    for (int round = 0; round < rounds(); ++round) {
      if (const unsigned chunk = round; at < kChunk && chunk < course.chunks()) {
        const int t = course.frame(chunk * kChunk + at);
        const bool is_silent = t >= sequence.frames;
        const Real blank = is_silent ? 0 : sequence.row(t)[kBlankSlot];
        const Real shift = is_silent ? 0 : sequence.shift(t);
        space.handovers[0][chunk % 2][at] =
            first > course.lowest ? space.edge[chunk * kChunk + at] : Paths::zero();
        auto& cues = space.cues[chunk % kMaxWarps];
        cues.shift[at] = is_silent ? Real(kInfinity) : shift;
        cues.blank_emission[at] = Paths::emission(blank, shift);
      }
      const unsigned done = round - 1 - last_warp();
      if (!is_last() && at < kChunk && done < course.chunks())
        space.edge[done * kChunk + at] = space.handovers[last_warp()][done % 2][at];
      team.sync_from_anywhere();
    }
  }

  // What the other warps do. Returns this thread's states at the end.
  COCO_DEVICE State advance(const Paths& paths) const {
    const int warp = team.warp(), position = this->position();
    const int token = course.reversed ? sequence.tokens - 1 - position : position;
    const bool may_skip = may_skip_blank(sequence, token + course.reversed);
    const unsigned chunks = warp <= last_warp() ? course.chunks() : 0;
    State state = paths.start(position);
    auto recorder = paths.recorder(course, position);
    LabelScores scores(sequence, course, sequence.slot_at(token));
    scores.fetch();
    // Hot loop: lattice sweep, a frame for each LDG.
    for (int round = 0, end = rounds(); round < end; ++round) {
      if (const unsigned chunk = round - warp; chunk < chunks) {
        const auto& cues = space.cues[chunk % kMaxWarps];
        const Number* incoming = space.handovers[warp - 1][chunk % 2];
        Number* outgoing = space.handovers[warp][chunk % 2];
        state = each_state([](Number number) { return Paths::normalized(number); }, state);
        recorder.open_chunk(chunk, state);
#pragma unroll 1
        for (int group = 0; group < kChunk; group += kGroup) {
          Number label_emission[kGroup];
#pragma unroll
          for (int at = 0; at < kGroup; ++at)
            label_emission[at] = Paths::emission(scores.of_frame[at], cues.shift[group + at]);
          scores.fetch();
#pragma unroll
          for (int in_group = 0, at = group; in_group < kGroup; ++in_group, ++at) {
            const auto pass_on = [&](Number passed) {
              const Number left = choose(team.lane() == 0, incoming[at], from_left(1, passed));
              if (team.lane() == kWarp - 1) outgoing[at] = passed;
              return left;
            };
            const auto step = step_forward(
                state, {cues.blank_emission[at], label_emission[in_group]}, may_skip, pass_on);
            recorder.record(at, step);
            state = step.after;
            // Keeps ptxas from reading all of a chunk's cues at once, and spilling for it.
            if (in_group == kChunk / 2 - 1) __syncwarp();
          }
        }
      }
      team.sync_from_anywhere();
    }
    return state;
  }

  // Reads a slot's scores, a group ahead of the serial chain. Silent frames repeat the last one.
  class LabelScores {
   public:
    COCO_DEVICE LabelScores(const Sequence<Real>& sequence, const Course& course, int slot)
        : column_(reinterpret_cast<const char*>(sequence.row(0) + slot)),
          row_bytes_(sequence.slots * sizeof(Real)),
          last_(larger(sequence.frames - 1, 0)),
          direction_(course.direction()),
          t_(course.frame(0)) {}

    COCO_DEVICE void fetch() {
#pragma unroll
      for (Real& score : of_frame) {
        score = *reinterpret_cast<const Real*>(column_ + uint64_t{smaller(t_, last_)} * row_bytes_);
        t_ += direction_;
      }
    }

    Real of_frame[kGroup];

   private:
    const char* const column_;
    const unsigned row_bytes_, last_, direction_;
    unsigned t_;
  };

  const Team& team;
  const Sequence<Real>& sequence;
  const Course course;
  const SweepSpace<Real, Number>& space;
  int first;
};

// Paths gives the Number type with its zero(), emission(score, shift) and normalized(number), a
// position's States as its State, and
//   start(position)             the states before the course's first frame
//   recorder(course, position)  an object that is told open_chunk(chunk, states), and then
//                               record(at, step) for each frame of that chunk
//   finish(position, states)    which is told the states after the course's last frame
// Returns the highest blank.
template <class Paths, class Real, class Number>
COCO_DEVICE Number sweep(Team& team, const Sequence<Real>& sequence, const Course& course,
                         const SweepSpace<Real, Number>& space, const Paths& paths) {
  Number blank = Paths::zero();
  for (Strip<Paths, Real> strip{team, sequence, course, space, course.lowest};;
       strip.first += team.size() - kWarp) {
    if (team.warp() == 0) {
      strip.feed();
    } else {
      const auto states = strip.advance(paths);
      paths.finish(strip.position(), states);
      blank = states.blank;
    }
    if (strip.is_last()) return team.broadcast(strip.position() == course.highest, blank);
  }
}

}  // namespace coco::cuda

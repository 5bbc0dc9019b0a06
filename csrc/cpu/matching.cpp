// The Hungarian column scan in SIMD, and the two jobs that use it: one matrix per thread.
#include "common/assignment.h"
#include "common/oaxe.h"
#include "cpu/kernels.h"

namespace coco::COCO_TARGET {
namespace {

// Columns are scanned in groups of 64. Each keeps its minimum, so finding the nearest column
// looks again only at the groups that hold it.
template <class Cost>
class VectorScanner {
  using V = Vector<double>;
  using Rows = Integers<double>;
  static constexpr int kSize = kLanes<double>;
  static constexpr int kGroup = 64 / kSize;

 public:
  struct Space : HungarianSpace<int64_t> {
    Space(Arena& arena, int64_t rows, int64_t columns)
        : HungarianSpace(arena, rows, columns),
          group_minimum(arena.take<V>(divide_up(columns, 64))) {}
    V* group_minimum;
  };

  VectorScanner(Solo&, const CostMatrix<Cost>& matrix, const Space& space)
      : matrix_(matrix), space_(space), vectors_(divide_up(matrix.columns, kSize)) {}

  template <bool kFresh>
  COCO_INLINE void scan(int row, double offset) {
    const Cost* cost = matrix_.row(row);
    const Rows this_row = Rows{} + row;
    V least = splat<V>(kInfinity);
    for (int64_t first = 0; first < vectors_; first += kGroup) {
      V group_least = splat<V>(kInfinity);
      for (int64_t at = first * kSize, end = smaller(first + kGroup, vectors_) * kSize; at < end;
           at += kSize) {
        V distance = kFresh ? splat<V>(kInfinity) : load(space_.distance + at);
        Rows parent = kFresh ? this_row : load_as<Rows>(space_.parent + at);
        relax(load_widened<double>(cost + at), load(space_.price + at), splat<V>(offset), this_row,
              load_as<Rows>(space_.row_of_column + at), distance, parent);
        store(space_.distance + at, distance);
        memcpy(space_.parent + at, &parent, sizeof parent);
        group_least = smaller(distance, group_least);
      }
      space_.group_minimum[first / kGroup] = group_least;
      least = smaller(group_least, least);
    }
    least_ = least;
  }

  COCO_INLINE Nearest nearest() const {
    const V least = lane_min(least_);
    int lowest = -1;
    for (int64_t first = 0; first < vectors_; first += kGroup) {
      if (vectors_ > kGroup && !equal_bits(space_.group_minimum[first / kGroup], least)) continue;
      uint64_t ties = 0;
      for (int64_t at = 0, end = smaller<int64_t>(kGroup, vectors_ - first) * kSize; at < end;
           at += kSize) {
        ties |= uint64_t{equal_bits(load(space_.distance + first * kSize + at), least)} << at;
      }
      for (; ties; ties &= ties - 1) {
        const int column = first * kSize + __builtin_ctzll(ties);
        if (space_.row_of_column[column] == kUnmatched) return {least[0], column};
        if (lowest < 0) lowest = column;
      }
    }
    return {least[0], lowest};
  }

 private:
  const CostMatrix<Cost> matrix_;
  const Space space_;
  const int64_t vectors_;
  V least_;
};

// WideMatrix::copy in whole vectors, along whichever axis is contiguous.
template <class Cost>
bool copy_matrix(const WideMatrix<Cost> given, Cost* cost) {
  using V = Vector<Cost>;
  constexpr int kSize = kLanes<Cost>;
  const int64_t stride = cost_stride(given.columns), padded = round_up(given.columns, kFrameTile);
  V invalid{};
  const auto put = [&](int64_t row, int64_t column, V values) {
    values *= given.sign;
    invalid = values > Cost(-kInfinity) ? invalid : splat<V>(1);
    store(cost + row * stride + column, values);
  };
  if (given.columns >= kSize && given.column_stride == 1) {
    for (int64_t row = 0; row < given.rows; ++row) {
      for (int64_t column = padded - kFrameTile; column < padded; column += kSize)
        store(cost + row * stride + column, splat<V>(kInfinity));
      for (int64_t next = 0; next < given.columns; next += kSize) {
        const int64_t column = smaller<int64_t>(next, given.columns - kSize);
        put(row, column, load(given.at(row, column)));
      }
    }
  } else if (given.rows >= kSize && given.row_stride == 1) {
    for (int64_t next_row = 0; next_row < given.rows; next_row += kSize) {
      const int64_t row = smaller<int64_t>(next_row, given.rows - kSize);
      for (int64_t column = 0; column < padded; column += kSize) {
        V tile[kSize];
#pragma GCC unroll 16
        for (int lane = 0; lane < kSize; ++lane) {
          tile[lane] = column + lane < given.columns ? load(given.at(row, column + lane))
                                                     : splat<V>(given.sign * kInfinity);
        }
        transpose(tile);
#pragma GCC unroll 16
        for (int lane = 0; lane < kSize; ++lane) put(row + lane, column, tile[lane]);
      }
    }
  } else {
    Solo team;
    return given.copy(team, cost);
  }
  return lane_sum(invalid) == 0;
}

template <class Cost>
void assign_as(const Context& context, const Assignment& job) {
  using Space = AssignmentSpace<Cost, VectorScanner<Cost>>;
  Arena measure;
  Space(measure, measure, job);
  const Work work{job.batch, 1.0 * job.batch * (job.rows + 4) * (job.columns + 4), measure.used(),
                  true};
  for_each_item(context, work, [&](int64_t b, Arena& arena) {
    const Space space(arena, arena, job);
    const WideMatrix<Cost> given(job, b, read_size(job, b));
    Solo team;
    solve_assignment(team, job, b, given, copy_matrix(given, space.cost), space);
  });
}

template <class Real>
OaxeSpace<Real, VectorScanner<Real>> carve_oaxe(Arena& arena, const Sequence<Real>& sequence) {
  return {arena, arena, sequence.frames, sequence.slots};
}

}  // namespace

void assign(const Context& context, const Assignment& job) {
  with_real(job.cost.dtype == Dtype::f64,
            [&](auto cost) { assign_as<decltype(cost)>(context, job); });
}

void solve_matching(const Context& context, const Job& job, Range sequences) {
  solve_each(
      context, job, sequences, 1.0,
      [](Arena& arena, const auto& sequence) { return carve_oaxe(arena, sequence); },
      [&](const auto& sequence, const auto& space) {
        Solo team;
        solve_oaxe(team, job, sequence, space);
      });
}

}  // namespace coco::COCO_TARGET

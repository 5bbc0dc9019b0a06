// linear_assignment for one matrix of a batch.
#pragma once

#include "common/equal_rows.h"
#include "common/fault.h"
#include "common/hungarian.h"

namespace coco::COCO_TARGET {

struct MatrixSize {
  int rows, columns;
};

COCO_INLINE MatrixSize read_size(const Assignment& job, int64_t b) {
  return {read_length(job.row_lengths, "row_lengths", b, job.rows),
          read_length(job.column_lengths, "col_lengths", b, job.columns)};
}

// The caller's matrix seen as the solver wants it: minimised, and no taller than it is wide.
template <class Cost>
struct WideMatrix {
  COCO_INLINE WideMatrix(const Assignment& job, int64_t b, MatrixSize size)
      : transposed(size.rows > size.columns),
        rows(smaller(size.rows, size.columns)),
        columns(larger(size.rows, size.columns)),
        row_stride(transposed ? job.cost.stride[2] : job.cost.stride[1]),
        column_stride(transposed ? job.cost.stride[1] : job.cost.stride[2]),
        sign(job.maximize ? -1 : 1),
        first(static_cast<const Cost*>(job.cost.data) + b * job.cost.stride[0]) {}

  COCO_INLINE const Cost* at(int64_t row, int64_t column) const {
    return first + row * row_stride + column * column_stride;
  }

  // Copies it, with padding, into `cost`. False if it holds NaN or -inf.
  template <class Team>
  COCO_INLINE bool copy(Team& team, Cost* cost) const {
    bool valid = true;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = team.rank(); column < round_up(columns, kFrameTile);
           column += team.size()) {
        const Cost value = column < columns ? sign * *at(row, column) : Cost(kInfinity);
        cost[row * cost_stride(columns) + column] = value;
        valid &= value > Cost(-kInfinity);
      }
    }
    return valid;
  }

  bool transposed;
  int rows, columns;
  int64_t row_stride, column_stride;
  Cost sign;
  const Cost* first;
};

template <class Cost, class Scanner>
struct AssignmentSpace {
  COCO_INLINE AssignmentSpace(Arena& hot, Arena& bulk, const Assignment& job)
      : scan(hot, smaller(job.rows, job.columns), larger(job.rows, job.columns)),
        equal_rows(hot, smaller(job.rows, job.columns)),
        cost(bulk.take<Cost>(smaller(job.rows, job.columns) *
                             cost_stride(larger(job.rows, job.columns)))) {}

  typename Scanner::Space scan;
  EqualRows equal_rows;
  Cost* cost;
};

// `space.cost` holds the copy of `given`.
template <class Scanner, class Team, class Cost>
COCO_INLINE void solve_assignment(Team& team, const Assignment& job, int64_t b,
                                  const WideMatrix<Cost>& given, bool valid,
                                  const AssignmentSpace<Cost, Scanner>& space) {
  CostMatrix<Cost> matrix{space.cost, given.rows, given.columns, nullptr};
  if (valid && given.rows >= EqualRows::kFewestRows && space.equal_rows.find(team, matrix)) {
    matrix.seat_starts = space.equal_rows.seat_starts;
  }
  Scanner scanner(team, matrix, space.scan);
  const bool solved = valid && Hungarian(team, scanner, matrix, space.scan).solve();
  int64_t* column_of_row = job.column_of_row + b * job.rows;
  for (int64_t row = team.rank(); row < job.rows; row += team.size())
    column_of_row[row] = kUnmatched;
  team.sync();
  for (int seat = team.rank(); solved && seat < given.rows; seat += team.size()) {
    const int row = matrix.seat_starts
                        ? space.equal_rows.grouped[space.scan.place_of(seat, matrix.seat_starts)]
                        : seat;
    const int column = space.scan.column_of_seat[seat];
    column_of_row[given.transposed ? column : row] = given.transposed ? row : column;
  }
  if (team.leads()) job.verdict[b] = solved ? kSolved : valid ? kInfeasible : kInvalidCost;
}

}  // namespace coco::COCO_TARGET

"""Batched linear assignment."""

from typing import Any

import torch
from torch import Tensor

from ._core.arguments import Lengths
from ._core.dispatch import Operation


def _empty_columns(cost: Tensor, *_: Any) -> Tensor:
    return cost.new_empty(cost.shape[:-1], dtype=torch.int64)


_linear_assignment = Operation(
    "linear_assignment",
    "Tensor cost, Tensor? row_lengths, Tensor? col_lengths, bool maximize, bool check, "
    "float? cost_limit",
    1,
    _empty_columns,
    waits=lambda arguments: arguments["check"],
)


def linear_assignment(
    cost: Tensor,
    row_lengths: Lengths = None,
    col_lengths: Lengths = None,
    *,
    maximize: bool = False,
    check: bool = True,
    cost_limit: float | None = None,
) -> Tensor:
    """The assignment of least total cost, for a batch of matrices.

    Args:
        cost: (B, N, M) or (N, M), of floats or integers. `inf` forbids a pair.
        row_lengths: (B,), each matrix's real rows. `None` means all N.
        col_lengths: (B,), its real columns. `None` means all M.
        maximize: Finds the greatest total instead. `-inf` then forbids a pair.
        check: With `False`, a matrix that would raise an error gets all -1, and nothing waits for
            the GPU.
        cost_limit: What it costs to leave a row and a column both unmatched. So no dearer pair is
            used, and no matrix is infeasible. With `maximize` it is the least gain of a pair.

    Returns:
        Each row's column, or -1: int64, (B, N) or (N,). This is not scipy's pair of arrays.

    Raises:
        ValueError: If a matrix is infeasible, or holds NaN or the other infinity.

    Example:
        >>> linear_assignment(torch.tensor([[4, 1], [9, 9], [2, 3]]))
        tensor([ 1, -1,  0])
    """
    return _linear_assignment(cost, row_lengths, col_lengths, maximize, check, cost_limit)

"""The Hungarian method: add one row at a time along a shortest augmenting path."""

import numpy as np
import torch
from torch import Tensor

from .batch import Lengths, as_list


def match_rows(cost: np.ndarray) -> np.ndarray | None:
    """Each row's column in a cheapest matching of all rows, or None if there is no finite one."""
    rows, columns = cost.shape
    row_price, column_price = np.zeros(rows), np.zeros(columns)
    column_of, row_of = np.full(rows, -1), np.full(columns, -1)
    for new_row in range(rows):
        # Dijkstra's search over reduced costs, from the new row to the nearest free column.
        distance, reached_from = np.full(columns, np.inf), np.full(columns, -1)
        settled = np.zeros(columns, bool)
        row, radius = new_row, 0.0
        while row >= 0:
            through_row = radius + cost[row] - row_price[row] - column_price
            closer = ~settled & (through_row < distance)
            distance[closer], reached_from[closer] = through_row[closer], row
            frontier = np.where(settled, np.inf, distance)
            radius = frontier.min(initial=np.inf)
            if radius == np.inf:
                return None
            column = np.argmax((frontier == radius) * (1 + (row_of < 0)))  # a free one first
            settled[column], row = True, row_of[column]

        crossed = settled & (row_of >= 0)
        row_price[new_row] += radius
        row_price[row_of[crossed]] += radius - distance[crossed]
        column_price[crossed] -= radius - distance[crossed]
        while column >= 0:
            row = row_of[column] = reached_from[column]
            column_of[row], column = column, column_of[row]
    return column_of


def assign(cost: np.ndarray) -> np.ndarray | None:
    """Each row's column or -1, for a matrix of any shape. None if it is invalid or infeasible."""
    if not (cost > -np.inf).all():
        return None
    rows, columns = cost.shape
    if rows <= columns:
        return match_rows(cost)
    row_of = match_rows(cost.T)
    if row_of is None:
        return None
    column_of = np.full(rows, -1)
    column_of[row_of] = np.arange(columns)
    return column_of


def linear_assignment(
    cost: Tensor,
    row_lengths: Lengths = None,
    col_lengths: Lengths = None,
    *,
    maximize: bool = False,
    check: bool = True,
) -> Tensor:
    matrices = (cost if cost.dim() == 3 else cost[None]).detach().double().cpu().numpy()
    count, rows, columns = matrices.shape
    heights, widths = as_list(row_lengths, [rows] * count), as_list(col_lengths, [columns] * count)
    result = np.full((count, rows), -1)
    for index, (matrix, height, width) in enumerate(zip(matrices, heights, widths, strict=True)):
        live = matrix[:height, :width]
        column_of = assign(-live if maximize else live)
        if column_of is not None:
            result[index, :height] = column_of
        elif check:
            raise ValueError(f"cost matrix {index} is infeasible or holds an invalid entry")
    return torch.from_numpy(result).reshape(cost.shape[:-1]).to(cost.device)

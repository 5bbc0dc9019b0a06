"""AXE (Ghazvininejad et al. 2020): cross entropy under the best monotonic alignment.

With A[0, 0] = 0, and target index i and frame j counted from 1:

    A[i, j] = min(A[i-1, j-1] - log p_j(y_i),           align
                  A[i, j-1]   - log p_j(blank),         skip the frame
                  A[i-1, j]   - delta * log p_j(y_i))   skip the token

The column j = 0 skips tokens at frame 1's scores.
"""

from functools import partial
from itertools import product
from math import inf

import torch
from torch import Tensor

from .batch import Batch, Example, Lengths, Scores
from .objective import batch_loss


def sequence_axe(example: Example, blank: int, delta: float) -> Tensor | None:
    emissions = example.emissions([blank, *example.target])
    log_probs, frames, tokens = emissions.tolist(), len(emissions), len(example.target)

    # Each cell keeps its cost, the cell before it and the weighted emission between the two.
    cost, came_from = {(0, 0): 0.0}, {}
    for i, j in product(range(tokens + 1), range(frames + 1)):
        frame = max(j - 1, 0)
        for before, column, weight in (
            ((i - 1, j - 1), i, 1.0),
            ((i, j - 1), 0, 1.0),
            ((i - 1, j), i, delta),
        ):
            if frames and before in cost:
                total = cost[before] - weight * log_probs[frame][column]
                if total < cost.get((i, j), inf):
                    cost[i, j], came_from[i, j] = total, (before, frame, column, weight)

    cell = (tokens, frames)
    if cell not in cost:
        return None
    weights = torch.zeros_like(emissions)
    while cell != (0, 0):
        cell, frame, column, weight = came_from[cell]
        weights[frame, column] += weight
    return -(weights * emissions.masked_fill(weights == 0, 0)).sum()


def axe_loss(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    delta: float = 1.0,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    loss = partial(sequence_axe, blank=blank, delta=delta)
    return batch_loss(batch, loss, blank, reduction, zero_infinity, label_smoothing)

"""What all losses share: hard input, label smoothing and the reduction."""

from collections.abc import Callable
from math import inf, nan

import torch
from torch import Tensor

from .batch import IMPOSSIBLE_BELOW, Batch, Example

# Label smoothing leaves out the classes that lie more than this below their frame's best.
MASK_GAP = 5e3

# None stands for "no feasible alignment".
SequenceLoss = Callable[[Example], Tensor | None]


def uniform_cross_entropy(example: Example) -> Tensor:
    """The sum over frames of the mean of -log p over the classes that are not masked."""
    log_probs = example.log_probs()
    kept = log_probs >= (log_probs.amax(-1, keepdim=True) - MASK_GAP).clamp(min=IMPOSSIBLE_BELOW)
    totals = log_probs.masked_fill(~kept, 0).sum(-1)
    return -(totals / kept.sum(-1).clamp(min=1)).sum()


def batch_loss(
    batch: Batch,
    sequence_loss: SequenceLoss,
    blank: int | None,
    reduction: str,
    zero_infinity: bool,
    label_smoothing: float,
    token_counts: list[int] | None = None,
) -> Tensor:
    """Applies `sequence_loss` to each example. `blank` is None for a loss that never reads it."""

    def loss_of(example: Example) -> Tensor:
        classes = example.target if blank is None else [blank, *example.target]
        if example.is_poisoned(classes, whole_frames=label_smoothing > 0):
            return (example.inputs() * nan).sum()
        loss = sequence_loss(example)
        if loss is None:
            # The empty sum keeps the constant in the graph, with a gradient of zero.
            return example.scores[:0].sum() + (0 if zero_infinity else inf)
        if label_smoothing == 0:
            return loss
        return (1 - label_smoothing) * loss + label_smoothing * uniform_cross_entropy(example)

    losses = torch.cat([batch.nothing, *(loss_of(example)[None] for example in batch.examples)])
    lengths = [len(example.target) for example in batch.examples]
    tokens = torch.tensor(token_counts or lengths, dtype=torch.int64)
    reduced = {
        "none": losses,
        "sum": losses.sum(),
        "mean": (losses / tokens.clamp(min=1)).sum() / max(len(losses), 1),
        "token_mean": losses.sum() / tokens.sum().clamp(min=1),
    }
    return batch.result(reduced[reduction])

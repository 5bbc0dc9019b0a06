"""Greedy CTC decoding and the glancing mask, with no loop over sequences."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.peers.common import within


def collapse(best: Tensor, input_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Drops repeats and blanks from (B, T) classes. Gives tokens padded with -1, and lengths."""
    batch, frames = best.shape
    keep = (best != 0) & (best != F.pad(best[:, :-1], (1, 0)))
    keep &= within(input_lengths, frames, best.device)
    counts = keep.cumsum(1)
    # Column 0 receives all that is dropped.
    tokens = best.new_full((batch, frames + 1), -1).scatter_(1, counts * keep, best)
    return tokens[:, 1:], counts[:, -1]


def glance_mask(predictions: Tensor, labels: Tensor, ratio: float) -> Tensor:
    labelled = labels >= 0
    counts = (ratio * (labelled & (predictions != labels)).sum(1, keepdim=True)).round()
    order = torch.rand(labels.shape, device=labels.device).where(labelled, 2).argsort(1)
    chosen = torch.arange(labels.shape[1], device=labels.device) < counts
    return torch.empty_like(chosen).scatter_(1, order, chosen)

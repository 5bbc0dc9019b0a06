"""NMLA in batched torch, from (T, B, V) scores, as the mean over the batch."""

import math
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.peers.common import gather_classes, within

_CACHE_BYTES = 2 << 20


def _from_table(
    table: Tensor, overlaps: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """`table` is (B, T, 1 + S), the probabilities of the blank and the target's tokens, and
    `overlaps` is (B, T - 1), the dot products of neighbouring frames."""
    frames, device = table.shape[1], table.device
    is_live = within(input_lengths, frames, device)
    blank, tokens = table[..., 0].where(is_live, 1), table[..., 1:] * is_live[..., None]
    repeated = ((overlaps - blank[:, 1:] * blank[:, :-1]) * is_live[:, 1:]).sum(1)
    limits = torch.finfo(table.dtype)
    blanks_so_far = blank.clamp_min(limits.tiny).log().cumsum(1)
    bigrams = (1 - blank).sum(1) - repeated - 1 + blanks_so_far[:, -1].exp()

    # One product with the chance of only blanks between two frames is faster than a loop over T.
    # Chances too small to count are dropped, since denormals would slow it.
    between = blanks_so_far[:, :-1, None] - blanks_so_far[:, None]
    is_earlier = torch.ones(frames - 1, frames, dtype=torch.bool, device=device).tril_()
    gaps = between.where(is_earlier & (between > 2 * math.log(limits.eps)), -math.inf).exp()
    first, second = targets[:, :-1], targets[:, 1:]
    before = gaps @ tokens[..., :-1] - (first == second)[:, None] * tokens[:, :-1, :-1]
    expected = (before * tokens[:, 1:, 1:]).sum(1)

    is_bigram = within(target_lengths - 1, first.shape[1], device)
    keys = first << 32 | second
    wanted = ((keys[..., None] == keys[:, None]) & is_bigram[:, None]).sum(2).clamp_min(1)
    matched = (expected.clamp(max=wanted) / wanted * is_bigram).sum(1)
    count = is_bigram.sum(1)
    return ((1 - 2 * matched / (count.clamp_min(1) + bigrams)) * (count > 0)).mean()


def nmla_loss(probabilities: Tensor, targets: Tensor, *lengths: Tensor) -> Tensor:
    table = gather_classes(probabilities, F.pad(targets, (1, 0))[:, None])
    overlaps = torch.linalg.vecdot(probabilities[1:], probabilities[:-1])
    return _from_table(table, overlaps.T, targets, *lengths)


def _frame_blocks(p: Tensor) -> list[tuple[slice, slice]]:
    """Frames, and the frames before them. A CPU is faster on a cache's worth at a time."""
    step = max(1, _CACHE_BYTES // p[0].nbytes) if p.is_cpu else len(p)
    bounds = pairwise([*range(1, len(p), step), len(p)])
    return [(slice(first, end), slice(first - 1, end - 1)) for first, end in bounds]


class _TableAndOverlaps(torch.autograd.Function):
    """Writes the gradient in place, where autograd makes several tensors of its size."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, index: Tensor, batch_first: bool) -> tuple[Tensor, ...]:
        p = logits.softmax(2, torch.promote_types(logits.dtype, torch.float32))
        p = p.transpose(0, 1) if batch_first else p
        table, overlaps = p.gather(2, index), p.new_empty(len(p) - 1, p.shape[1])
        for now, before in _frame_blocks(p):
            torch.linalg.vecdot(p[now], p[before], out=overlaps[before])
        ctx.save_for_backward(p, index, table, overlaps)
        ctx.batch_first = batch_first
        return table, overlaps

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        p, index, table, overlaps = ctx.saved_tensors
        weights, links = upstream[0] * table, upstream[1][..., None]
        pairs = F.pad(upstream[1] * overlaps, (0, 0, 1, 1))
        pull = -(weights.sum(2) + pairs[1:] + pairs[:-1])[..., None]
        gradient = torch.empty_like(p)
        gradient[0] = pull[0]
        for now, before in _frame_blocks(p):
            torch.addcmul(pull[now], links[before], p[before], out=gradient[now])
            gradient[before].addcmul_(links[before], p[now]).mul_(p[before])
        gradient[-1] *= p[-1]
        gradient.scatter_add_(2, index, weights)
        return gradient.transpose(0, 1) if ctx.batch_first else gradient, None, None


def nmla_from_logits(
    logits: Tensor, targets: Tensor, *lengths: Tensor, batch_first: bool = False
) -> Tensor:
    """The same with the vocabulary's backward pass written by hand. `logits` may be (B, T, V)."""
    index = F.pad(targets, (1, 0)).expand(logits.shape[batch_first], -1, -1)
    table, overlaps = _TableAndOverlaps.apply(logits, index, batch_first)
    return _from_table(table.transpose(0, 1), overlaps.T, targets, *lengths)

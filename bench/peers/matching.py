"""OAXE, modified OAXE and CoCO in batched torch around an outside assignment solver."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import log

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from bench.peers.common import gather_classes, label_scores, mean_per_token, within

# (cost (B, S, T), input_lengths, target_lengths) -> (B, T): each frame's target index, or -1
Matcher = Callable[[Tensor, Tensor, Tensor], Tensor]

# Below this a matrix is solved in less time than it takes to hand it to a thread.
THREADED_FROM_CELLS = 10_000


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def match_with_scipy(cost: Tensor, input_lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """One scipy call a sentence. scipy releases the GIL, so large ones share torch's threads."""
    batch, tokens, frames = cost.shape
    lengths = zip(target_lengths.tolist(), input_lengths.tolist(), strict=True)
    padded = cost.contiguous().cpu().numpy()
    matrices = [padded[b, :rows, :columns] for b, (rows, columns) in enumerate(lengths)]
    threads = min(torch.get_num_threads(), batch)
    if threads > 1 and tokens * frames >= THREADED_FROM_CELLS:
        matches = list(_pool(threads).map(linear_sum_assignment, matrices))
    else:
        matches = [linear_sum_assignment(matrix) for matrix in matrices]
    target_index = np.full((batch, frames), -1)
    for b, (rows, columns) in enumerate(matches):
        target_index[b, columns] = rows
    return torch.from_numpy(target_index).to(cost.device)


def padded_matcher(solve: Callable[[Tensor], Tensor]) -> Matcher:
    """Adapts a solver of equal-sized matrices, (B, S, T) -> (B, S), to ragged ones."""

    def match(cost: Tensor, input_lengths: Tensor, target_lengths: Tensor) -> Tensor:
        batch, tokens, frames = cost.shape
        is_token = within(target_lengths, tokens, cost.device)
        is_frame = within(input_lengths, frames, cost.device)
        # No real token wants a padded frame, and a padded token is content with any frame.
        cost = cost.where(is_frame[:, None], cost.amax() + 1).where(is_token[..., None], 0)
        index = torch.arange(tokens, device=cost.device).where(is_token, -1)
        return index.new_full((batch, frames), -1).scatter_(1, solve(cost.contiguous()), index)

    return match


def split_spans(cost: Tensor, matched: Tensor, input_lengths: Tensor) -> Tensor:
    """Gives every frame a target index, cutting all gaps of all sentences at once."""
    frames = matched.shape[1]
    position = torch.arange(frames, device=cost.device).expand_as(matched)
    previous = position.where(matched >= 0, -1).cummax(1).values
    following = position.where(matched >= 0, frames).flip(1).cummin(1).values.flip(1)
    left = matched.gather(1, previous.where(previous >= 0, following).clamp_max(frames - 1))
    right = matched.gather(1, following.where(following < frames, previous).clamp_min(0))

    # A gap and the matched frame before it form a segment; cut where its running sum is least.
    sides = cost.gather(1, torch.stack([left, right], 1).clamp_min(0))
    running = (sides[:, 0] - sides[:, 1]).cumsum(1, dtype=torch.float64)
    segment = previous.clamp_min(0)

    def least_in_segment(values: Tensor) -> Tensor:
        least = values.scatter_reduce(1, segment, values, "amin", include_self=False)
        return least.gather(1, segment)

    cut = least_in_segment(position.where(running == least_in_segment(running), frames))
    return left.where(position <= cut, right).where(within(input_lengths, frames, cost.device), -1)


@torch.no_grad()
def matched_labels(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    match: Matcher,
    spans: bool,
) -> Tensor:
    """(B, T) labels under the best matching, -1 on frames that have none."""
    cost = gather_classes(log_probs, targets[:, None]).neg_().transpose(1, 2)
    index = match(cost, input_lengths, target_lengths)
    if spans:
        index = split_spans(cost, index, input_lengths)
    return _labels_at(targets, index)


def _labels_at(targets: Tensor, index: Tensor) -> Tensor:
    return targets.gather(1, index.clamp_min(0)).where(index >= 0, -1)


def oaxe_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    min_prob: float = 0.0,
    spans: bool = False,
    sparse_grad: bool = False,
    match: Matcher = match_with_scipy,
) -> Tensor:
    """OAXE, or modified OAXE with `spans`."""
    labels = matched_labels(log_probs, targets, input_lengths, target_lengths, match, spans)
    scores = label_scores(log_probs, labels, sparse_grad)
    if min_prob:
        scores = scores.where(scores >= log(min_prob), 0)
    return mean_per_token(-scores.sum(1), target_lengths)


def masked_oaxe_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    mask: Tensor,
    match: Matcher = match_with_scipy,
) -> Tensor:
    """OAXE of the masked positions alone. Both lengths are equal, and no padding is masked."""
    with torch.no_grad():
        counts = mask.sum(1)
        positions = mask.argsort(dim=1, descending=True, stable=True)[:, : int(counts.max())]
        tokens = targets.gather(1, positions)
        scores = gather_classes(log_probs, tokens[:, None])
        cost = scores.take_along_dim(positions[..., None], 1).neg_().transpose(1, 2)
        matched = _labels_at(tokens, match(cost, counts, counts))
        labels = torch.full_like(targets, -1).scatter_(1, positions, matched)
    return mean_per_token(-label_scores(log_probs, labels).sum(1), counts)


def coco_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    ctc_weight: float = 0.1,
    match: Matcher = match_with_scipy,
) -> Tensor:
    batch = (log_probs, targets, input_lengths, target_lengths)
    # A sparse gradient is added into CTC's dense one, which saves a tensor of size V.
    order_agnostic = oaxe_loss(*batch, spans=True, sparse_grad=True, match=match)
    return ctc_weight * F.ctc_loss(*batch) + (1 - ctc_weight) * order_agnostic


def oaxe_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    spans: bool = False,
    match: Matcher = match_with_scipy,
) -> tuple[Tensor, Tensor]:
    """Labels (B, T) and their total score (B,)."""
    labels = matched_labels(log_probs, targets, input_lengths, target_lengths, match, spans)
    return labels, label_scores(log_probs, labels).sum(1)

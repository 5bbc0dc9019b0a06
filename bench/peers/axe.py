"""AXE in batched torch: the table is filled without autograd, then the best path is gathered."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.peers.common import gather_classes, mean_per_token, within


@torch.no_grad()
def _best_path(
    cost: Tensor, input_lengths: Tensor, is_token: Tensor, delta: float
) -> tuple[Tensor, Tensor]:
    """Each token's frame, and whether it is aligned there or skipped; both (B, S).

    With the running cost of the blanks taken out of the table, moving along a row is free, so a
    row is one `cummin`. That takes S steps, where anti-diagonals would take S + T.
    """
    by_token = cost.permute(2, 0, 1).to(torch.float64, memory_format=torch.contiguous_format)
    align_costs = F.pad(by_token[1:] - by_token[0], (1, 0), value=torch.inf)
    skip_costs = delta * torch.cat([by_token[1:, :, :1], by_token[1:]], 2)
    row = torch.zeros_like(skip_costs[0])
    steps = []
    for align, skip in zip(align_costs, skip_costs, strict=True):
        align[:, 1:] += row[:, :-1]
        skip += row
        row, entry = torch.minimum(align, skip).cummin(1)
        steps.append(entry)

    aligns = (align_costs <= skip_costs).unbind()
    column = input_lengths.to(cost.device, non_blocking=True)[:, None].long()
    columns, aligned = [], []
    for token in reversed(range(len(steps))):
        columns.append(steps[token].gather(1, column))
        aligned.append(aligns[token].gather(1, columns[-1]))
        column = (columns[-1] - aligned[-1].long()).where(is_token[:, token, None], column)
    return (torch.cat(columns[::-1], 1) - 1).clamp_min(0), torch.cat(aligned[::-1], 1) & is_token


def axe_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    delta: float = 1.0,
) -> Tensor:
    cost = -gather_classes(log_probs, F.pad(targets, (1, 0))[:, None])
    is_token = within(target_lengths, targets.shape[1], cost.device)
    frames, aligned = _best_path(cost, input_lengths, is_token, delta)

    weights = torch.zeros_like(cost)
    token_weights = (is_token.to(cost.dtype) * delta).masked_fill_(aligned, 1)
    weights[..., 1:].scatter_(1, frames[:, None], token_weights[:, None])
    weights[..., 0] = within(input_lengths, len(log_probs), cost.device)
    weights[..., 0].scatter_add_(1, frames, -aligned.to(cost.dtype))
    return mean_per_token((weights * cost).sum((1, 2)), target_lengths)

"""The Directed Acyclic Transformer's recurrences in batched torch.

`table` is (B, T, S), each frame's log-probabilities of the target's tokens, and `links` (B, T, T).
"""

from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.peers.common import within

# Finite, so that a state which no path reaches has a gradient of 0 and not NaN.
IMPOSSIBLE = -1e30


def _masked(links: Tensor, input_lengths: Tensor, value: float) -> Tensor:
    frames = links.shape[1]
    is_later = torch.ones(frames, frames, dtype=torch.bool, device=links.device).triu_(1)
    return links.where(is_later & within(input_lengths, frames, links.device)[:, None], value)


def _start(first_column: Tensor, nothing: float) -> Tensor:
    return F.pad(first_column[:, :1], (0, first_column.shape[1] - 1), value=nothing)


def _rows(tensor: Tensor) -> Tensor:
    return torch.arange(len(tensor), device=tensor.device)


def log_space_losses(
    table: Tensor, links: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """Exact on any model. Autograd keeps a (B, T, T) tensor for each token."""
    links = _masked(links.to(table.dtype), input_lengths, IMPOSSIBLE)
    first, *columns = table.unbind(2)
    states = [_start(first, IMPOSSIBLE)]
    for column in columns:
        states.append((states[-1][..., None] + links).logsumexp(1) + column)
    return -torch.stack(states)[target_lengths - 1, _rows(table), input_lengths - 1]


class _ScaledLosses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, links: Tensor, frames: Tensor, tokens: Tensor) -> Tensor:
        emissions = table.permute(2, 0, 1).to(torch.float64, memory_format=torch.contiguous_format)
        emissions = emissions.exp()[:, :, None]
        steps = _masked(links, frames, -inf).double().exp_()
        states, scales = torch.zeros_like(emissions), emissions[..., :1].clone()
        states[0, :, :, 0] = 1
        for token in range(1, len(states)):
            state = torch.bmm(states[token - 1], steps, out=states[token]).mul_(emissions[token])
            state /= torch.sum(state, 2, keepdim=True, out=scales[token]).clamp_min_(1e-300)
        ctx.ends = tokens - 1, _rows(table), 0, frames - 1
        ctx.kept = emissions.div_(scales), steps, states, table.dtype, links.dtype
        log_scales = scales.log().cumsum(0)[tokens - 1, _rows(table), 0, 0]
        return -(states[ctx.ends].log() + log_scales).to(table.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        emissions, steps, states, table_dtype, links_dtype = ctx.kept
        onward = torch.zeros_like(states)
        onward[ctx.ends] = -upstream / states[ctx.ends]
        for token in range(len(states) - 1, 0, -1):
            onward[token - 1].baddbmm_(emissions[token].mul_(onward[token]), steps.mT)
        steps *= torch.bmm(states[:-1, :, 0].permute(1, 2, 0), emissions[1:, :, 0].transpose(0, 1))
        weights = onward.mul_(states)[:, :, 0].permute(1, 2, 0)
        return weights.to(table_dtype), steps.to(links_dtype), None, None


def scaled_losses(
    table: Tensor, links: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """Matrix products with one scale for each token, and a backward pass written by hand.

    In float32 that underflows on ordinary models. This is float64, which holds out until a state
    that matters lies 700 nats below its token's best.
    """
    return _ScaledLosses.apply(table, links, input_lengths, target_lengths)


def _best_states(columns: list[Tensor], links: Tensor) -> Tensor:
    """(tokens, B, T). torch's `amax` is much faster than `max`, so no choice is recorded."""
    states, terms = [_start(columns[0], -inf)], torch.empty_like(links)
    for token, column in enumerate(columns[1:]):
        # Token i cannot come before frame i.
        live = terms[:, token:, token:]
        torch.add(states[-1][:, token:, None], links[:, token:, token:], out=live)
        states.append(F.pad(live.amax(1), (token, 0), value=-inf) + column)
    return torch.stack(states)


def _trace_back(states: Tensor, links: Tensor, frames: Tensor, tokens: Tensor) -> Tensor:
    """(B, tokens): each token's frame, and the last frame for padding."""
    rows, path = _rows(links), [frames - 1]
    for token in range(len(states) - 1, 0, -1):
        before = (states[token - 1] + links[rows, :, path[-1]]).argmax(1)
        path.append(before.where(token < tokens, path[-1]))
    return torch.stack(path[::-1], 1)


def align(
    table: Tensor, links: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Each frame's position in the target or -1, and the path's score."""
    links = _masked(links.to(table.dtype), input_lengths, -inf)
    states = _best_states(list(table.unbind(2)), links)
    path = _trace_back(states, links, input_lengths, target_lengths)
    positions = torch.arange(path.shape[1], device=path.device).minimum(target_lengths[:, None] - 1)
    index = path.new_full(table.shape[:2], -1).scatter_(1, path, positions)
    return index, states[target_lengths - 1, _rows(table), input_lengths - 1]


def lookahead(best: Tensor, links: Tensor, input_lengths: Tensor) -> Tensor:
    """(B, T) frames, of which the last repeats. `best` is each frame's best log-probability."""
    last = input_lengths[:, None] - 1
    following = (_masked(links.to(best.dtype), input_lengths, -inf) + best[:, None]).argmax(2)
    following.scatter_(1, last, last)
    # Doubling the stride needs no wait for a GPU, and few steps.
    path = torch.zeros_like(last)
    while path.shape[1] < best.shape[1]:
        path = torch.cat([path, following.gather(1, path)], 1)
        following = following.gather(1, following)
    return path[:, : best.shape[1]]


def viterbi(best: Tensor, links: Tensor, input_lengths: Tensor) -> Tensor:
    """The same for the path with the best score over its length."""
    links = _masked(links.to(best.dtype), input_lengths, -inf)
    states = _best_states([best] * best.shape[1], links)
    lengths = torch.arange(1, len(states) + 1, device=best.device)
    tokens = (states[:, _rows(best), input_lengths - 1].T / lengths).argmax(1) + 1
    return _trace_back(states, links, input_lengths, tokens)

"""CTC over graphs without empty arcs, as a recurrence in batched torch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bench.peers.common import gather_classes, within
from coco_loss import TargetGraph

# Finite, so that a state that nothing reaches gives no NaN.
LOG_ZERO = -1e30
# exp is slow where its result is denormal.
NEGLIGIBLE = -80.0

# For each state, the states that it is entered from, with the log-weights of doing so.
Moves = list[list[tuple[int, float]]]


class PaddedGraphs(NamedTuple):
    """N states: one for each arc, then one for each node. 2B rows: forward, then backward."""

    classes: Tensor  # (B, N)
    sources: Tensor  # (K, 2B, N), of the flattened states
    log_weights: Tensor  # (K, 2B, N)
    starts: Tensor  # (2B, N)


def _moves(graph: TargetGraph) -> tuple[list[int], Moves, Moves, list[int]]:
    """Each state's class, the moves forward and backward, and the final states."""
    arcs, weights, (final,) = graph.arcs, graph.log_weights.tolist(), graph.finals
    entering = defaultdict(list)
    for index, (_, destination, _) in enumerate(arcs):
        entering[destination].append(index)
    forward = [
        [(index, 0.0), (len(arcs) + source, weights[index])]
        + [(other, weights[index]) for other in entering[source] if arcs[other][2] != label]
        for index, (source, _, label) in enumerate(arcs)
    ] + [[(state, 0.0) for state in (len(arcs) + n, *entering[n])] for n in range(final + 1)]
    backward: Moves = [[] for _ in forward]
    for state, moves in enumerate(forward):
        for source, weight in moves:
            backward[source].append((state, weight))
    classes = [label for _, _, label in arcs] + [0] * (final + 1)
    return classes, forward, backward, [len(arcs) + final, *entering[final]]


def pad_graphs(graphs: Sequence[TargetGraph], device: torch.device) -> PaddedGraphs:
    classes, forward, backward, finals = zip(*map(_moves, graphs), strict=True)
    states, rows = max(map(len, classes)), [*forward, *backward]
    ports = max(len(moves) for row in rows for moves in row)
    padded = torch.tensor(
        [
            [moves + [(0, LOG_ZERO)] * (ports - len(moves)) for moves in row]
            + [[(0, LOG_ZERO)] * ports] * (states - len(row))
            for row in rows
        ],
        dtype=torch.float64,
    ).permute(3, 2, 0, 1)
    starts = torch.full((len(rows), states), LOG_ZERO)
    for b, graph in enumerate(graphs):
        starts[b, len(graph.arcs)] = starts[len(graphs) + b, finals[b]] = 0
    parts = (
        torch.tensor([row + [0] * (states - len(row)) for row in classes]),
        padded[0].int() + states * torch.arange(len(rows), dtype=torch.int32)[:, None],
        padded[1],
        starts,
    )
    return PaddedGraphs(*(part.contiguous().to(device) for part in parts))


def graph_ctc_losses(log_probs: Tensor, graphs: PaddedGraphs, input_lengths: Tensor) -> Tensor:
    """Both directions are swept as one batch, outside autograd. Their product is the gradient."""
    table = gather_classes(log_probs, graphs.classes[:, None]).transpose(0, 1)
    frames, batch, _ = table.shape
    lengths = input_lengths.to(table.device, non_blocking=True)
    sequences = torch.arange(batch, device=table.device)
    with torch.no_grad():
        mirror = (lengths - 1 - torch.arange(frames, device=table.device)[:, None]).clamp_(min=0)
        emissions = (
            torch.cat([table, table[mirror, sequences]], 1) if table.requires_grad else table
        )
        rows = emissions.shape[1]
        sources = graphs.sources[:, :rows].flatten()
        log_weights = graphs.log_weights[:, :rows].to(table.dtype)
        # No row has had the emissions of its own frame, which the next step adds.
        states = table.new_empty(frames + 1, *emissions.shape[1:])
        states[0] = graphs.starts[:rows]
        emissions = torch.cat([torch.zeros_like(emissions[:1]), emissions])
        added = emissions[:-1].clone()
        added[:, batch:] = emissions[1:, batch:]
        for before, emission, after in zip(states, added, states[1:], strict=False):
            terms = (before + emission).view(-1).index_select(0, sources).view_as(log_weights)
            top = terms.add_(log_weights).amax(0)
            torch.add(terms.sub_(top).clamp_(min=NEGLIGIBLE).exp_().sum(0).log_(), top, out=after)
        alphas = states[1:, :batch] + table
        total = (alphas[lengths - 1, sequences] + graphs.starts[batch:]).logsumexp(1)
        if not table.requires_grad:
            return -total
        paths = alphas.add_(states[:, batch:][mirror, sequences]).sub_(total[:, None])
        is_frame = within(lengths, frames, table.device).T[..., None]
        occupancy = paths.clamp_(NEGLIGIBLE, 0).exp_().mul_(is_frame)
    linear = (occupancy * table).sum((0, 2))
    return linear.detach() - linear - total

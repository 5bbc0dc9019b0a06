"""CTC over a graph of targets, with a dense matrix of the moves between its states.

There is a token state for each arc that has a label, and then a blank state for each node. A path
takes empty arcs on its way into a token state, and at the end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import torch
from torch import Tensor

from ..target_graph import EMPTY, TargetGraph
from .alignment import Alignment, Path, batch_alignment
from .batch import IMPOSSIBLE_BELOW, Batch, Example, Lengths, Scores
from .ctc import LOG_ZERO
from .objective import batch_loss

Combine = Callable[[Tensor, int], Tensor]


@dataclass
class GraphExample(Example):
    """Its target is the labels of its graph's arcs. `row` is its place in the batch."""

    graph: TargetGraph = field(kw_only=True)
    row: int = field(kw_only=True)

    def inputs(self) -> Tensor:
        return torch.cat([super().inputs(), self.graph.log_weights.double().cpu()])


class Moves:
    """The log-weights of moving from each state to each, and of ending in each."""

    def __init__(self, graph: TargetGraph, merge_repeats: bool, combine: Combine) -> None:
        arcs, weights = graph.arcs, graph.log_weights.double().cpu()
        weights = weights.masked_fill(weights < IMPOSSIBLE_BELOW, LOG_ZERO)
        nodes = sorted({0, *graph.finals, *(node for arc in arcs for node in arc[:2])})
        self.arcs = [index for index, arc in enumerate(arcs) if arc[2] != EMPTY]
        self.blanks = len(nodes)
        # Each state's node, and its label if it has one.
        at = [arcs[index][1] for index in self.arcs] + nodes
        labels = [arcs[index][2] for index in self.arcs] + [None] * len(nodes)

        def where(conditions: list[bool]) -> Tensor:
            return torch.zeros(len(at), dtype=torch.float64).masked_fill(
                ~torch.tensor(conditions), LOG_ZERO
            )

        # For each node, every state's weight of reaching it along empty arcs.
        reach: dict[int, Tensor] = {}
        empty = {v: [i for i, arc in enumerate(arcs) if arc[1:] == (v, EMPTY)] for v in nodes}
        order = TopologicalSorter({v: [arcs[i][0] for i in empty[v]] for v in nodes})
        for v in order.static_order():
            ways = [reach[arcs[i][0]] + weights[i] for i in empty[v]]
            reach[v] = combine(torch.stack([where([node == v for node in at]), *ways]), 0)

        into = [
            reach[arcs[i][0]]
            + weights[i]
            + where([not merge_repeats or label != arcs[i][2] for label in labels])
            for i in self.arcs
        ] + [where([node == v for node in at]) for v in nodes]
        repeats = torch.full((len(at), len(at)), LOG_ZERO, dtype=torch.float64)
        if merge_repeats:
            repeats.diagonal()[: len(self.arcs)] = 0
        self.between = combine(torch.stack([torch.stack(into, 1), repeats]), 0)
        ends = [where([False] * len(at)), *(reach[v] for v in set(graph.finals))]
        self.ends = combine(torch.stack(ends), 0)
        self.start = where([state == len(self.arcs) for state in range(len(at))])

    def sweep(self, example: Example, blank: int, combine: Combine) -> list[Tensor]:
        """The states' scores before the first frame, and after each."""
        alphas = [self.start + example.scores[:0].sum()]
        for emission in example.emissions(example.target + [blank] * self.blanks):
            moved = combine(alphas[-1][:, None] + self.between, 0)
            alphas.append((moved + emission.clamp(min=LOG_ZERO)).clamp(min=LOG_ZERO))
        return alphas


def fewest_tokens(graph: TargetGraph) -> int:
    """On any path, and 0 if there is none."""
    fewest, arcs, before = {0: 0}, graph.arcs, None
    while fewest != before:
        before = dict(fewest)
        for source, destination, label in arcs:
            if source in fewest:
                tokens = fewest[source] + (label != EMPTY)
                fewest[destination] = min(fewest.get(destination, tokens), tokens)
    return min((fewest[node] for node in graph.finals if node in fewest), default=0)


def batch_of(
    scores: Scores,
    graphs: Sequence[TargetGraph] | TargetGraph,
    input_lengths: Lengths,
    batch_first: bool,
    from_logits: bool,
    wildcard: int | None,
) -> tuple[Batch, list[TargetGraph]]:
    graphs = [graphs] if isinstance(graphs, TargetGraph) else graphs
    labels = TargetGraph.batch(graphs).labels
    batch = Batch(scores, labels, input_lengths, None, batch_first, from_logits, None, wildcard)
    batch.nothing = torch.cat([batch.nothing, *(g.log_weights[:0].double().cpu() for g in graphs)])
    batch.examples = [
        GraphExample(**vars(example), graph=graph, row=row)
        for row, (example, graph) in enumerate(zip(batch.examples, graphs, strict=True))
    ]
    return batch, list(graphs)


def ctc_graph_loss(
    log_probs: Scores,
    graphs: Sequence[TargetGraph] | TargetGraph,
    input_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    merge_repeats: bool = True,
    wildcard: int | None = None,
) -> Tensor:
    """It takes the graphs themselves, and not their batch."""
    batch, graphs = batch_of(log_probs, graphs, input_lengths, batch_first, from_logits, wildcard)

    def sequence_loss(example: Example) -> Tensor | None:
        assert isinstance(example, GraphExample)
        moves = Moves(example.graph, merge_repeats, torch.logsumexp)
        total = (moves.sweep(example, blank, torch.logsumexp)[-1] + moves.ends).logsumexp(0)
        return -total if total > LOG_ZERO / 2 else None

    tokens = [fewest_tokens(graph) for graph in graphs]
    return batch_loss(
        batch, sequence_loss, blank, reduction, zero_infinity, label_smoothing, tokens
    )


@torch.no_grad()
def ctc_graph_align(
    log_probs: Scores,
    graphs: Sequence[TargetGraph] | TargetGraph,
    input_lengths: Lengths = None,
    blank: int = 0,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
    merge_repeats: bool = True,
    wildcard: int | None = None,
) -> Alignment:
    """It takes the graphs themselves, and not their batch."""
    batch, graphs = batch_of(log_probs, graphs, input_lengths, batch_first, from_logits, wildcard)
    arcs = torch.full((len(graphs), batch.frames), -1)
    path_weights = torch.zeros(len(graphs), dtype=torch.float64)

    def best_path(example: Example) -> Path | None:
        assert isinstance(example, GraphExample)
        row, moves = example.row, Moves(example.graph, merge_repeats, torch.amax)
        *earlier, last = moves.sweep(example, blank, torch.amax)
        if (last + moves.ends).max() <= LOG_ZERO / 2:
            return None
        state = int((last + moves.ends).argmax())
        path_weights[row] = moves.ends[state]
        path = [-1] * len(earlier)
        for frame, alpha in reversed(list(enumerate(earlier))):
            if state < len(moves.arcs):
                path[frame], arcs[row, frame] = state, moves.arcs[state]
            before = int((alpha + moves.between[:, state]).argmax())
            path_weights[row] += moves.between[before, state]
            state = before
        return path

    labels, _, score = batch_alignment(batch, best_path, blank)
    return Alignment(labels, batch.result(arcs), score + batch.result(path_weights))

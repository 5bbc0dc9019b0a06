"""Graphs of targets for the tests, and their paths by enumeration."""

import random
from collections import defaultdict
from dataclasses import dataclass
from math import inf

import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from torch import Tensor

from coco_loss import TargetGraph
from tests.helpers.problems import Problem, normal


@dataclass(frozen=True, eq=False)
class GraphProblem(Problem):
    """Its `targets` are graphs, which take their weights from the rows of `log_weights`."""

    log_weights: Tensor | None = None

    def floats(self):
        weights = {} if self.log_weights is None else {"log_weights": self.log_weights}
        return super().floats() | weights

    def graphs(self):
        if self.log_weights is None:
            return self.targets
        return [
            TargetGraph(graph.arcs, weights[: len(graph.arcs)], graph.finals)
            for graph, weights in zip(self.targets, self.log_weights, strict=True)
        ]

    def arguments(self):
        return super().arguments()[0], self.graphs(), self.input_lengths


def graph_problem(graphs, frames, classes=6, *, scale=1.0, dtype=torch.float32, seed=0):
    """Normal scores and weights. The lengths fall from `frames` to about two thirds of it."""
    lengths = [round(frames * (1 - index / (3 * len(graphs)))) for index in range(len(graphs))]
    arcs = max((len(graph.arcs) for graph in graphs), default=0)
    return GraphProblem(
        scale * normal(frames, len(graphs), classes, seed=seed, dtype=dtype),
        graphs,
        torch.tensor(lengths, dtype=torch.int64),
        log_weights=normal(len(graphs), arcs, seed=seed + 1, dtype=dtype),
    )


def chain(tokens):
    return TargetGraph.from_alternatives([tokens])


def lattice(nodes, classes, reach=3, seed=0):
    """Arcs from each node to the next `reach`, as a word's pieces give."""
    draw = random.Random(seed).randrange
    ends = [(node, node + step) for node in range(nodes) for step in range(1, reach + 1)]
    return TargetGraph([(*pair, draw(1, classes)) for pair in ends if pair[1] <= nodes])


def confusion_network(positions, classes, seed=0):
    """Every position may be left out, so the empty arcs run from the start to the end."""
    draw = random.Random(seed).randrange
    return TargetGraph.from_choices(
        [[[draw(1, classes)], [draw(1, classes)], []] for _ in range(positions)]
    )


def hub(loops, classes):
    """A start, a node with this many loops, and an end."""
    return TargetGraph(
        [(0, 1, 1), *((1, 1, 1 + k % (classes - 1)) for k in range(loops)), (1, 2, 2)]
    )


def mixed_graphs(classes=6):
    """One of each kind, with repeated labels, a cycle, parallel empty arcs and several finals."""
    return [
        lattice(6, classes),
        confusion_network(7, classes),
        hub(9, classes),
        chain([1, 1, 2, 3, 3]),
        TargetGraph(
            [(0, 1, 1), (1, 2, -1), (1, 2, -1), (2, 3, 1), (3, 1, 2), (0, 2, -1), (2, 4, 3)],
            finals=[3, 4],
        ),
        TargetGraph([]),
    ]


@st.composite
def random_graphs(draw, classes=4, cycles=True, most_nodes=6, most_arcs=14):
    """Few labels, so that equal ones meet, also across empty arcs."""
    rng = random.Random(draw(st.integers(0, 2**32)))
    nodes = rng.randint(2, most_nodes)
    names = [0, *rng.sample(range(1, nodes), nodes - 1)]
    arcs = []
    for _ in range(rng.randint(1, most_arcs)):
        label = rng.choice([-1, rng.randrange(1, classes), rng.randrange(1, classes)])
        if cycles and label > 0:
            ends = rng.choices(range(nodes), k=2)
        else:
            ends = sorted(rng.sample(range(nodes), 2))
        arcs.append((names[ends[0]], names[ends[1]], label))
    return TargetGraph(arcs, finals=rng.sample(range(nodes), rng.randint(1, 2)))


def spellings(graph, most_tokens):
    """Maps the labels of each path of at most so many tokens to those paths' log-weights."""
    arcs, finals, uses = graph.arcs, graph.finals, defaultdict(list)

    def extend(node, path, labels):
        if node in finals:
            uses[labels].append([path.count(index) for index in range(len(arcs))])
        for index, (source, destination, label) in enumerate(arcs):
            if source == node and (label < 0 or len(labels) < most_tokens):
                extend(destination, [*path, index], labels if label < 0 else (*labels, label))

    extend(0, [], ())
    weights = graph.log_weights
    return {labels: weights.new_tensor(counts) @ weights for labels, counts in uses.items()}


def loss_by_enumeration(log_probs, graph):
    """For (T, V) log-probabilities, by torch's CTC. None if no path fits."""
    scores = []
    for labels, weights in spellings(graph, len(log_probs)).items():
        target = torch.tensor([labels], dtype=torch.int64)
        loss = F.ctc_loss(log_probs[:, None], target, [len(log_probs)], [len(labels)], 0, "sum")
        if loss < inf:
            scores.append(weights - loss)
    return -torch.cat(scores).logsumexp(0) if scores else None

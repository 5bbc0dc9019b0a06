"""Seeded graphs of targets, grown from a batch's plain targets."""

import random
from collections.abc import Callable

from bench.cases import Shape
from bench.inputs import make_batch
from coco_loss import TargetGraph

REFERENCES = 4
# The share of a further reference's tokens that differ.
REWORDED = 0.3

Arcs = list[tuple[int, int, int]]


def plain_targets(shape: Shape) -> list[list[int]]:
    batch = make_batch(shape)
    rows = zip(batch.targets.tolist(), batch.target_lengths.tolist(), strict=True)
    return [row[:length] for row, length in rows]


def chain_arcs(target: list[int], classes: int, rng: random.Random) -> Arcs:
    return [(node, node + 1, label) for node, label in enumerate(target)]


def lattice_arcs(target: list[int], classes: int, rng: random.Random) -> Arcs:
    """As with subwords: most runs of two to four tokens can also be one. About 3 arcs a token."""
    return [
        (node, node + span, label if span == 1 else rng.randrange(1, classes))
        for node, label in enumerate(target)
        for span in range(1, min(4, len(target) - node) + 1)
        if span == 1 or rng.random() < 2 / 3
    ]


def confusion_arcs(target: list[int], classes: int, rng: random.Random) -> Arcs:
    """Each token, another, or nothing: the empty arcs run from the start to the end."""
    return [
        (node, node + 1, choice)
        for node, label in enumerate(target)
        for choice in (label, rng.choice(target), -1)
    ]


def hub_arcs(target: list[int], classes: int, rng: random.Random) -> Arcs:
    """One node with three loops a token, so any order and number of those labels."""
    return [(0, 0, rng.randrange(1, classes)) for _ in range(3 * len(target))]


KINDS: dict[str, Callable[[list[int], int, random.Random], Arcs]] = {
    "chain": chain_arcs,
    "lattice": lattice_arcs,
    "confusion": confusion_arcs,
    "hub": hub_arcs,
}


def make_arcs(kind: str, shape: Shape) -> list[tuple[Arcs, list[float] | None]]:
    """Each graph's arcs and log-weights."""
    rng = random.Random(7)
    each = [KINDS[kind](target, shape.classes, rng) for target in plain_targets(shape)]
    return [(arcs, None if kind == "chain" else [-rng.random() for _ in arcs]) for arcs in each]


def make_graphs(kind: str, shape: Shape) -> list[TargetGraph]:
    return [TargetGraph(*given) for given in make_arcs(kind, shape)]


def make_references(shape: Shape) -> list[list[list[int]]]:
    """For each sequence, its target and rewordings of it that are as easy to align."""
    rng = random.Random(8)

    def reworded(target: list[int]) -> list[int]:
        tokens = target.copy()
        for at in range(len(tokens)):
            other = rng.randrange(1, shape.classes)
            if rng.random() < REWORDED and other not in tokens[max(at - 1, 0) : at + 2]:
                tokens[at] = other
        return tokens

    return [
        [target, *(reworded(target) for _ in range(REFERENCES - 1))]
        for target in plain_targets(shape)
    ]

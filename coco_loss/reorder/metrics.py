"""How near an order is to the target's. Only aligned words count."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import comb
from statistics import fmean
from typing import NamedTuple

from .alignment import AlignedSentence, swapped_pairs
from .lattice import Path, PathScore
from .model import Model
from .progress import track
from .search import best_orders


class Scores(NamedTuple):
    """Kendall's tau, as the share of word pairs in target order, and the fuzzy reordering score."""

    tau: float
    fuzzy: float


@dataclass(frozen=True)
class Evaluation:
    """Means over the sentences that have two aligned words. `best` is the lattice's best by tau."""

    sentences: int
    original: Scores
    chosen: Scores
    best: Scores
    rules: int
    reordering_rules: int
    used_rules: int
    density: float


def can_be_scored(example: AlignedSentence) -> bool:
    return len(example.ranks) >= 2


def score_order(example: AlignedSentence, order: Iterable[int]) -> Scores:
    if not can_be_scored(example):
        raise ValueError("scoring an order needs two aligned words")
    ranks = [example.ranks[word] for word in order if word in example.ranks]
    return Scores(
        tau=1 - len(swapped_pairs(ranks)) / comb(len(ranks), 2),
        fuzzy=fmean(right == left + 1 for left, right in pairwise(ranks)),
    )


def mended_pairs(example: AlignedSentence, max_length: int) -> PathScore:
    """The net word pairs that a path puts in order. Those of other paths are not affected."""
    gains = example.swap_gains(max_length)

    def mended(path: Path) -> float:
        return sum(gains[pair] for pair in swapped_pairs(path.units))

    return mended


def evaluate(model: Model, corpus: Sequence[AlignedSentence], progress: bool = False) -> Evaluation:
    scores, densities, used = [], [], set()
    for example in track(list(filter(can_be_scored, corpus)), "evaluating", progress):
        lattice = model.lattice(example.sentence)
        example = AlignedSentence(lattice.sentence, example.links)
        (best,) = best_orders(lattice, 1, mended_pairs(example, model.rules.max_length))
        orders = range(len(best.order)), model.reorder(example.sentence), best.order
        scores.append([score_order(example, order) for order in orders])
        densities.append(lattice.density())
        used |= {path.reordering.rule for path in lattice.paths() if path.reordering}
    if not scores:
        raise ValueError("no sentence has two aligned words, so there is nothing to score")
    original, chosen, oracle = (
        Scores(fmean(s.tau for s in column), fmean(s.fuzzy for s in column))
        for column in zip(*scores, strict=True)
    )
    return Evaluation(
        sentences=len(scores),
        original=original,
        chosen=chosen,
        best=oracle,
        rules=len(model.rules.stats),
        reordering_rules=sum(map(len, model.rules.reorderings.values())),
        used_rules=len(used),
        density=fmean(densities),
    )

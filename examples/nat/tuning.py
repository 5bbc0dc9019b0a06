"""Finds decoding options by hill climbing, so that no system's best lies outside a fixed grid."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

Point = dict[str, float]


class Axis(NamedTuple):
    start: float
    step: float
    least: float = -math.inf


PENALTY = Axis(start=0.0, step=1.0)


def climb(
    scores_of: Callable[[Sequence[Point]], Sequence[float]],
    axes: dict[str, Axis],
    halvings: int = 2,
) -> tuple[Point, float]:
    """A point that no neighbour beats, and its score. Diagonal neighbours count; a tie stays put.

    The steps are halved, `halvings` times, when they lead no higher. `scores_of` gets each round's
    new points together, so that they can share a pass of the model.
    """
    best = tuple(axis.start for axis in axes.values())
    scores: dict[tuple[float, ...], float] = {}
    for halved in range(halvings + 1):
        steps = [axis.step / 2**halved for axis in axes.values()]
        centre = None
        while best != centre:
            centre = best
            choices = (
                [near for near in (value, value + step, value - step) if near >= axis.least]
                for value, step, axis in zip(centre, steps, axes.values(), strict=True)
            )
            around = list(itertools.product(*choices))
            if new := [values for values in around if values not in scores]:
                points = [dict(zip(axes, values, strict=True)) for values in new]
                scores.update(zip(new, scores_of(points), strict=True))
            best = max(around, key=scores.__getitem__)
    return dict(zip(axes, best, strict=True)), scores[best]

"""Choose the weights with the best tau on held-out sentences, by searching under all at once."""

from itertools import product
from math import comb

import numpy as np
from numpy.typing import NDArray

from .alignment import AlignedSentence
from .metrics import mended_pairs
from .model import Model, Weights
from .search import State, states

# Each axis starts with the default, which therefore wins where the data has no preference.
# `gain` stays 1 and sets the scale. The largest penalty all but turns reordering off.
CANDIDATES = [
    Weights(language_model=language_model, log_odds=log_odds, penalty=penalty)
    for language_model, log_odds, penalty in product(
        (0.25, 0.125, 0.5, 0.0625, 1.0, 0.0, 2.0, 4.0),
        (0.25, 0.5, 0.0, 1.0, 2.0),
        (0.0, 0.25, 0.5, -0.5, 1.0, -1.0, 2.0, 4.0, 100.0),
    )
]
# `Weights.path_score` broadcasts, so this scores a path under every candidate.
_ALL_CANDIDATES = Weights(*np.array(CANDIDATES).T)

Vector = NDArray[np.float64]


def tau_gains(model: Model, example: AlignedSentence) -> Vector:
    """For each of `CANDIDATES`, how much the order that it chooses raises this sentence's tau."""
    lattice = model.lattice(example.sentence)
    mended = mended_pairs(example, model.rules.max_length)
    paths = [
        [(_ALL_CANDIDATES.path_score(path), mended(path)) for path in leaving]
        for leaving in [*lattice.leaving, []]
    ]
    zeros = np.zeros(len(CANDIDATES))
    best: dict[State, tuple[Vector, Vector]] = {}
    for state, steps in states(lattice, model.language_model):
        total, pairs = best.pop(state, (zeros, zeros))
        for (_, log_p, following), (score, added) in zip(steps, paths[state[0]], strict=True):
            new_total = total + (score + _ALL_CANDIDATES.language_model * log_p)
            if following in best:
                best_total, best_pairs = best[following]
                np.copyto(best_pairs, pairs + added, where=new_total > best_total)
                np.maximum(best_total, new_total, out=best_total)
            else:
                best[following] = new_total, pairs + added
    return pairs / comb(len(example.ranks), 2)

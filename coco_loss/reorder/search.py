"""Exact search of a lattice, by dynamic programming over (unit boundary, n-gram context)."""

import heapq
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .language_model import END, LanguageModel, Ngram
from .lattice import Lattice, Path, PathScore

MAX_ORDERS = 1000

State = tuple[int, Ngram]
Step = tuple[Path, float, State]


class ScoredOrder(NamedTuple):
    """Source word indices in their new order."""

    order: tuple[int, ...]
    score: float


class _Hypothesis(NamedTuple):
    score: float
    rules_applied: int
    prefix: int


# A state's hypotheses, best first, then the path taken from there and the score it adds.
_Arrival = tuple[list[_Hypothesis], Path, float]


def states(lattice: Lattice, lm: LanguageModel | None) -> Iterator[tuple[State, list[Step]]]:
    """Each reachable state, after all that lead to it, with (path, log p, next state) steps.

    The steps into the last boundary include the end of the sentence, so they share one state,
    which comes last and has no steps.
    """
    sentence = lattice.sentence
    tokens = lm.tokens(sentence) if lm else []
    last = len(lattice.leaving)

    @cache
    def read_unit(context: Ngram, unit: int) -> tuple[float, Ngram]:
        total = 0.0
        if lm:
            for token in tokens[sentence.units[unit].start : sentence.units[unit].end]:
                log_p, context = lm.advance(context, token)
                total += log_p
        return total, context

    @cache
    def read_units(context: Ngram, units: tuple[int, ...], end: int) -> tuple[float, State]:
        if units:
            log_p, context = read_unit(context, units[0])
            rest, state = read_units(context, units[1:], end)
            return log_p + rest, state
        if lm and end == last:
            return lm.advance(context, END)[0], (end, ())
        return 0.0, (end, context)

    reached: list[dict[State, None]] = [{} for _ in range(last + 1)]
    reached[0][0, lm.start if lm else ()] = None
    for paths, boundary_states in zip([*lattice.leaving, []], reached, strict=True):
        for state in boundary_states:
            steps = [(path, *read_units(state[1], path.units, path.end)) for path in paths]
            for path, _, following in steps:
                reached[path.end][following] = None
            yield state, steps
        read_units.cache_clear()


def best_orders(
    lattice: Lattice,
    n: int = 1,
    score: PathScore = lambda path: 0.0,
    lm: LanguageModel | None = None,
    lm_weight: float = 1.0,
) -> list[ScoredOrder]:
    """The `n` best distinct orders, each under the best of the routes that spell it.

    Equal prefixes meet in one state, so keeping n distinct ones in each state loses nothing.
    Among equal scores, fewer rules come first.
    """
    if not 1 <= n <= MAX_ORDERS:
        raise ValueError(f"the number of orders is {n}, not from 1 to {MAX_ORDERS}")
    scores = [[score(path) for path in paths] for paths in [*lattice.leaving, []]]
    prefixes = _Prefixes()
    arrivals: dict[State, list[_Arrival]] = {}
    kept = [_Hypothesis(0.0, 0, _Prefixes.EMPTY)]
    for state, steps in states(lattice, lm):
        if state in arrivals:
            kept = _best_distinct(arrivals.pop(state), n, prefixes)
        for (path, log_p, following), path_score in zip(steps, scores[state[0]], strict=True):
            arrivals.setdefault(following, []).append((kept, path, path_score + lm_weight * log_p))
    return [
        ScoredOrder(lattice.sentence.expand(prefixes.spell(prefix)), total)
        for total, _, prefix in kept
    ]


def _best_distinct(arrivals: list[_Arrival], n: int, prefixes: "_Prefixes") -> list[_Hypothesis]:
    """Merges the sorted lists lazily, so the work follows n rather than n times the arrivals."""

    def entry(arrival: int, rank: int) -> tuple[float, int, int, int]:
        before, path, added = arrivals[arrival]
        total, applied, _ = before[rank]
        return -(total + added), applied + (path.reordering is not None), arrival, rank

    heap = [entry(arrival, 0) for arrival in range(len(arrivals))]
    heapq.heapify(heap)
    kept: dict[int, _Hypothesis] = {}
    while heap and len(kept) < n:
        cost, applied, arrival, rank = heapq.heappop(heap)
        before, path, _ = arrivals[arrival]
        prefix = prefixes.extend(before[rank].prefix, path.units)
        kept.setdefault(prefix, _Hypothesis(-cost, applied, prefix))
        if rank + 1 < len(before):
            heapq.heappush(heap, entry(arrival, rank + 1))
    return list(kept.values())


class _Prefixes:
    """A trie that gives equal unit sequences the same number, however they were put together."""

    EMPTY = -1

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, int], int] = {}
        self._links: list[tuple[int, int]] = []

    def extend(self, prefix: int, units: tuple[int, ...]) -> int:
        for unit in units:
            link = prefix, unit
            prefix = self._numbers.setdefault(link, len(self._links))
            if prefix == len(self._links):
                self._links.append(link)
        return prefix

    def spell(self, prefix: int) -> list[int]:
        units = []
        while prefix != self.EMPTY:
            prefix, unit = self._links[prefix]
            units.append(unit)
        return units[::-1]

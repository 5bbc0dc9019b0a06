"""Reordering rules: their notation, extraction and weights."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from .alignment import AlignedSentence, sort_by_position, swapped_pairs

Labels = tuple[str, ...]

# How many observations a broader average is worth when a narrower one is drawn towards it.
_PRIOR_STRENGTH = 4


class Rule(NamedTuple):
    """`NP NP v # 1 2 0`: the right side lists the source units in output order."""

    labels: Labels
    order: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "Rule":
        fields = text.split()
        half = len(fields) // 2  # "#" can be a tag too, so the separator is found by position.
        labels, order = fields[:half], fields[half + 1 :]
        if not half or fields[half] != "#" or sorted(order) != sorted(map(str, range(half))):
            raise ValueError(f"{text!r} is not a rule such as 'NP NP v # 1 2 0'")
        return cls(tuple(labels), tuple(map(int, order)))

    def __str__(self) -> str:
        return " ".join([*self.labels, "#", *map(str, self.order)])

    @property
    def is_monotone(self) -> bool:
        return self.order == tuple(range(len(self.order)))


class RuleStats(NamedTuple):
    """How often a rule was extracted, and the word pairs that applying it is expected to mend."""

    extracted: int = 1
    gain: float = 0.0


class Reordering(NamedTuple):
    """A rule that moves something. `log_odds` compares its count with the monotone rule's."""

    rule: Rule
    gain: float
    log_odds: float


class RuleTable:
    """Rules with their statistics, indexed by left side."""

    def __init__(self, stats: Mapping[Rule, RuleStats]) -> None:
        self.stats = dict(sorted(stats.items()))
        self.max_length = max((len(rule.labels) for rule in stats), default=0)
        self.reorderings: dict[Labels, list[Reordering]] = {}
        monotone = {rule.labels: stats[rule].extracted for rule in stats if rule.is_monotone}
        for rule, (extracted, gain) in self.stats.items():
            if not rule.is_monotone:
                log_odds = math.log((extracted + 0.5) / (monotone.get(rule.labels, 0) + 0.5))
                self.reorderings.setdefault(rule.labels, []).append(
                    Reordering(rule, gain, log_odds)
                )

    @classmethod
    def parse(cls, rules: Iterable[str]) -> "RuleTable":
        """A table of rules written by hand, all of equal weight."""
        return cls({Rule.parse(text): RuleStats() for text in rules})


def extract_rules(example: AlignedSentence, max_length: int) -> Iterator[Rule]:
    """A rule for each span of units that has two aligned ones, is consistent and does not cross."""
    labels, targets = example.sentence.labels, example.unit_targets
    all_targets = sorted(j for _, j in example.links)
    first_targets = [unit[0] if unit else None for unit in targets]
    for start in range(len(labels)):
        ranges: list[tuple[int, int]] = []
        links_inside = 0
        for end in range(start + 1, min(start + max_length, len(labels)) + 1):
            if added := targets[end - 1]:
                ranges = sorted([*ranges, (added[0], added[-1])])
                links_inside += len(added)
                if any(left[1] >= right[0] for left, right in pairwise(ranges)):
                    break  # Every longer span holds the same crossing.
            if len(ranges) < 2:
                continue
            low, high = ranges[0][0], ranges[-1][1]
            if bisect_right(all_targets, high) - bisect_left(all_targets, low) == links_inside:
                yield Rule(labels[start:end], sort_by_position(first_targets[start:end]))


class _SwapGains:
    """The mean gain from swapping the first and last unit of a label sequence.

    Every occurrence counts, also those that yield no rule: a rule fires on these too, and counts
    of extracted rules alone say nothing of the harm it does there.
    """

    def __init__(self) -> None:
        self._totals: defaultdict[object, list[int]] = defaultdict(lambda: [0, 0])

    @staticmethod
    def _broad_to_narrow(labels: Labels) -> tuple[object, ...]:
        return len(labels), (labels[0], labels[-1], len(labels)), labels

    def observe(self, labels: Labels, gain: int) -> None:
        for key in self._broad_to_narrow(labels):
            total = self._totals[key]
            total[0] += gain
            total[1] += 1

    def mean(self, labels: Labels) -> float:
        mean = 0.0
        for key in self._broad_to_narrow(labels):
            gain, occurrences = self._totals[key]
            mean = (gain + _PRIOR_STRENGTH * mean) / (occurrences + _PRIOR_STRENGTH)
        return mean


def learn_rules(corpus: Iterable[AlignedSentence], max_length: int, min_count: int) -> RuleTable:
    counts: Counter[Rule] = Counter()
    swaps = _SwapGains()
    for example in corpus:
        counts.update(extract_rules(example, max_length))
        for (a, b), gain in example.swap_gains(max_length).items():
            swaps.observe(example.sentence.labels[a : b + 1], gain)

    def expected_gain(rule: Rule) -> float:
        means = (swaps.mean(rule.labels[a : b + 1]) for a, b in swapped_pairs(rule.order))
        return round(math.fsum(means), 4)

    return RuleTable(
        {
            rule: RuleStats(count, expected_gain(rule))
            for rule, count in counts.items()
            if count >= min_count or rule.is_monotone  # Monotone counts feed the log odds.
        }
    )

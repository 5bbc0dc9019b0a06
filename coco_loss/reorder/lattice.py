"""The original order plus a side path for each rule match."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .rules import Reordering, RuleTable
from .sentence import Sentence


class Path(NamedTuple):
    """Units from boundary `start` to boundary `end`: one in place, or several under a rule."""

    start: int
    end: int
    units: tuple[int, ...]
    reordering: Reordering | None


class Arc(NamedTuple):
    """One word between two nodes. `cost` is -log of its probability among the node's arcs."""

    source: int
    target: int
    word: int
    cost: float


PathScore = Callable[[Path], float]


class Lattice:
    """`leaving[b]` holds the paths that start at unit boundary b, the unmoved unit first."""

    def __init__(self, sentence: Sentence, rules: RuleTable) -> None:
        self.sentence = sentence
        labels = sentence.labels
        self.leaving = [[Path(b, b + 1, (b,), None)] for b in range(len(labels))]
        for start, paths in enumerate(self.leaving):
            for end in range(start + 2, min(start + rules.max_length, len(labels)) + 1):
                for reordering in rules.reorderings.get(labels[start:end], ()):
                    units = tuple([start + unit for unit in reordering.rule.order])
                    paths.append(Path(start, end, units, reordering))

    def paths(self) -> Iterator[Path]:
        return (path for paths in self.leaving for path in paths)

    def word_count(self, path: Path) -> int:
        return self.sentence.units[path.end - 1].end - self.sentence.units[path.start].start

    def density(self) -> float:
        """Word arcs for each word of the sentence."""
        return sum(map(self.word_count, self.paths())) / max(len(self.sentence.words), 1)

    def word_arcs(self, score: PathScore = lambda path: 0.0) -> list[Arc]:
        """The lattice expanded to words, sorted by source node.

        Node 0 starts it, every arc leads to a higher node, and the highest ends it. A route's
        probability is proportional to exp of the summed `score` of its paths.
        """
        node_at = [0]
        for paths in self.leaving:
            node_at.append(node_at[-1] + 1 + sum(self.word_count(path) - 1 for path in paths))
        log_mass_after = [0.0] * len(node_at)
        for boundary, paths in reversed(list(enumerate(self.leaving))):
            scores = [score(path) + log_mass_after[path.end] for path in paths]
            top = max(scores)
            log_mass_after[boundary] = top + math.log(sum(math.exp(s - top) for s in scores))

        arcs = []
        for boundary, paths in enumerate(self.leaving):
            inner = node_at[boundary]
            for path in paths:
                source = node_at[boundary]
                cost = log_mass_after[boundary] - (score(path) + log_mass_after[path.end])
                *leading, last = self.sentence.expand(path.units)
                for word in leading:
                    inner += 1
                    arcs.append(Arc(source, inner, word, cost))
                    source, cost = inner, 0.0
                arcs.append(Arc(source, node_at[path.end], last, cost))
        return sorted(arcs)

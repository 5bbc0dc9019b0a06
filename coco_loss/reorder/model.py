"""A learned reordering model, and the score it gives to an order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from ..target_graph import EMPTY, TargetGraph
from .chunker import Chunker
from .language_model import LanguageModel
from .lattice import Arc, Lattice, Path
from .rules import RuleTable
from .search import ScoredOrder, best_orders
from .sentence import Sentence


class Weights(NamedTuple):
    """score = language_model * log p(S') + the sum of `path_score` over the rules applied."""

    language_model: float = 0.25
    gain: float = 1.0
    log_odds: float = 0.25
    penalty: float = 0.0

    def path_score(self, path: Path) -> float:
        if path.reordering is None:
            return 0.0
        _, gain, log_odds = path.reordering
        return self.gain * gain + self.log_odds * log_odds - self.penalty


@dataclass(frozen=True)
class Model:
    """Make one with `learn` or `load_model`."""

    rules: RuleTable
    language_model: LanguageModel
    weights: Weights = field(default_factory=Weights)
    pos_only: bool = False
    chunker: Chunker | None = None

    def lattice(self, sentence: Sentence) -> Lattice:
        return Lattice(sentence.without_chunks() if self.pos_only else sentence, self.rules)

    def word_arcs(self, sentence: Sentence) -> list[Arc]:
        """The lattice for export, under the rule weights alone: a decoder adds p(S') itself."""
        return self.lattice(sentence).word_arcs(self.weights.path_score)

    def target_graph(
        self, sentence: Sentence, classes_of: Callable[[str], Sequence[int]]
    ) -> TargetGraph:
        """The lattice for `ctc_graph_loss`, with the weights of `word_arcs`, which sum to 1.

        `classes_of` gives a word's classes, and may give none. docs/reordering.md has an example.
        """
        spellings = [list(classes_of(word)) or [EMPTY] for word in sentence.words]
        word_arcs = self.word_arcs(sentence)
        # The nodes inside a word follow its source, so that arcs still lead upwards and stay short.
        inner = [0] * (max((arc.target for arc in word_arcs), default=0) + 1)
        for arc in word_arcs:
            inner[arc.source] += len(spellings[arc.word]) - 1
        node_at = list(accumulate((1 + count for count in inner), initial=0))
        last_used = node_at.copy()
        arcs: list[tuple[int, int, int]] = []
        log_weights: list[float] = []
        for source, target, word, cost in word_arcs:
            first, more = last_used[source] + 1, len(spellings[word]) - 1
            last_used[source] += more
            nodes = [node_at[source], *range(first, first + more), node_at[target]]
            arcs += zip(nodes[:-1], nodes[1:], spellings[word], strict=True)
            log_weights += [0 - cost, *[0.0] * more]
        return TargetGraph(arcs, log_weights)

    def best_orders(self, sentence: Sentence, n: int) -> list[ScoredOrder]:
        """Up to `n` distinct orders, the best first."""
        lm = self.language_model if self.weights.language_model else None
        return best_orders(
            self.lattice(sentence), n, self.weights.path_score, lm, self.weights.language_model
        )

    def reorder(self, sentence: Sentence) -> tuple[int, ...]:
        """The source word indices in their best order."""
        return self.best_orders(sentence, 1)[0].order

"""The synthetic language pair (section 3.1 and appendix A of the paper).

Sen -> NP VP        NP -> (DT) (RB)* (JJ)* N        VP -> V (NP) (RB)*
"""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

from coco_loss import TargetGraph
from examples.nat.batches import Pair, Sentence

# The paper gives no probability for an optional constituent, or for one more of a repeatable one.
OPTIONAL_PROBABILITY = 0.5

PAPER_WORDS = {"N": 5000, "V": 5000, "JJ": 2500, "RB": 2500, "DT": 3}
SMALL_WORDS = {"N": 100, "V": 100, "JJ": 50, "RB": 50, "DT": 3}


@dataclass(frozen=True)
class Variety:
    """How freely a target departs from its source. By default it does not."""

    subject_first: float = 1.0  # P^lo: NP VP, else VP NP
    adverbs_last: float = 1.0  # P1^so: V NP RB
    adverbs_between: float = 0.0  # P2^so: V RB NP; what is left goes to RB V NP
    determiner_flip: float = 0.0  # P^op: an NP loses its DT, or gains one

    def __post_init__(self) -> None:
        for name, probability in vars(self).items():
            if not 0 <= probability <= 1:
                raise ValueError(f"{name} is {probability}, which is not a probability")
        if self.adverbs_last + self.adverbs_between > 1:
            raise ValueError("adverbs_last and adverbs_between add up to more than 1")


class Phrase(NamedTuple):
    """A constituent in source words: as the source has it, and as the target orders it."""

    source: Sentence
    reordered: Sentence


class Language:
    """Source ids count up from 1, one range a part of speech; target ids follow likewise."""

    def __init__(self, words: dict[str, int], variety: Variety, seed: int) -> None:
        self.variety = variety
        self._random = random.Random(seed)
        self.size = sum(words.values())
        self.ranges: dict[str, range] = {}
        self.lexicon: dict[int, int] = {}
        for tag, count in words.items():
            first = len(self.lexicon) + 1
            ids = self.ranges[tag] = range(first, first + count)
            translations = self._random.sample([self.size + word for word in ids], count)
            self.lexicon.update(zip(ids, translations, strict=True))

    def sample(self, count: int) -> list[Pair]:
        return [self._sentence() for _ in range(count)]

    def target_class(self, word: int) -> int:
        """A target word counted from 1, as a model with separate vocabularies numbers it."""
        return word - self.size

    def sample_as_classes(self, count: int) -> list[Pair]:
        pairs = self.sample(count)
        return [Pair(source, list(map(self.target_class, target))) for source, target in pairs]

    def both_orders(self, pair: Pair) -> TargetGraph:
        """Subject first and subject last, each weighted by its chance. For long-range variety."""
        verb = next(i for i, word in enumerate(pair.source) if word in self.ranges["V"])
        words = [self.target_class(self.lexicon[word]) for word in pair.source]
        first = self.variety.subject_first
        orders = (words, first), (words[verb:] + words[:verb], 1 - first)
        return TargetGraph.from_alternatives(
            [order for order, chance in orders if chance],
            [math.log(chance) for _, chance in orders if chance],
        )

    def _sentence(self) -> Pair:
        subject, predicate = self._noun_phrase(), self._verb_phrase()
        if self._chance(self.variety.subject_first):
            reordered = subject.reordered + predicate.reordered
        else:
            reordered = predicate.reordered + subject.reordered
        return Pair(subject.source + predicate.source, [self.lexicon[word] for word in reordered])

    def _noun_phrase(self) -> Phrase:
        determiner = self._one("DT") if self._chance(OPTIONAL_PROBABILITY) else []
        rest = self._any("RB") + self._any("JJ") + self._one("N")
        if not self._chance(self.variety.determiner_flip):
            return Phrase(determiner + rest, determiner + rest)
        # The noun fixes an added determiner: a random one would bring lexical variety back.
        determiners = self.ranges["DT"]
        added = [] if determiner else [determiners[rest[-1] % len(determiners)]]
        return Phrase(determiner + rest, added + rest)

    def _verb_phrase(self) -> Phrase:
        verb = self._one("V")
        object_ = self._noun_phrase() if self._chance(OPTIONAL_PROBABILITY) else Phrase([], [])
        adverbs = self._any("RB")
        draw = self._random.random()
        if draw < self.variety.adverbs_last:
            reordered = verb + object_.reordered + adverbs
        elif draw < self.variety.adverbs_last + self.variety.adverbs_between:
            reordered = verb + adverbs + object_.reordered
        else:
            reordered = adverbs + verb + object_.reordered
        return Phrase(verb + object_.source + adverbs, reordered)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _one(self, tag: str) -> Sentence:
        return [self._random.choice(self.ranges[tag])]

    def _any(self, tag: str) -> Sentence:
        words: Sentence = []
        while self._chance(OPTIONAL_PROBABILITY):
            words += self._one(tag)
        return words

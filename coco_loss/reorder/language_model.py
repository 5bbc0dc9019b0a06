"""p(S'): NLTK's Witten-Bell n-gram model of source text that has been put into target order."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache

from nltk.lm.models import InterpolatedLanguageModel
from nltk.lm.smoothing import WittenBell
from nltk.util import ngrams

from .alignment import AlignedSentence
from .sentence import Sentence, lookup_form

Ngram = tuple[str, ...]

START, END = "<s>", "</s>"
# A rarer word stands for its POS tag, which says more about its place than its few contexts do.
_MIN_WORD_COUNT = 20
_UNSEEN_TAG_PROBABILITY = 1e-9
_CACHED_NGRAMS = 2**18


class _WittenBell(WittenBell):
    def _gamma(self, context: Ngram) -> float:
        """The same value as NLTK's, which walks all of a context's followers on every call."""
        followers = self.counts[context]
        return followers.B() / (followers.B() + followers.N())


class LanguageModel:
    """Built from the counts of the longest n-grams, over tokens `w:WORD` and `t:TAG`."""

    def __init__(self, order: int, counts: Mapping[Ngram, int]) -> None:
        self.order, self.counts = order, counts
        self._nltk = InterpolatedLanguageModel(_WittenBell, order)
        tables = self._nltk.counts
        for ngram, count in counts.items():
            tables.unigrams[ngram[-1]] += count
            for length in range(2, order + 1):
                tables[length][ngram[-length:-1]][ngram[-1]] += count
        self.start = self._known_suffix((START,) * (order - 1))
        self.advance = lru_cache(_CACHED_NGRAMS)(self._advance)

    @classmethod
    def learn(cls, corpus: Sequence[AlignedSentence], order: int) -> "LanguageModel":
        frequency = Counter(_word_token(word) for e in corpus for word in e.sentence.words)
        vocabulary = {token for token, count in frequency.items() if count >= _MIN_WORD_COUNT}
        counts: Counter[Ngram] = Counter()
        for example in corpus:
            tokens = _tokens(example.sentence, vocabulary)
            reordered = [tokens[word] for word in example.in_target_order()]
            counts.update(ngrams([*[START] * (order - 1), *reordered, END], order))
        return cls(order, counts)

    def tokens(self, sentence: Sentence) -> list[str]:
        return _tokens(sentence, self._nltk.counts.unigrams)

    def _advance(self, context: Ngram, token: str) -> tuple[float, Ngram]:
        """log p(token | context), and as much of the new context as can still matter."""
        probability = self._nltk.unmasked_score(token, context) or _UNSEEN_TAG_PROBABILITY
        return math.log(probability), self._known_suffix((*context, token))

    def _known_suffix(self, context: Ngram) -> Ngram:
        while context and context not in self._nltk.counts[len(context) + 1]:
            context = context[1:]
        return context


def _word_token(word: str) -> str:
    return f"w:{lookup_form(word)}"


def _tokens(sentence: Sentence, vocabulary: Container[str]) -> list[str]:
    return [
        token if token in vocabulary else f"t:{tag}"
        for token, tag in zip(map(_word_token, sentence.words), sentence.tags, strict=True)
    ]

"""Learn a model from an aligned corpus."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .alignment import AlignedSentence
from .chunker import Chunker
from .language_model import LanguageModel
from .metrics import can_be_scored
from .model import Model, Weights
from .progress import track
from .rules import learn_rules
from .tuning import CANDIDATES, tau_gains

MAX_RULE_LENGTH = 15
MAX_NGRAM_ORDER = 6
_HELD_OUT_SENTENCES = 1000
_MIN_FOLDS = 5


@dataclass(frozen=True)
class Settings:
    """`max_length` is in units; a rule that moves something needs `min_count` extractions."""

    max_length: int = 7
    min_count: int = 1
    ngram_order: int = 3
    pos_only: bool = False

    def __post_init__(self) -> None:
        if not 2 <= self.max_length <= MAX_RULE_LENGTH:
            raise ValueError(f"max length is {self.max_length}, not from 2 to {MAX_RULE_LENGTH}")
        if not 2 <= self.ngram_order <= MAX_NGRAM_ORDER:
            raise ValueError(f"n-gram order is {self.ngram_order}, not from 2 to {MAX_NGRAM_ORDER}")
        if self.min_count < 1:
            raise ValueError(f"min count is {self.min_count}, not 1 or more")


def learn(
    corpus: Sequence[AlignedSentence],
    settings: Settings | None = None,
    chunker: Chunker | None = None,
    progress: bool = False,
) -> Model:
    """Choose weights on held-out parts of `corpus`, then count on all of it.

    A `chunker` is kept in the model, for reading plain text later.
    """
    settings = settings or Settings()
    corpus = list(filter(can_be_scored, corpus))
    if not corpus:
        raise ValueError("no sentence has two aligned words, so there is nothing to learn")
    if settings.pos_only:
        corpus = [AlignedSentence(e.sentence.without_chunks(), e.links) for e in corpus]
    weights = _choose_weights(corpus, settings, progress)
    model = _count(corpus, settings, "counting all", progress)
    return replace(model, weights=weights, pos_only=settings.pos_only, chunker=chunker)


def _count(
    corpus: Sequence[AlignedSentence], settings: Settings, stage: str, progress: bool
) -> Model:
    return Model(
        learn_rules(track(corpus, stage, progress), settings.max_length, settings.min_count),
        LanguageModel.learn(corpus, settings.ngram_order),
    )


def _choose_weights(
    corpus: Sequence[AlignedSentence], settings: Settings, progress: bool
) -> Weights:
    """A large corpus spares one fold of about 1,000 sentences; a small one takes up to five."""
    folds = max(_MIN_FOLDS, len(corpus) // _HELD_OUT_SENTENCES)
    used_folds = min(_MIN_FOLDS, math.ceil(_HELD_OUT_SENTENCES * folds / len(corpus)))
    gains = np.zeros(len(CANDIDATES))
    for fold in range(used_folds):
        name = f"fold {fold + 1}/{used_folds}"
        rest = [example for index, example in enumerate(corpus) if index % folds != fold]
        model = _count(rest, settings, f"{name}, counting", progress)
        for example in track(corpus[fold::folds], f"{name}, choosing weights", progress):
            gains += tau_gains(model, example)
    return CANDIDATES[int(gains.argmax())]

"""The paper's accuracy, the output length that it does not punish, and BLEU."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rapidfuzz.distance import LCSseq
from sacrebleu import BLEU

from examples.nat.batches import Sentence


class Score(NamedTuple):
    accuracy: float  # longest common subsequence over reference length, the mean of all sentences
    length: float  # output tokens over reference tokens
    bleu: float


def as_text(sentences: Sequence[Sentence]) -> list[str]:
    return [" ".join(map(str, sentence)) for sentence in sentences]


def score(outputs: Sequence[Sentence], references: Sequence[Sentence]) -> Score:
    pairs = zip(outputs, references, strict=True)
    return Score(
        fmean(LCSseq.similarity(output, reference) / len(reference) for output, reference in pairs),
        sum(map(len, outputs)) / sum(map(len, references)),
        BLEU(tokenize="none").corpus_score(as_text(outputs), [as_text(references)]).score,
    )

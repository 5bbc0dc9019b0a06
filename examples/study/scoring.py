"""The paper's accuracy, and the output length that it does not punish."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from examples.nat.batches import Sentence


class Score(NamedTuple):
    accuracy: float  # longest common subsequence over reference length, the mean of all sentences
    length: float  # output tokens over reference tokens


def score(outputs: Sequence[Sentence], references: Sequence[Sentence]) -> Score:
    pairs = zip(outputs, references, strict=True)
    return Score(
        fmean(LCSseq.similarity(output, reference) / len(reference) for output, reference in pairs),
        sum(map(len, outputs)) / sum(map(len, references)),
    )

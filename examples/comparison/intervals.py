"""BLEU as a mean over seeds, and the paired bootstrap of a difference in it (Koehn 2004)."""

from collections.abc import Sequence

import numpy as np
from sacrebleu import BLEU

RESAMPLES = 1000
ORDERS = 4


def sentence_counts(outputs: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """A row a sentence: its two lengths, then its matched n-grams and all its n-grams, by order."""
    bleu = BLEU(tokenize="none", effective_order=True)  # else sacrebleu warns at each sentence
    pairs = zip(outputs, references, strict=True)
    scores = (bleu.sentence_score(output, [reference]) for output, reference in pairs)
    return np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores])


def bleu_of(summed_counts: np.ndarray) -> float:
    length, reference_length, *ngrams = summed_counts.tolist()
    matched, totals = ngrams[:ORDERS], ngrams[ORDERS:]
    return BLEU.compute_bleu(matched, totals, length, reference_length, smooth_method="exp").score


def paired_interval(system: np.ndarray, baseline: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the mean gain over seeds, from counts of (seeds, sentences, 10).

    Each resample draws the same sentences for both systems and for every seed.
    """
    sentences = system.shape[1]
    draws = np.random.default_rng(0).multinomial(sentences, [1 / sentences] * sentences, RESAMPLES)
    ours, theirs = (np.apply_along_axis(bleu_of, -1, draws @ both) for both in (system, baseline))
    low, high = np.quantile((ours - theirs).mean(axis=0), [0.025, 0.975])
    return low, high

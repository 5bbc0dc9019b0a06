"""NMLA (Shao and Feng 2022): the F1 of the target's bigrams against the output's expected ones."""

from collections import Counter
from itertools import pairwise
from math import inf, nan

import torch
from torch import Tensor
from torch.nn.functional import pad

from .batch import Batch, Example, Lengths, Scores
from .ctc import sequence_ctc


def bigram_counts(example: Example, blank: int) -> Tensor:
    """The expected matches, and the bigrams of the target and the output together."""
    if len(example.target) < 2:
        return example.scores[:0].sum().expand(2)
    p = example.log_probs().exp()
    previous = pad(p, (0, 0, 1, 0))[:-1]
    is_token = torch.arange(p.shape[1]) != blank
    length = (p * (1 - previous))[:, is_token].sum()
    bigrams = (length - 1 + p[:, blank].prod()).clamp(min=0)

    wanted = Counter(pairwise(example.target))
    first, second = torch.tensor(list(wanted)).T
    # The probability of each bigram's first token, and then one or more blanks.
    gap = expected = p[:0, first].sum(0)
    for last, frame in zip(previous[:, first], p, strict=True):
        expected = expected + (gap + (first != second) * last) * frame[second]
        gap = (gap + last) * frame[blank]
    matched = expected.clamp(max=torch.tensor(list(wanted.values()), dtype=p.dtype)).sum()
    return torch.stack([matched, len(example.target) - 1 + bigrams])


def nmla_loss(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    *,
    ctc_weight: float = 0.0,
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Tensor:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)

    def terms_of(example: Example) -> Tensor:
        """The two counts, and the weighted CTC loss, which also stands for NaN and infinity."""
        zero = example.scores[:0].sum()
        if example.is_poisoned([], whole_frames=True):
            return torch.stack([zero, zero, (example.scores * nan).sum()])
        ctc = sequence_ctc(example, blank) if ctc_weight else zero
        if ctc is None:
            return torch.stack([zero, zero, zero + (0 if zero_infinity else inf)])
        return torch.cat([bigram_counts(example, blank), ctc_weight * ctc[None]])

    def weighted_nmla(matched: Tensor, total: Tensor) -> Tensor:
        return (1 - ctc_weight) * (total - 2 * matched) / total.masked_fill(total == 0, 1)

    matched, total, ctc = torch.cat([batch.nothing, *map(terms_of, batch.examples)]).view(-1, 3).T
    nmla = weighted_nmla(matched, total)
    tokens = torch.tensor([len(example.target) for example in batch.examples], dtype=torch.int64)
    reduced = {
        "none": nmla + ctc,
        "sum": (nmla + ctc).sum(),
        "mean": (nmla + ctc / tokens.clamp(min=1)).sum() / max(len(tokens), 1),
        "token_mean": weighted_nmla(matched.sum(), total.sum())
        + ctc.sum() / tokens.sum().clamp(min=1),
    }
    return batch.result(reduced[reduction])

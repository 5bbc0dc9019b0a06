"""Greedy CTC decoding, and how many frames glancing reveals."""

from itertools import groupby

import torch
from torch import Tensor

from .batch import Lengths, Scores, without_targets


def ctc_greedy_decode(
    log_probs: Scores,
    input_lengths: Lengths = None,
    blank: int = 0,
    *,
    blank_penalty: float = 0.0,
    merge_repeats: bool = True,
    batch_first: bool = False,
    from_logits: bool = False,
) -> tuple[Tensor, Tensor]:
    batch = without_targets(log_probs, input_lengths, batch_first, False)
    tokens = torch.full((len(batch.examples), batch.frames), -1)
    for row, example in zip(tokens, batch.examples, strict=True):
        scores = example.scores.clone()
        scores[:, blank] -= blank_penalty
        best = scores.argmax(-1).tolist()
        merged = [label for label, _ in groupby(best)] if merge_repeats else best
        collapsed = [label for label in merged if label != blank]
        row[: len(collapsed)] = torch.tensor(collapsed)
    return batch.result(tokens), batch.result((tokens >= 0).sum(-1))


def glance_counts(predictions: Tensor, labels: Tensor, ratio: float) -> Tensor:
    """How many of each sequence's labelled frames `glance_mask` picks."""
    mismatches = ((labels >= 0) & (predictions != labels)).sum(-1)
    return (ratio * mismatches.double()).round().long()

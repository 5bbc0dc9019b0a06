"""What the aligners give. None of it is differentiable."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._core.readers import Fake, Reader, waits_for_lengths
from ._core.scores import Scores

_SHARED = "bool from_logits, Tensor? input_lengths, Tensor targets, Tensor? target_lengths"


class Alignment(NamedTuple):
    """What an aligner gives. A sequence with no alignment has -1 everywhere and a score of -inf.

    Args:
        labels: (B, T), each frame's class; -1 on padded and unmatched frames.
        target_index: (B, T), each frame's position in the target; -1 there and on blanks.
        score: (B,), the alignment's log-probability. It is not differentiable.

    Example:
        >>> labels, target_index, score = ctc_align(torch.eye(3)[[2, 2, 0, 1]].log(), [2, 1])
        >>> labels, target_index
        (tensor([2, 2, 0, 1]), tensor([ 0,  0, -1,  1]))
    """

    labels: Tensor
    target_index: Tensor
    score: Tensor


class Spans(NamedTuple):
    """Where each token lies. Padding, and a token that has no alignment, has -1, -1 and 0.

    Args:
        start: (B, S), each token's first frame.
        end: (B, S), the frame after its last.
        confidence: (B, S), its mean probability over those frames.

    Example:
        >>> spans = ctc_token_spans(torch.eye(3)[[2, 2, 0, 1]].log(), [2, 1])
        >>> (spans.end - spans.start) * 0.02  # seconds, at 50 frames a second
        tensor([0.0400, 0.0200])
    """

    start: Tensor
    end: Tensor
    confidence: Tensor


def _empty_alignment(
    scores: Scores, sizes: tuple[int, ...], _: dict[str, Any]
) -> tuple[Tensor, ...]:
    labels = scores.values.new_empty(sizes, dtype=torch.int64)
    return labels, torch.empty_like(labels), labels.new_empty(sizes[:-1], dtype=scores.real())


def empty_spans(
    scores: Scores, sizes: tuple[int, ...], arguments: dict[str, Any]
) -> tuple[Tensor, ...]:
    is_concatenated = len(sizes) == 2 and waits_for_lengths(arguments)
    width = (
        torch.library.get_ctx().new_dynamic_size()
        if is_concatenated
        else arguments["targets"].shape[-1]
    )
    start = scores.values.new_empty((*sizes[:-1], width), dtype=torch.int64)
    return start, torch.empty_like(start), torch.empty_like(start, dtype=scores.real())


def aligner(name: str, options: str = "", fake: Fake = _empty_alignment) -> Reader:
    """A binding made by `define_aligner`. `options` is the schema of the aligner's own options."""
    return Reader(name, f"{_SHARED}, {options}" if options else _SHARED, 3, fake, takes_shards=True)

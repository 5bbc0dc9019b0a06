"""Turns every call form into a list of unpadded sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

IMPOSSIBLE_BELOW = -1e6


class LinearScores(Protocol):
    """What the reference needs of a `Projection`."""

    @property
    def hidden(self) -> Tensor: ...
    @property
    def weight(self) -> Tensor: ...
    @property
    def bias(self) -> Tensor | None: ...


Scores = Tensor | LinearScores
Lengths = Tensor | Sequence[int] | int | None


@dataclass
class Example:
    """One sequence: its (frames, classes) scores in float64 and its target."""

    scores: Tensor
    target: list[int]
    from_logits: bool
    wildcard: int | None = None

    def log_probs(self) -> Tensor:
        if not self.from_logits:
            return self.scores
        dead = (self.scores == -inf).all(-1, keepdim=True)
        top, best = self.scores.masked_fill(dead, 0).max(-1, keepdim=True)
        shifted = self.scores - top
        # log_softmax would round a confident frame's cost to 0, by adding the rest to 1.
        return shifted - shifted.exp().scatter(-1, best, 0).sum(-1, keepdim=True).log1p()

    def columns(self, labels: list[int]) -> list[int]:
        return [-1 if label == self.wildcard else label for label in labels]

    def with_wildcard(self) -> Tensor:
        """The log-probabilities and then a column of zeros, which `columns` indexes."""
        return pad(self.log_probs(), (0, 1))

    def emissions(self, classes: list[int]) -> Tensor:
        """The (frames, len(classes)) log-probabilities of `classes`."""
        chosen = self.with_wildcard()[:, self.columns(classes)]
        return chosen.masked_fill(chosen < IMPOSSIBLE_BELOW, -inf)

    def inputs(self) -> Tensor:
        """All that gets a gradient, in one dimension."""
        return self.scores.flatten()

    def is_poisoned(self, classes: list[int], whole_frames: bool = False) -> bool:
        """Whether NaN or +inf is among the scores in use."""
        classes = [label for label in classes if label != self.wildcard]
        used = self.scores if self.from_logits or whole_frames else self.scores[:, classes]
        return not (used < inf).all()


def as_list(lengths: Lengths, default: list[int]) -> list[int]:
    return default if lengths is None else torch.as_tensor(lengths).reshape(-1).tolist()


def target_rows(targets: Tensor, target_lengths: Lengths) -> list[list[int]]:
    """The live part of each row of `targets`, or of a mask that is shaped like them."""
    if target_lengths is None:
        return torch.atleast_2d(targets).tolist()
    lengths = as_list(target_lengths, [])
    if targets.dim() == 2:
        return [row[:length].tolist() for row, length in zip(targets, lengths, strict=True)]
    ends = accumulate(lengths)
    return [targets[end - length : end].tolist() for end, length in zip(ends, lengths, strict=True)]


class Batch:
    """The examples of one call, and the shape, dtype and device that its results take."""

    def __init__(
        self,
        scores: Scores,
        targets: Tensor,
        input_lengths: Lengths,
        target_lengths: Lengths,
        batch_first: bool,
        from_logits: bool,
        mask: Tensor | None = None,
        wildcard: int | None = None,
    ) -> None:
        self.source = scores if isinstance(scores, Tensor) else scores.hidden
        sequences = batch_major(self.source, batch_first).double().cpu()
        from_logits = from_logits or not isinstance(scores, Tensor)
        # No scores at all, but part of the graph, so that an empty batch has a gradient too.
        self.nothing = project(scores, sequences[:0]).flatten()
        self.frames = sequences.shape[1]
        lengths = as_list(input_lengths, [self.frames] * len(sequences))
        rows = target_rows(targets, target_lengths)
        masks = None if mask is None else target_rows(mask, target_lengths)

        self.examples = []
        for index, (sequence, length, row) in enumerate(zip(sequences, lengths, rows, strict=True)):
            frames = sequence[:length]
            if masks is not None:
                positions = [position for position, chosen in enumerate(masks[index]) if chosen]
                frames = frames[[position for position in positions if position < length]]
                row = [row[position] for position in positions]
            target = [label for label in row if label >= 0]
            self.examples.append(Example(project(scores, frames), target, from_logits, wildcard))

    def result(self, values: Tensor) -> Tensor:
        """Per-sequence `values` as the caller gets them."""
        if values.is_floating_point() and self.source.dtype != torch.float64:
            values = values.float()
        values = values.to(self.source.device)
        return values[0] if self.source.dim() == 2 and values.dim() else values


def without_targets(
    scores: Scores, input_lengths: Lengths, batch_first: bool, from_logits: bool
) -> Batch:
    source = scores if isinstance(scores, Tensor) else scores.hidden
    targets = torch.empty(len(batch_major(source, batch_first)), 0)
    return Batch(scores, targets, input_lengths, None, batch_first, from_logits)


def project(scores: Scores, frames: Tensor) -> Tensor:
    """Applies the output layer of `scores`, if it has one."""
    if isinstance(scores, Tensor):
        return frames
    logits = frames @ scores.weight.double().cpu().T
    return logits if scores.bias is None else logits + scores.bias.double().cpu()


def batch_major(scores: Tensor, batch_first: bool) -> Tensor:
    if scores.dim() == 2:
        return scores[None]
    return scores if batch_first else scores.transpose(0, 1)

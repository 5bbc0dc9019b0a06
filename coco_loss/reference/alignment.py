"""What all aligners share."""

from collections.abc import Callable
from math import inf, nan
from typing import NamedTuple

import torch
from torch import Tensor

from .batch import Batch, Example

# For each frame, the position in the target that it emits, or -1.
Path = list[int]


class Alignment(NamedTuple):
    labels: Tensor
    target_index: Tensor
    score: Tensor


def path_labels(example: Example, path: Path, blank: int | None = None) -> list[int]:
    filler = -1 if blank is None else blank
    return [filler if index < 0 else example.target[index] for index in path]


def path_log_probs(example: Example, path: Path, blank: int | None = None) -> Tensor:
    """The log-probability of each frame that `path` gives a label."""
    labels = path_labels(example, path, blank)
    frames = [frame for frame, label in enumerate(labels) if label >= 0]
    return example.with_wildcard()[frames, example.columns([labels[frame] for frame in frames])]


@torch.no_grad()
def batch_alignment(
    batch: Batch, find_path: Callable[[Example], Path | None], blank: int | None = None
) -> Alignment:
    labels = torch.full((len(batch.examples), batch.frames), -1)
    target_index = labels.clone()
    score = torch.full((len(batch.examples),), -inf, dtype=torch.float64)
    for index, example in enumerate(batch.examples):
        if example.is_poisoned(example.target if blank is None else [blank, *example.target]):
            score[index] = nan
        elif (path := find_path(example)) is not None:
            labels[index, : len(path)] = torch.tensor(path_labels(example, path, blank))
            target_index[index, : len(path)] = torch.tensor(path)
            score[index] = path_log_probs(example, path, blank).sum()
    return Alignment(batch.result(labels), batch.result(target_index), batch.result(score))

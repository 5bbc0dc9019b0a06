"""Masks, gathers and optional imports that the peers share."""

import importlib
from functools import cache
from types import ModuleType

import torch
from torch import Tensor


@cache
def optional_module(name: str) -> ModuleType | None:
    """The module, or None if it is missing or was built for another torch."""
    try:
        return importlib.import_module(name)
    except (ImportError, OSError):
        return None


def within(lengths: Tensor, size: int, device: torch.device) -> Tensor:
    """(B, size), true before each sequence's length."""
    return torch.arange(size, device=device) < lengths.to(device, non_blocking=True)[:, None]


def gather_classes(log_probs: Tensor, classes: Tensor, sparse_grad: bool = False) -> Tensor:
    """(B, T, K) scores of `classes`, which is (B, T, K), or (B, 1, K) for every frame alike."""
    classes = classes.clamp_min(0).expand(-1, len(log_probs), -1)
    # Gathering in memory order spares the backward pass a transposing copy of size V.
    if log_probs.stride(0) < log_probs.stride(1):
        return log_probs.transpose(0, 1).gather(2, classes, sparse_grad=sparse_grad)
    return log_probs.gather(2, classes.transpose(0, 1), sparse_grad=sparse_grad).transpose(0, 1)


def label_scores(log_probs: Tensor, labels: Tensor, sparse_grad: bool = False) -> Tensor:
    """(B, T) score of each frame's label, and 0 where the label is -1."""
    scores = gather_classes(log_probs, labels[..., None], sparse_grad)[..., 0]
    return scores.where(labels >= 0, 0)


def mean_per_token(losses: Tensor, target_lengths: Tensor) -> Tensor:
    return (losses / target_lengths.to(losses.device, non_blocking=True).clamp_min(1)).mean()

"""Sentence pairs as padded tensors, grouped by length, in an order that a seed fixes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

BLANK = 0  # also pads: no word of either language has this id

Sentence = list[int]


class Pair(NamedTuple):
    source: Sentence
    target: Sentence


class Batch(NamedTuple):
    """Tokens are (B, longest); lengths are (B,) and stay on the host, where reading is free."""

    source: Tensor
    source_lengths: Tensor
    target: Tensor
    target_lengths: Tensor


def pad(sentences: Sequence[Sentence], device: torch.device) -> tuple[Tensor, Tensor]:
    lengths = [len(sentence) for sentence in sentences]
    tokens = np.full((len(sentences), max(lengths)), BLANK, dtype=np.int64)
    for row, sentence in zip(tokens, sentences, strict=True):
        row[: len(sentence)] = sentence
    return torch.from_numpy(tokens).to(device), torch.tensor(lengths)


def unpad(tokens: Tensor, lengths: Tensor) -> list[Sentence]:
    return [row[:length] for row, length in zip(tokens.tolist(), lengths.tolist(), strict=True)]


def collate(pairs: Sequence[Pair], device: torch.device) -> Batch:
    sources, targets = zip(*pairs, strict=True)
    return Batch(*pad(sources, device), *pad(targets, device))


def group_by_length(
    lengths: Sequence[int], batch_tokens: int, rng: np.random.Generator | None = None
) -> list[list[int]]:
    """Indices of like length, at most `batch_tokens` a group with padding; `rng` breaks ties."""
    order = range(len(lengths)) if rng is None else rng.permutation(len(lengths)).tolist()
    groups: list[list[int]] = []
    for index in sorted(order, key=lengths.__getitem__):
        if not groups or (len(groups[-1]) + 1) * lengths[index] > batch_tokens:
            groups.append([])
        groups[-1].append(index)
    return groups


def shuffled_epochs(pairs: Sequence[Pair], batch_tokens: int, seed: int) -> Iterator[list[Pair]]:
    """Endless batches. The order follows from the seed alone, so resuming is skipping ahead."""
    if not pairs:
        raise ValueError("there are no sentence pairs to train on")
    lengths = [len(pair.source) for pair in pairs]
    for epoch in itertools.count():
        rng = np.random.default_rng([seed, epoch])
        groups = group_by_length(lengths, batch_tokens, rng)
        for group in rng.permutation(len(groups)):
            yield [pairs[index] for index in groups[group]]

"""The Directed Acyclic Transformer (Huang et al. 2022). With token i and frames k < j from 1:

    alpha_1(j) = [j = 1] p_1(y_1)
    alpha_i(j) = p_j(y_i) * sum over k of alpha_{i-1}(k) * exp(links[k, j])
    loss       = -log alpha_S(T)

The aligner and Viterbi decoding take the maximum in place of the sum.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from math import inf

import torch
from torch import Tensor

from .alignment import Alignment, Path, batch_alignment
from .batch import IMPOSSIBLE_BELOW, Batch, Example, Lengths, Scores, without_targets
from .objective import batch_loss


@dataclass
class LinkedExample(Example):
    """`given_links` is (frames, frames)."""

    given_links: Tensor = field(kw_only=True)

    def links(self) -> Tensor:
        is_read = torch.ones_like(self.given_links, dtype=torch.bool).triu(1)
        return self.given_links.masked_fill(~is_read | (self.given_links < IMPOSSIBLE_BELOW), -inf)

    def is_poisoned(self, classes: list[int], whole_frames: bool = False) -> bool:
        return super().is_poisoned(classes, whole_frames) or not (self.links() < inf).all()

    def inputs(self) -> Tensor:
        read = self.given_links[tuple(torch.ones_like(self.given_links).triu(1).nonzero().T)]
        return torch.cat([super().inputs(), read])


def with_links(batch: Batch, links: Tensor) -> Batch:
    given = (links if links.dim() == 3 else links[None]).double().cpu()
    batch.nothing = batch.nothing + given[:0].flatten()
    batch.examples = [
        LinkedExample(
            **vars(example), given_links=own[: len(example.scores), : len(example.scores)]
        )
        for example, own in zip(batch.examples, given, strict=True)
    ]
    return batch


def log_sum(terms: Tensor) -> Tensor:
    """Over the first dimension, with a gradient of 0 where there is nothing to sum."""
    is_empty = (terms == -inf).all(0)
    return terms.masked_fill(is_empty, 0).logsumexp(0).masked_fill(is_empty, -inf)


def sweep(emissions: Tensor, links: Tensor, combine: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """log alpha for each token, from (frames, tokens) emissions."""
    rows = [emissions[:, 0].masked_fill(torch.arange(len(emissions)) > 0, -inf)]
    for column in emissions.T[1:]:
        rows.append(combine(rows[-1][:, None] + links) + column)
    return rows


def best_sweep(emissions: Tensor, links: Tensor) -> list[Tensor]:
    return sweep(emissions, links, lambda terms: terms.amax(0))


def trace_back(rows: list[Tensor], links: Tensor) -> list[int]:
    """The frames of the best path that ends with the last row."""
    frames = [len(links) - 1]
    for row in reversed(rows[:-1]):
        frames.append(int((row + links[:, frames[-1]]).argmax()))
    return frames[::-1]


def sequence_dag(example: Example) -> Tensor | None:
    assert isinstance(example, LinkedExample)
    if not (len(example.scores) and example.target):
        return None if len(example.scores) or example.target else example.inputs().sum()
    score = sweep(example.emissions(example.target), example.links(), log_sum)[-1][-1]
    return None if score == -inf else -score


def dag_path(example: Example) -> Path | None:
    assert isinstance(example, LinkedExample)
    if not (len(example.scores) and example.target):
        return None if len(example.scores) or example.target else []
    rows = best_sweep(example.emissions(example.target), example.links())
    if rows[-1][-1] == -inf:
        return None
    frames = trace_back(rows, example.links())
    return [frames.index(t) if t in frames else -1 for t in range(len(example.scores))]


def look_ahead(best: Tensor, links: Tensor) -> list[int]:
    frames = [0]
    while frames[-1] < len(best) - 1:
        score, frame = (links[frames[-1]] + best).max(0)
        if not score.isfinite():
            return []
        frames.append(int(frame))
    return frames


def viterbi(best: Tensor, links: Tensor, length_penalty: float) -> list[int]:
    if not (links < inf).all():
        return []
    rows = best_sweep(best[:, None].expand(-1, len(best)), links)
    scores = [float(row[-1]) / n**length_penalty for n, row in enumerate(rows, 1)]
    return trace_back(rows[: scores.index(max(scores)) + 1], links) if max(scores) > -inf else []


def dag_loss(
    log_probs: Scores,
    links: Tensor,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    return batch_loss(
        with_links(batch, links), sequence_dag, None, reduction, zero_infinity, label_smoothing
    )


@torch.no_grad()
def dag_align(
    log_probs: Scores,
    links: Tensor,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    labels, target_index, score = batch_alignment(with_links(batch, links), dag_path)
    link_scores = torch.zeros(len(batch.examples), dtype=torch.float64)
    for index, (example, path) in enumerate(
        zip(batch.examples, torch.atleast_2d(target_index), strict=True)
    ):
        assert isinstance(example, LinkedExample)
        for step in pairwise((path >= 0).nonzero().flatten().tolist()):
            link_scores[index] += example.given_links[step]
    return Alignment(labels, target_index, score + batch.result(link_scores))


@torch.no_grad()
def dag_decode(
    log_probs: Scores,
    links: Tensor,
    input_lengths: Lengths = None,
    *,
    method: str = "lookahead",
    length_penalty: float = 1.0,
    batch_first: bool = False,
    from_logits: bool = False,
) -> tuple[Tensor, Tensor]:
    batch = with_links(without_targets(log_probs, input_lengths, batch_first, from_logits), links)
    tokens = torch.full((len(batch.examples), batch.frames), -1)
    for row, example in zip(tokens, batch.examples, strict=True):
        assert isinstance(example, LinkedExample)
        if not (len(example.scores) and (example.scores < inf).all()):
            continue
        best, classes = example.emissions(list(range(example.scores.shape[1]))).max(1)
        if method == "viterbi":
            frames = viterbi(best, example.links(), length_penalty)
        else:
            frames = look_ahead(best, example.links()) if best[0] > -inf else []
        collapsed = [label for label, _ in groupby(classes[frames].tolist())]
        row[: len(collapsed)] = torch.tensor(collapsed)
    return batch.result(tokens), batch.result((tokens >= 0).sum(-1))

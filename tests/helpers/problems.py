"""Seeded inputs for the losses and aligners."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

import coco_loss

PADDING = -100
FLOAT_DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
REDUCTIONS = ("none", "sum", "mean", "token_mean")
LOSSES = ("ctc_loss", "coco_loss", "axe_loss", "oaxe_loss", "modified_oaxe_loss")
ALIGNERS = ("ctc_align", "oaxe_align", "modified_oaxe_align")
DIFFERENTIABLE = (*LOSSES, "coco_terms")
CALLS = (*DIFFERENTIABLE, *ALIGNERS)
WITH_BLANK = ("ctc_loss", "coco_loss", "axe_loss", "coco_terms", "ctc_align")


@dataclass(frozen=True, eq=False)
class Problem:
    """The first four arguments of a call. With a `weight`, `scores` holds hidden states."""

    scores: Tensor
    targets: Tensor
    input_lengths: Tensor | None = None
    target_lengths: Tensor | None = None
    weight: Tensor | None = None
    bias: Tensor | None = None

    def but(self, **changes):
        return replace(self, **changes)

    def tensors(self):
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def floats(self):
        """The scores, and the weight and bias where there are any."""
        named = self.tensors()
        return {name: named[name] for name in ("scores", "weight", "bias") if name in named}

    def map_floats(self, change):
        return self.but(**{name: change(value) for name, value in self.floats().items()})

    def to(self, device):
        return self.but(**{name: value.to(device) for name, value in self.tensors().items()})

    def arguments(self):
        scores = self.scores
        if self.weight is not None:
            scores = coco_loss.Projection(scores, self.weight, self.bias)
        return scores, self.targets, self.input_lengths, self.target_lengths

    def select(self, sequences):
        return self.but(
            scores=self.scores[:, sequences],
            targets=self.targets[sequences],
            input_lengths=self.input_lengths[sequences],
            target_lengths=self.target_lengths[sequences],
        )

    def padded_frames(self):
        """Bool (T, B)."""
        return torch.arange(len(self.scores))[:, None] >= self.input_lengths

    def concatenated(self):
        return self.but(targets=self.targets[self.targets != PADDING])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=seeded(seed)).to(dtype)


def problem_with_lengths(input_lengths, target_lengths, classes=7, *, seed=0, blank=0, scale=1.0):
    """Normal float32 scores and uniform labels, padded to the longest sequence."""
    frames, tokens = max(input_lengths, default=0), max(target_lengths, default=0)
    batch = len(input_lengths)
    input_lengths = torch.as_tensor(input_lengths, dtype=torch.int64)
    target_lengths = torch.as_tensor(target_lengths, dtype=torch.int64)
    labels = torch.randint(classes - 1, (batch, tokens), generator=seeded(seed))
    labels += labels >= blank
    labels[torch.arange(tokens) >= target_lengths[:, None]] = PADDING
    scores = scale * normal(frames, batch, classes, seed=seed)
    return Problem(scores, labels, input_lengths, target_lengths)


def ragged_problem(frames=12, batch=4, classes=7, tokens=5, *, dtype=torch.float32, **options):
    """The first sequence has the full lengths, and the others down to about two thirds of them."""
    shares = [1 - index / (3 * batch) for index in range(batch)]
    input_lengths = [round(frames * share) for share in shares]
    target_lengths = [int(tokens * share) for share in shares]
    problem = problem_with_lengths(input_lengths, target_lengths, classes, **options)
    return problem.but(scores=problem.scores.to(dtype))


def with_projection(problem, width=6, seed=0):
    """`problem` with hidden states and an output layer in place of its scores."""
    frames, batch, classes = problem.scores.shape
    return problem.but(
        scores=normal(frames, batch, width, seed=seed),
        weight=normal(classes, width, seed=seed + 1) / width**0.5,
        bias=normal(classes, seed=seed + 2),
    ).map_floats(lambda tensor: tensor.to(problem.scores.dtype))


def with_ties(problem):
    """`problem` with its scores rounded to a few whole numbers."""
    return problem.but(scores=-problem.scores.abs().round())


def with_wildcards(problem, wildcard, share=0.3):
    """`problem` with about this share of its tokens replaced by `wildcard`."""
    chosen = torch.rand(problem.targets.shape, generator=seeded()) < share
    return problem.but(
        targets=problem.targets.masked_fill(chosen & (problem.targets >= 0), wildcard)
    )


def per_sequence(name, **options):
    """The options under which the call `name` gives one result for each sequence."""
    return {"reduction": "none", **options} if name in LOSSES else options

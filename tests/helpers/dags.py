"""Seeded inputs for the DAG's calls, which take links after the scores."""

from dataclasses import dataclass
from math import inf

import torch
from torch import Tensor

import coco_loss
from tests.helpers.problems import Problem, normal, problem_with_lengths


@dataclass(frozen=True, eq=False)
class DagProblem(Problem):
    links: Tensor | None = None

    def floats(self):
        return {**super().floats(), "links": self.links}

    def arguments(self):
        scores, *labels = super().arguments()
        return scores, self.links, *labels

    def read_links(self):
        """Bool (B, T, T)."""
        frames = torch.arange(self.links.shape[-1])
        return (frames[:, None] < frames) & (frames < self.input_lengths[:, None, None])

    def normalised(self):
        """With each frame's links summing to 1."""
        is_read = self.read_links()
        links = self.links.masked_fill(~is_read, -inf).log_softmax(2)
        return self.but(links=links.where(is_read, 0))


def dag_problem(input_lengths, target_lengths, classes=7, *, seed=0, scale=1.0):
    """Normal logits, and links that are the log-softmax of normal ones."""
    problem = problem_with_lengths(input_lengths, target_lengths, classes, seed=seed, scale=scale)
    frames, batch, _ = problem.scores.shape
    links = scale * normal(batch, frames, frames, seed=seed + 1)
    return DagProblem(**vars(problem), links=links).normalised()


def with_links(problem):
    """Any problem, with links made from its scores on their own device."""
    first, second = problem.scores[..., 0].T, problem.scores[..., 1].T
    return DagProblem(**vars(problem), links=first[:, :, None] * second[:, None] - 1)


def decode(problem, module=coco_loss, **options):
    scores, links, _, input_lengths, _ = problem.arguments()
    return module.dag_decode(scores, links, input_lengths, **options)

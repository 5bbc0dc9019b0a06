"""Runs every shard of a vocabulary in this process, so that any back end can be tested."""

from dataclasses import dataclass, field

import torch

import coco_loss
from coco_loss._core.scores import Scores
from coco_loss._core.shards import Shard
from tests.helpers.checks import evaluate

# The sums, and then what label smoothing needs.
MOST_EXCHANGES = 2


@dataclass(frozen=True)
class ReplayedShard(Shard):
    """Records what it sends, and receives what all shards sent in the run before."""

    totals: list = field(default_factory=list)
    sent: list = field(default_factory=list)

    def exchange(self, parcels):
        self.sent.append(parcels.clone())
        if self.totals:
            parcels.copy_(self.totals[len(self.sent) - 1])


def run_on_shards(name, problem, count, **options):
    """What `run` gives. Each repetition makes one more of the exchanges right."""
    _, batch, classes = problem.scores.shape
    parts, totals = problem.scores.chunk(count, 2), []

    def run_shard(shard):
        def call(scores, *labels):
            return getattr(coco_loss, name)(Scores(scores, shard=shard), *labels, **options)

        return evaluate(call, problem.but(scores=parts[shard.place]))

    for _ in range(MOST_EXCHANGES + 1):
        shards = [
            ReplayedShard(classes, place * parts[0].shape[2], place, count, None, batch, (), totals)
            for place in range(count)
        ]
        outcomes = [run_shard(shard) for shard in shards]
        totals = [sum(parcels) for parcels in zip(*(shard.sent for shard in shards), strict=True)]
    # Only the scores' gradient has their shape.
    return tuple(
        torch.cat(each, 2) if each[0].shape == parts[0].shape else each[-1]
        for each in zip(*outcomes, strict=True)
    )

"""Sets up the contest for each job in `bench.cases.JOBS`."""

import torch

from bench.cases import Case
from bench.contest import Contest
from bench.jobs import (
    alignment,
    assignment,
    dag,
    decoding,
    detection,
    fixed_cost,
    gather,
    graph,
    losses,
    nmla,
    projection,
)

BUILDERS = {
    **dict.fromkeys(losses.LOSSES, losses.contest),
    **dict.fromkeys(alignment.ALIGNERS, alignment.contest),
    **dict.fromkeys(nmla.CTC_WEIGHTS, nmla.contest),
    **dict.fromkeys(graph.ENTRIES, graph.contest),
    "gather": gather.contest,
    "dag": dag.loss_contest,
    "dag-align": dag.align_contest,
    **dict.fromkeys(dag.DECODERS, dag.decoding_contest),
    "greedy-decode": decoding.greedy_contest,
    "glance-mask": decoding.glance_contest,
    "projection": projection.contest,
    "projection-unreduced": projection.contest,
    "projection-unmerged": projection.contest,
    "assignment": assignment.contest,
    "detr-matcher": detection.contest,
    "fixed-cost": fixed_cost.contest,
}


def make_contest(case: Case, device: torch.device) -> Contest:
    return BUILDERS[case.job](case, device)

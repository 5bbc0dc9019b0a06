"""Batched linear assignment. Each solver returns its own format: converting it is not timed."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest, Disagreement
from bench.inputs import make_costs
from bench.jobs import common
from bench.peers.common import optional_module

BATCHED_SOLVERS = {"lapx": ("lap", "lapjvr_batch"), "lapcpp": ("lapcpp", "lapjv_batch")}
# The others solve float32 problems in float32, which can miss the optimum by a few roundings.
TOTAL_TOLERANCE = 1e-5


def _as_numpy(cost: Tensor) -> np.ndarray:
    return cost.to("cpu", torch.promote_types(cost.dtype, torch.float32)).numpy()


def _scipy_loop(cost: Tensor) -> tuple[tuple[np.ndarray, ...], ...]:
    return tuple(zip(*map(linear_sum_assignment, _as_numpy(cost)), strict=True))


def _totals(cost: np.ndarray, result: Any) -> Tensor:
    """From each row's column, or from lists of matched rows and of their columns."""
    if isinstance(result, Tensor):
        chosen = result.cpu().numpy()
        result = [np.flatnonzero(row >= 0) for row in chosen], [row[row >= 0] for row in chosen]
    totals = []
    for matrix, rows, columns in zip(cost, *result, strict=True):
        if not len(rows) == len(set(columns)) == min(matrix.shape):
            raise Disagreement("an assignment is incomplete or uses a column twice")
        totals.append(matrix[rows, columns].sum(dtype=np.float64))
    return torch.tensor(totals)


def contest(case: Case, device: torch.device) -> Contest:
    cost = make_costs(case, device)
    # Checking for infeasible matrices waits for the GPU, so a compiled graph leaves it out.
    ours = partial(coco_loss.linear_assignment, check=case.call != "compiled")
    contenders = [Contender(OURS, common.as_called(case, ours)), Contender("scipy", _scipy_loop)]
    if solve := common.gpu_solver(device):
        contenders.append(Contender("triton", solve))
    for name, (package, function) in BATCHED_SOLVERS.items():
        solve = getattr(optional_module(package), function, None)
        if solve and device.type == "cpu":
            options = {"extend_cost": True, "return_cost": False}
            run = partial(solve, **options, n_threads=torch.get_num_threads())
            contenders.append(Contender(name, run, _as_numpy, own_threads=True))

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        totals = partial(_totals, _as_numpy(cost))
        agreement.require_close("a total", totals(result), totals(expected), TOTAL_TOLERANCE)
        return {}

    return Contest(cost, contenders, check)

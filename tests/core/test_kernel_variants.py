"""Takes the shim and the sanitizers through every CUDA kernel that is compiled.

A GPU picks its kernel by the padded shape, so short sequences with long padding reach the ones for
sizes that outgrow shared memory.
"""

from functools import partial

import pytest
import torch
from torch.nn.functional import pad

import coco_loss
from tests.helpers.checks import assert_close, run
from tests.helpers.problems import FLOAT_DTYPES, ragged_problem, with_ties
from tests.helpers.shards import run_on_shards
from tests.helpers.workloads import KERNEL_WORKLOADS, WORKLOADS
from tools.cuda_report.launches import compiled_kernels, log_of

MATCHING = ["coco_loss", "oaxe_loss", "assignment"]
# The real frames and tokens, the padded ones, and the workloads that they take to other kernels.
SHAPES = [
    ((12, 5), (12, 5), KERNEL_WORKLOADS),
    ((70, 40), (70, 40), [*MATCHING, "dag"]),
    ((128, 40), (128, 40), MATCHING),
    ((300, 70), (300, 70), MATCHING),
    ((600, 20), (600, 20), MATCHING),
    ((600, 20), (8000, 20), MATCHING),
    ((90, 70), (1000, 1000), ["ctc_align", "unmerged path", "axe_loss"]),
    ((90, 70), (2000, 70), ["nmla"]),
    ((90, 70), (5000, 5000), ["ctc_align", "unmerged path"]),
    ((90, 70), (90, 60000), ["axe_loss"]),
    ((4200, 5), (4200, 5), ["coco_loss", "unmerged loss"]),
    ((20, 5), (20, 12000), ["graph loss", "graph path"]),
    ((20, 5), (4200, 5), ["graph loss"]),
    ((20, 5), (4200, 6000), ["graph loss"]),
    ((300, 40), (29200, 29200), ["ctc_loss", "unmerged loss"]),
]


def on_shape(workload, real, padded, dtype, device):
    problem = ragged_problem(real[0], 4 if real[0] < 20 else 1, 9, real[1], dtype=dtype)
    problem = problem.but(
        scores=pad(problem.scores, (0, 0, 0, 0, 0, padded[0] - real[0])),
        targets=pad(problem.targets, (0, padded[1] - real[1]), value=-1),
    )
    return WORKLOADS[workload](problem.to(device))


def on_sliced_classes(dtype, device):
    """Rows of an odd length start at every alignment, and the gradient's rows at others."""
    problem = ragged_problem(16, 1, 303, 3, dtype=dtype).to(device)
    problem = problem.but(scores=problem.scores[..., 1:-2], targets=problem.targets % 299 + 1)
    results = WORKLOADS["decoding"](problem)
    for from_logits in (False, True):
        for smoothing in (0, 0.1):
            results += run("ctc_loss", problem, from_logits=from_logits, label_smoothing=smoothing)
    return results


def on_tiles(classes, dtype, device):
    """Only rows of whole packets are read as such."""
    problem = ragged_problem(6, 2, classes, 3, dtype=dtype).to(device)
    return run("nmla_loss", problem, ctc_weight=0.5, from_logits=True)


def on_beam_search(dtype, device, frames=6):
    scores = ragged_problem(6, 1, 303, 3, dtype=dtype).scores.to(device)
    return coco_loss.ctc_beam_decode(scores, [frames], beam=4, from_logits=True)


def on_shards(dtype, device):
    problem = ragged_problem(dtype=dtype).to(device)
    return run_on_shards("ctc_loss", problem, 2, from_logits=True, label_smoothing=0.1)


def on_ties(frames, device):
    problem = with_ties(ragged_problem(frames, 1, 9, 40)).to(device)
    return *run("modified_oaxe_align", problem), *WORKLOADS["assignment"](problem)


CASES = {
    **{
        f"{workload} {padded} {dtype}": partial(on_shape, workload, real, padded, dtype)
        for real, padded, workloads in SHAPES
        for workload in workloads
        for dtype in (torch.float32, torch.float64)
    },
    **{f"sliced {dtype}": partial(on_sliced_classes, dtype) for dtype in FLOAT_DTYPES},
    **{
        f"tiles {classes} {dtype}": partial(on_tiles, classes, dtype)
        for classes in (520, 521)
        for dtype in FLOAT_DTYPES
    },
    **{f"beam {dtype}": partial(on_beam_search, dtype) for dtype in FLOAT_DTYPES},
    **{f"shards {dtype}": partial(on_shards, dtype) for dtype in (torch.float32, torch.float64)},
    **{f"ties {frames}": partial(on_ties, frames) for frames in (40, 128, 300, 600)},
}


@pytest.mark.sanitizer
@pytest.mark.cuda_sources
@pytest.mark.parametrize("case", CASES)
def test_variant_agrees_with_the_cpu(case, device, use_kernels):
    actual = CASES[case](device)
    use_kernels("baseline")
    assert_close(actual, CASES[case]("cpu"))


@pytest.mark.toolchain
@pytest.mark.parametrize("on_large_gpu", [False, True], ids=["shim", "H100"])
def test_the_cases_reach_every_kernel(on_large_gpu):
    # No kernel runs for a log, so the host must have no frame's candidates to search.
    calls = [
        partial(case, "cpu", frames=0) if name.startswith("beam") else partial(case, "cpu")
        for name, case in CASES.items()
    ]
    logs = [log_of(call, on_large_gpu=on_large_gpu) for call in calls]
    reached = {kernel for log in logs for kernel in log.kernels}
    assert reached == compiled_kernels(), "add a workload, or a shape above"

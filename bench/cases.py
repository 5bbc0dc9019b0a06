"""Which rows there are. Imports no torch, so the command line can set its environment first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple


class Shape(NamedTuple):
    """For assignment, `tokens` counts rows, `frames` columns, and `classes` is 0."""

    batch: int
    frames: int
    tokens: int
    classes: int = 0

    def __str__(self) -> str:
        sizes = self if self.classes else (self.batch, self.tokens, self.frames)
        return "x".join(map(str, sizes))


def parse_shape(text: str) -> Shape:
    """BxTxSxV, or BxNxM for assignment."""
    parts = text.split("x")
    if len(parts) not in (3, 4) or not all(part.isdecimal() and int(part) for part in parts):
        raise ValueError(f"expected positive sizes as BxTxSxV, or BxNxM for assignment: {text!r}")
    if len(parts) == 3:
        batch, rows, columns = map(int, parts)
        return Shape(batch, columns, rows)
    shape = Shape(*map(int, parts))
    if shape.tokens > shape.frames or shape.classes < 3:
        raise ValueError(f"every target must be alignable, which needs S <= T and V >= 3: {text!r}")
    return shape


WORKLOADS = {
    "tiny": Shape(8, 32, 14, 1_000),
    "nat": Shape(64, 64, 28, 32_768),
    "nat-long": Shape(8, 512, 220, 8_192),
    "asr-char": Shape(32, 500, 150, 32),
    "asr-bpe": Shape(32, 400, 80, 1_024),
    "draft": Shape(800, 6, 3, 32_000),
    "diffusion": Shape(1, 1_536, 1_024, 126_000),
    "dag": Shape(16, 256, 32, 32_768),
    "dag-small": Shape(16, 256, 32, 1_024),
    "dag-long": Shape(1, 1_024, 128, 8_192),
    "minimal": Shape(1, 2, 1, 3),
}
# A peer takes up to seconds a call on these, so by default a job runs one kind of logits there.
SLOW_WORKLOADS = ("nat", "nat-long", "draft", "dag", "dag-long")
GPU_BATCH = {"nat": 256, "nat-long": 32, "diffusion": 4, "dag-long": 16}
MATRICES = ("1x3x3", "512x32x32", "512x30x64", "64x128x128", "208x100x300", "8x512x512")

LOGIT_KINDS = ("untrained", "random", "peaked")
DTYPES = ("float32", "bfloat16", "float16", "float64")
LAYOUTS = ("time-major", "batch-first", "sliced", "class-strided")
CALLS = ("function", "module", "compiled")


@dataclass(frozen=True)
class Job:
    """What a job runs on when the command line does not say."""

    logits: tuple[str, ...]
    workloads: tuple[str, ...] = ("tiny", "nat", "nat-long", "asr-char", "asr-bpe")
    is_loss: bool = True

    def logits_on(self, workload: str) -> tuple[str, ...]:
        """Where one kind must stand for all, it is not the peaked one, which slows torch most."""
        return ("random",) if workload in SLOW_WORKLOADS and self.logits[1:] else self.logits


_WITH_DRAFT = (*Job.workloads, "draft")
_FEW_WORKLOADS = ("tiny", "asr-bpe")
_DAG_WORKLOADS = ("dag-small", "dag-long")
JOBS = {
    "ctc": Job(LOGIT_KINDS, _WITH_DRAFT),
    "coco": Job(LOGIT_KINDS, _WITH_DRAFT),
    "oaxe": Job(("untrained",)),
    "modified-oaxe": Job(("peaked",)),
    "axe": Job(("random",)),
    "ctc-smoothed": Job(("random",), _FEW_WORKLOADS),
    "ctc-unmerged": Job(("random",)),
    "oaxe-min-prob": Job(("peaked",), _FEW_WORKLOADS),
    "oaxe-mask": Job(("random",), _FEW_WORKLOADS),
    "nmla": Job(("random",)),
    "nmla-ctc": Job(("random",), ("tiny", "nat")),
    "graph-chain": Job(("random",)),
    "graph-lattice": Job(("random",), ("tiny", "nat", "asr-char", "asr-bpe")),
    "graph-references": Job(("random",), ("nat", "asr-bpe")),
    "gather": Job(("random",)),
    "dag": Job(LOGIT_KINDS, ("tiny", "dag", "dag-small", "dag-long")),
    "ctc-align": Job(("peaked",), is_loss=False),
    "oaxe-align": Job(("untrained",), is_loss=False),
    "modified-oaxe-align": Job(("random",), _FEW_WORKLOADS, is_loss=False),
    "dag-align": Job(("peaked",), _DAG_WORKLOADS, is_loss=False),
    "dag-lookahead": Job(("peaked",), _DAG_WORKLOADS, is_loss=False),
    "dag-viterbi": Job(("peaked",), _DAG_WORKLOADS, is_loss=False),
    "greedy-decode": Job(("peaked",), is_loss=False),
    "glance-mask": Job(("random",), _FEW_WORKLOADS, is_loss=False),
    "projection": Job(("random",), ("nat",)),
    "projection-unreduced": Job(("random",), ("asr-bpe",)),
    "projection-unmerged": Job(("random",), ("asr-bpe",)),
    "assignment": Job(LOGIT_KINDS, MATRICES, is_loss=False),
    # Images x queries x the most boxes x classes.
    "detr-matcher": Job(("random",), ("2x100x10x92", "8x100x40x92", "8x300x40x92"), is_loss=False),
    "fixed-cost": Job(("random",), ("minimal",)),
}


@dataclass(frozen=True)
class Case:
    job: str
    workload: str
    shape: Shape
    logits: str = "random"
    dtype: str = DTYPES[0]
    layout: str = LAYOUTS[0]
    call: str = CALLS[0]
    backward: bool = True
    hidden: int = 512

    def variation(self) -> str:
        """How the case departs from the plain one."""
        plain = Case(self.job, self.workload, self.shape)
        options = ("dtype", "layout", "call")
        words = [getattr(self, o) for o in options if getattr(self, o) != getattr(plain, o)]
        if JOBS[self.job].is_loss and not self.backward:
            words.append("forward")
        if self.job == "oaxe-mask":
            words.append("T=S")
        if self.hidden != plain.hidden:
            words.append(f"H={self.hidden}")
        return " ".join(words)

    def applicable(self) -> "Case":
        """Resets the options that mean nothing to this job, so that no row claims them."""
        case, plain = self, Case(self.job, self.workload, self.shape)
        if not JOBS[self.job].is_loss:
            case = replace(case, backward=False)
        if self.job == "gather" or not JOBS[self.job].is_loss:
            case = replace(case, call=self.call.replace("module", plain.call))
        if self.job == "detr-matcher":
            case = replace(case, dtype=plain.dtype, layout=plain.layout, call=plain.call)
        if not self.job.startswith("projection"):
            case = replace(case, hidden=plain.hidden)
        if self.job in ("assignment", "glance-mask", "fixed-cost"):
            case = replace(case, layout=plain.layout)
        if self.job in ("glance-mask", "fixed-cost"):
            case = replace(case, dtype=plain.dtype)
        return case


def workload_shape(name: str, on_gpu: bool) -> Shape:
    shape = WORKLOADS.get(name) or parse_shape(name)
    return shape._replace(batch=GPU_BATCH[name]) if on_gpu and name in GPU_BATCH else shape


def workload_cases(
    jobs: Sequence[str], workloads: Sequence[str], logits: Sequence[str], on_gpu: bool
) -> list[Case]:
    """An empty filter stands for each job's own default."""
    cases = []
    for job in jobs or JOBS:
        for name in workloads or JOBS[job].workloads:
            shape = workload_shape(name, on_gpu)
            if (job == "assignment") == (shape.classes == 0):
                dtype = "bfloat16" if on_gpu and job.startswith("projection") else DTYPES[0]
                kinds = logits or JOBS[job].logits_on(name)
                cases += [Case(job, name, shape, kind, dtype) for kind in kinds]
    return cases


def in_running_order(cases: Iterable[Case]) -> list[Case]:
    """Drops repeats, and brings together the rows that can share their random logits."""
    groups: dict[tuple[Shape, str], list[Case]] = {}
    for case in dict.fromkeys(case.applicable() for case in cases):
        groups.setdefault((case.shape, case.logits), []).append(case)
    return [case for group in groups.values() for case in group]

"""What a call asks for, apart from its tensors."""

import functools
import math
from typing import NamedTuple

import torch

# Each kind's native Lattice and Matching.
_SOLVERS = {
    "ctc": (1, 0),
    "axe": (2, 0),
    "best_path": (3, 0),
    "greedy": (4, 0),
    "oaxe": (0, 1),
    "modified_oaxe": (0, 2),
    "coco": (1, 2),
}
LOSSES = ("ctc", "axe", "oaxe", "modified_oaxe", "coco")
ALIGNERS = ("best_path", "greedy", "oaxe", "modified_oaxe")
SCALAR_REDUCTIONS = ("sum", "mean", "token_mean")
REDUCTIONS = ("none", *SCALAR_REDUCTIONS)
# In the order of the native Reduction. "terms" keeps CoCO's two terms apart.
_REDUCTION_CODES = (*REDUCTIONS, "terms")


class Options(NamedTuple):
    kind: str
    blank: int | None
    batch_first: bool
    from_logits: bool
    reduction: str = "none"
    zero_infinity: bool = False
    label_smoothing: float = 0.0
    ctc_weight: float = 0.5
    delta: float = 1.0
    min_prob: float = 0.0
    matmul_dtype: torch.dtype | None = None  # a Projection's, under autocast


OPTIONS_SCHEMA = (
    "str kind, int? blank, bool batch_first, bool from_logits, str reduction, bool zero_infinity, "
    "float label_smoothing, float ctc_weight, float delta, float min_prob, ScalarType? matmul_dtype"
)


class NativeOptions(NamedTuple):
    lattice: int
    matching: int
    reduction: int
    blank: int
    from_logits: bool
    zero_infinity: bool
    lattice_weight: float
    label_smoothing: float
    delta: float
    min_prob: float


def check_reduction(reduction: str, allowed: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in allowed:
        raise ValueError(f"reduction must be one of {REDUCTIONS}, not {reduction!r}")


@functools.lru_cache(maxsize=256)
def to_native(options: Options, kinds: tuple[str, ...]) -> NativeOptions:
    """Checks `options`, whose kind must be among `kinds`."""
    if options.kind not in kinds:
        raise ValueError(f"kind must be one of {kinds}, not {options.kind!r}")
    check_reduction(options.reduction, _REDUCTION_CODES)
    for name in ("label_smoothing", "ctc_weight", "min_prob"):
        if not 0 <= getattr(options, name) <= 1:
            raise ValueError(f"{name} must be in [0, 1], not {getattr(options, name)}")
    if not 0 <= options.delta < math.inf:
        raise ValueError(f"delta must be finite and not negative, not {options.delta}")
    lattice, matching = _SOLVERS[options.kind]
    if lattice and options.blank is None:
        raise TypeError("blank must be an integer, not None")
    weight = options.ctc_weight if lattice and matching else float(lattice != 0)
    return NativeOptions(
        lattice if weight > 0 else 0,
        matching if weight < 1 else 0,
        _REDUCTION_CODES.index(options.reduction),
        -1 if options.blank is None else options.blank,
        options.from_logits,
        options.zero_infinity,
        weight,
        options.label_smoothing,
        options.delta,
        options.min_prob,
    )

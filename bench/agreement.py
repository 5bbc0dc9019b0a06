"""Whether two results are the same answer, allowing for rounding and for ties."""

import torch
from torch import Tensor

from bench.contest import Disagreement

# Wide enough for the peers: optax multiplies in TF32 on a GPU, and torch's float32 CTC drifts
# over thousands of frames.
VALUE_TOLERANCE = 1e-3
# Equally good matchings give different spans, and drop different terms under `min_prob`.
TIED_VALUE_TOLERANCE = 3e-2
GRADIENT_TOLERANCE = 1e-3
# The share of frames that may take another, equally good, label.
TIED_FRAMES = 0.25


def require_close(what: str, actual: Tensor, expected: Tensor, tolerance: float) -> None:
    """Relative to each expected value, or absolute where that is below 1."""
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    error = ((actual - expected).abs() / expected.abs().clamp_min(1)).max().item()
    if not error <= tolerance:
        raise Disagreement(f"{what} is off by {error:.2g}, more than {tolerance:.2g}")


def require_equal(what: str, actual: Tensor, expected: Tensor) -> None:
    if not torch.equal(actual.cpu(), expected.cpu()):
        raise Disagreement(f"{what} differ")


def require_similar(what: str, actual: Tensor, expected: Tensor, tolerance: float) -> None:
    """Relative to the norm of the whole."""
    error = ((actual.float() - expected.float()).norm() / expected.float().norm()).item()
    if not error <= tolerance:
        raise Disagreement(f"{what} is off by {error:.2g} of its norm, more than {tolerance:.2g}")


def require_few_differ(what: str, differs: Tensor, counted: Tensor, ties: bool) -> None:
    """`differs` and `counted` have an element a frame."""
    different, total = int(differs.sum()), int((counted | differs).sum())
    if different > (TIED_FRAMES * total if ties else 0):
        raise Disagreement(f"{what} differs in {different} of {total} frames")


def require_gradient(actual: Tensor, exact: Tensor, dtype: torch.dtype, ties: bool) -> None:
    """Both are (T, B, V) gradients of the sequences' own losses, so of order 1."""
    if not actual.isfinite().all():
        raise Disagreement("the gradient is not finite")
    size = exact.abs().amax(2)
    tolerance = GRADIENT_TOLERANCE + 2 * torch.finfo(dtype).eps * size.clamp_min(1)
    differs = (actual - exact).abs().amax(2) > tolerance
    require_few_differ("the gradient", differs, size > tolerance, ties)

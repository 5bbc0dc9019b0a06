"""Which frames of an alignment to reveal to the decoder (Qian et al. 2021)."""

import math

import torch
from torch import Tensor

from ._arguments import require_tensor
from ._backend import check_integers
from .alignment import Alignment


def glance_mask(
    predictions: Tensor,
    alignment: Alignment | Tensor,
    ratio: float,
    *,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Picks `round(ratio * mismatches)` labelled frames of each sequence at random.

    `predictions` is (B, T), each frame's predicted class, and `mismatches` counts the labelled
    frames where it differs from the alignment. `alignment` may also be just its labels.
    """
    labels = alignment.labels if isinstance(alignment, Alignment) else alignment
    for tensor, name in ((predictions, "predictions"), (labels, "alignment")):
        require_tensor(tensor, name)
        check_integers(tensor, name)
    if predictions.shape != labels.shape or labels.dim() == 0:
        raise ValueError(
            f"predictions must be (B, T) like the alignment, {tuple(labels.shape)}, not {tuple(predictions.shape)}"
        )
    if not 0 <= ratio < math.inf:
        raise ValueError(f"ratio must be finite and not negative, not {ratio}")
    labelled = labels >= 0
    mismatches = (labelled & (predictions != labels)).sum(-1, keepdim=True, dtype=torch.float64)
    if generator is None:
        noise = torch.rand(labels.shape, device=labels.device)
    else:
        noise = torch.rand(labels.shape, device=generator.device, generator=generator).to(
            labels.device
        )
    order = noise.masked_fill(~labelled, 2).argsort(-1)
    picked = torch.arange(labels.shape[-1], device=labels.device) < (ratio * mismatches).round()
    return torch.empty_like(labelled).scatter(-1, order, picked) & labelled

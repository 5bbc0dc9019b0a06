"""Which frames of an alignment to reveal to the decoder (Qian et al. 2020)."""

import torch
from torch import Tensor

from ._core.arguments import as_tensor
from ._core.dispatch import Operation
from ._core.private_torch import is_watched
from .alignment import Alignment

_glance_mask = Operation(
    "glance_mask",
    "Tensor predictions, Tensor labels, Tensor noise, Tensor ratio",
    1,
    lambda predictions, labels, *_: labels.new_empty(labels.shape, dtype=torch.bool),
)


def glance_mask(
    predictions: Tensor,
    alignment: Alignment | Tensor,
    ratio: float,
    *,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Picks `round(ratio * mismatches)` labelled frames of each sequence at random, to be shown to
    the decoder (Qian et al. 2020).

    Args:
        predictions: (B, T), each frame's predicted class.
        alignment: An `Alignment`, or its labels. `mismatches` counts the labelled frames where the
            prediction differs.
        ratio: The frames to pick for each mismatch.
        generator: The source of the randomness, in place of torch's default.

    Returns:
        Bool, (B, T).

    Example:
        >>> glance_mask(torch.tensor([[5, 5, 3, 5]]), torch.tensor([[1, 2, 3, -1]]), 0.5).sum()
        tensor(1)
    """
    labels = alignment.labels if isinstance(alignment, Alignment) else alignment
    as_tensor(labels, "alignment")
    if generator is None:
        noise = torch.rand(labels.shape, dtype=torch.float32, device=labels.device)
    else:
        noise = torch.rand(
            labels.shape, dtype=torch.float32, device=generator.device, generator=generator
        ).to(labels.device)
    picked = None if is_watched() else _glance_mask.kernel(predictions, labels, noise, ratio)
    if picked is not None:
        return picked
    # As a tensor, a ratio that is annealed at every step does not recompile a graph.
    ratio_tensor = torch.ones((), dtype=torch.float64, device="cpu") * ratio
    return _glance_mask(predictions, labels, noise, ratio_tensor)

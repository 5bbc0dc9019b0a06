"""The small table that the losses work on, for writing others in plain torch."""

from typing import Any

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.backward import Backward
from ._core.differentiable import Differentiable
from ._core.scores import Projection


class _Gather(Differentiable):
    def result_shape(
        self, batch_and_frames: tuple[int, ...], arguments: dict[str, Any]
    ) -> tuple[int, ...]:
        return (*batch_and_frames, *arguments["classes"].shape[-1:])


_gather_log_probs = _Gather(
    "gather_log_probs",
    "Tensor classes",
    Backward("gather_log_probs_backward", "bool batch_first, bool from_logits"),
)


def gather_log_probs(
    log_probs: Tensor | Projection,
    classes: Targets,
    input_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Tensor:
    """Each frame's log-probabilities of chosen classes, without a full log-softmax.

    A loss in plain torch that starts from these gets the fused passes over the vocabulary.

    Args:
        classes: (B, K), or (K,) for one sequence. They may repeat.

    Returns:
        (B, T, K), differentiable: float32, or float64 for float64 scores. Padded frames and
        negative classes give 0.

    Example:
        >>> logits = torch.tensor([[1.0, 1.0, 2.0]]).log()
        >>> gather_log_probs(logits, [2, 0], from_logits=True).exp()
        tensor([[0.5000, 0.2500]])
    """
    return _gather_log_probs(log_probs, batch_first, from_logits, input_lengths, classes)

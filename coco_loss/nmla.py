"""NMLA, the bigram matching loss for CTC models (Shao and Feng 2022)."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.backward import Backward
from ._core.differentiable import Differentiable
from ._core.losses import LossModule
from ._core.scores import Projection, Scores


class _Nmla(Differentiable):
    def result_shape(
        self, batch_and_frames: tuple[int, ...], arguments: dict[str, Any]
    ) -> tuple[int, ...]:
        return () if self.is_scalar(arguments) else batch_and_frames[:-1]

    def is_scalar(self, arguments: dict[str, Any]) -> bool:
        return arguments["reduction"] != "none"

    def _takes_gradients_early(
        self, scores: Scores, wanted: Sequence[bool], arguments: Sequence[Any]
    ) -> bool:
        """With summed counts, one sequence's gradient depends on all the others."""
        pools = self.parameters.by_name(arguments)["reduction"] == "token_mean"
        return not pools and super()._takes_gradients_early(scores, wanted, arguments)


_nmla_loss = _Nmla(
    "nmla_loss",
    "Tensor targets, Tensor? target_lengths, str reduction, bool zero_infinity, int blank, "
    "float ctc_weight",
    Backward("nmla_loss_backward", "bool batch_first, bool from_logits"),
)


def nmla_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    *,
    ctc_weight: float = 0.0,
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Tensor:
    """1 minus the F1 of the target's bigrams against those expected of the collapsed output.

    It fine-tunes a model that CTC has trained. A target of under two tokens costs 0.

    Args:
        reduction: "none", "sum", "mean" over the batch, or "token_mean", which takes one F1 from
            the batch's summed counts.
        ctc_weight: Gives `(1 - ctc_weight) * nmla_loss + ctc_weight * ctc_loss`, each reduced in
            its own way, from one pass over the scores.
        zero_infinity: A sequence that is too short for the CTC term costs 0 instead of `inf`.

    Returns:
        {loss}

    Example:
        >>> log_probs = torch.eye(5)[[1, 0, 2, 2, 3]].log()  # it says 1 2 3
        >>> nmla_loss(log_probs, [1, 2, 4])  # one of the two bigrams
        tensor(0.5000)
    """
    return _nmla_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        reduction,
        zero_infinity,
        blank,
        ctc_weight,
    )


class NMLALoss(LossModule):
    """`nmla_loss` as a module. It takes the options here, and the tensors when it is called.

    Example:
        >>> criterion = NMLALoss(ctc_weight=0.1, from_logits=True, reduction="none")
        >>> criterion(torch.randn(8, 2, 5), [[1, 2, 4], [3, 3]]).shape
        torch.Size([2])
    """

    _function = staticmethod(nmla_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        *,
        ctc_weight: float = 0.0,
        zero_infinity: bool = False,
        batch_first: bool = False,
        from_logits: bool = False,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            ctc_weight=ctc_weight,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
        )

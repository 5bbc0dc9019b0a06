"""The losses as modules. Each keeps its function's options as attributes."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from . import losses
from ._arguments import Lengths, Projection
from ._options import check_reduction


class _Loss(nn.Module):
    _function: Callable[..., Tensor]

    def __init__(self, **options: Any) -> None:
        super().__init__()
        check_reduction(options["reduction"])
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def forward(
        self,
        log_probs: Tensor | Projection,
        targets: Tensor,
        input_lengths: Lengths = None,
        target_lengths: Lengths = None,
    ) -> Tensor:
        return self._function(log_probs, targets, input_lengths, target_lengths, **self._options())

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._options().items())


class CTCLoss(_Loss):
    """`ctc_loss` as a module, in place of `torch.nn.CTCLoss`."""

    _function = staticmethod(losses.ctc_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )


class CoCOLoss(_Loss):
    """`coco_loss` as a module."""

    _function = staticmethod(losses.coco_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        ctc_weight: float = 0.1,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            ctc_weight=ctc_weight,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )


class AXELoss(_Loss):
    """`axe_loss` as a module."""

    _function = staticmethod(losses.axe_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        delta: float = 1.0,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            delta=delta,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )


class OAXELoss(_Loss):
    """`oaxe_loss` as a module. `mask` goes to each call."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        min_prob: float = 0.0,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            min_prob=min_prob,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

    def forward(
        self,
        log_probs: Tensor | Projection,
        targets: Tensor,
        input_lengths: Lengths = None,
        target_lengths: Lengths = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        return losses.oaxe_loss(
            log_probs, targets, input_lengths, target_lengths, mask=mask, **self._options()
        )


class ModifiedOAXELoss(_Loss):
    """`modified_oaxe_loss` as a module."""

    _function = staticmethod(losses.modified_oaxe_loss)

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

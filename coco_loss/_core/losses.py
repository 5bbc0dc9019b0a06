"""What all losses share, as operations and as modules."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from .arguments import Lengths, Targets, as_reduction
from .backward import Backward
from .differentiable import Differentiable
from .scores import Projection

_BACKWARD = Backward("loss_backward", "bool batch_first, bool from_logits, float label_smoothing")
_SHARED = (
    "Tensor targets, Tensor? target_lengths, float label_smoothing, str reduction, "
    "bool zero_infinity"
)


class Loss(Differentiable):
    """A binding made by `define_loss`. `options` is the schema of the loss's own options, and
    `terms` the leading dimension of a result whose terms stay apart."""

    def __init__(self, name: str, options: str = "", terms: tuple[int, ...] = ()) -> None:
        super().__init__(name, f"{_SHARED}, {options}" if options else _SHARED, _BACKWARD)
        self._terms = terms

    def result_shape(
        self, batch_and_frames: tuple[int, ...], arguments: dict[str, Any]
    ) -> tuple[int, ...]:
        return () if self.is_scalar(arguments) else (*self._terms, *batch_and_frames[:-1])

    def is_scalar(self, arguments: dict[str, Any]) -> bool:
        return arguments["reduction"] != "none"


class LossModule(nn.Module):
    """Keeps its function's options as attributes."""

    _function: Callable[..., Tensor]

    def __init__(self, **options: Any) -> None:
        super().__init__()
        as_reduction(options["reduction"])
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def forward(
        self,
        log_probs: Tensor | Projection,
        targets: Targets,
        input_lengths: Lengths = None,
        target_lengths: Lengths = None,
    ) -> Tensor:
        return self._function(log_probs, targets, input_lengths, target_lengths, **self._options())

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._options().items())

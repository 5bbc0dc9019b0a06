"""Converts what callers may pass into what the kernels and the schemas take."""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Lengths = Tensor | Sequence[int] | int | None
Targets = Tensor | Sequence[int] | Sequence[Sequence[int] | Tensor]
Converter = Callable[[Any, str], Any]

REDUCTIONS = ("none", "sum", "mean", "token_mean")
_PADDING = -100


def as_tensor(value: object, name: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
    if value.layout is not torch.strided or value.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    return value


def _on_host(values: Any, name: str) -> Tensor:
    try:
        return torch.tensor(values, device="cpu")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise TypeError(
            f"{name} must be a tensor or a sequence of 64-bit integers: {error}"
        ) from error


def as_lengths(lengths: Lengths, name: str) -> Tensor:
    if not isinstance(lengths, Tensor):
        lengths = _on_host(lengths, name)
    return lengths if as_tensor(lengths, name).dim() == 1 else lengths.reshape(-1)


def _is_row(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def as_targets(targets: Any, name: str) -> Tensor:
    """A list of rows becomes a tensor with negative padding."""
    if isinstance(targets, Tensor):
        return as_tensor(targets, name)
    if not (isinstance(targets, (list, tuple)) and any(map(_is_row, targets))):
        return _on_host(targets, name)
    if not all(map(_is_row, targets)):
        raise TypeError(f"{name} must list labels or rows of labels, but it mixes the two")
    if all(
        isinstance(row, Tensor) and row.dtype is torch.int64 and row.dim() == 1 for row in targets
    ):
        return pad_sequence(list(targets), batch_first=True, padding_value=_PADDING)
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in targets]
    width = max(map(len, rows))
    return _on_host([[*row, *[_PADDING] * (width - len(row))] for row in rows], name)


def as_integer(value: int, name: str) -> int:
    try:
        value = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not -(2**63) <= value < 2**63:
        raise ValueError(f"{name} is {value}, which does not fit in 64 bits")
    return value


def as_number(value: float | Tensor, name: str) -> float:
    """A plain float: a tensor could change, or expect a gradient, after it was read."""
    if isinstance(value, (float, numbers.Real)) or (
        isinstance(value, Tensor)
        and value.numel() == 1
        and not (value.requires_grad or value.is_complex())
    ):
        return float(value)
    raise TypeError(f"{name} must be a number that needs no gradient, not {value!r}")


def as_reduction(value: str, name: str = "reduction") -> str:
    if value not in REDUCTIONS:
        raise ValueError(f"{name} must be one of {REDUCTIONS}, not {value!r}")
    return value


def _as_flag(value: object, _: str) -> bool:
    return bool(value)


_BY_TYPE: dict[str, Converter] = {
    "Tensor": as_tensor,
    "int": as_integer,
    "float": as_number,
    "bool": _as_flag,
}
_BY_NAME: dict[str, Converter] = {
    "reduction": as_reduction,
    "targets": as_targets,
    "classes": as_targets,
}


class Parameters:
    """Part of a schema, such as "int blank, Tensor? mask"."""

    def __init__(self, schema: str) -> None:
        self.schema = schema
        declared = [parameter.split() for parameter in schema.split(",")]
        self.names = tuple(name for _, name in declared)
        self._optional = tuple(kind.endswith("?") for kind, _ in declared)
        self._converters = tuple(
            as_lengths
            if name.endswith("lengths")
            else _BY_NAME.get(name) or _BY_TYPE[kind.rstrip("?")]
            for kind, name in declared
        )

    def convert(self, arguments: Sequence[Any]) -> list[Any]:
        each = zip(arguments, self.names, self._optional, self._converters, strict=True)
        return [
            None if optional and value is None else convert(value, name)
            for value, name, optional, convert in each
        ]

    def by_name(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.names, arguments, strict=True))

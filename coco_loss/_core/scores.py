"""A call's scores: a tensor, or hidden states with the output layer that makes them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .arguments import as_tensor
from .native import native
from .private_torch import is_watched
from .shards import Shard

SCHEMA = "Tensor log_probs, Tensor? weight, Tensor? bias, ScalarType? matmul_dtype"


@dataclass(frozen=True)
class Projection:
    """Stands for `F.linear(hidden, weight, bias)` wherever scores are accepted.

    The logits are made a chunk at a time and never exist in full, and the result is exact. A
    Projection implies `from_logits=True`.

    Args:
        hidden: Laid out as the scores would be, with the hidden size H in place of V.
        weight: (V, H).
        bias: (V,), or `None`.

    Example:
        >>> head, hidden = torch.nn.Linear(16, 1000), torch.randn(50, 2, 16)
        >>> loss = ctc_loss(Projection(hidden, head.weight, head.bias), [[7, 8], [9]])
        >>> torch.allclose(loss, ctc_loss(head(hidden), [[7, 8], [9]], from_logits=True))
        True
    """

    hidden: Tensor
    weight: Tensor
    bias: Tensor | None = None


class Scores(NamedTuple):
    """All but `shard` are the operators' first arguments. Their sizes may be symbolic."""

    values: Tensor
    weight: Tensor | None = None
    bias: Tensor | None = None
    matmul_dtype: torch.dtype | None = None  # a Projection's, under autocast
    shard: Shard | None = None  # if these are one process's part of DTensors

    def tensors(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        return self.values, self.weight, self.bias

    def requiring_grad(self) -> list[bool]:
        return [tensor is not None and tensor.requires_grad for tensor in self.tensors()]

    def are_plain(self) -> bool:
        return all(tensor is None or native.is_plain(tensor) for tensor in self.tensors())

    def are_distributed(self) -> bool:
        # The module is slow to import, and whoever has a DTensor has done it.
        module = sys.modules.get("torch.distributed.tensor")
        return module is not None and any(
            isinstance(part, module.DTensor) for part in self.tensors()
        )

    def skip_dispatcher(self) -> bool:
        """A shard has no operator, since it talks to other processes."""
        return self.shard is not None or (not is_watched() and self.are_plain())

    def dtype(self) -> torch.dtype:
        """Of the logits."""
        return self.values.dtype if self.weight is None else self.matmul_dtype or self.values.dtype

    def real(self) -> torch.dtype:
        """What they are computed in."""
        return torch.float64 if self.dtype() is torch.float64 else torch.float32

    def classes(self) -> int:
        return self.values.shape[-1] if self.weight is None else self.weight.shape[0]

    def batch_and_frames(self, batch_first: bool) -> tuple[int, ...]:
        """(B, T), or (T,) for one sequence."""
        sizes = tuple(self.values.shape[:-1])
        if len(sizes) not in (1, 2):
            raise ValueError(
                f"log_probs must be (T, B, V), (B, T, V) or (T, V), not {tuple(self.values.shape)}"
            )
        return sizes if batch_first else sizes[::-1]

    def new_gradients(self, wanted: Sequence[bool]) -> list[Tensor | None]:
        """Zeroed sums for the wanted gradients. The output layer's are at least float32."""
        if len(wanted) != len(self.tensors()):
            raise ValueError(
                f"wanted must have a flag for each of hidden, weight and bias: {wanted}"
            )
        dtypes = None, self.real(), self.real()
        return [
            torch.zeros_like(tensor, dtype=dtype) if want and tensor is not None else None
            for tensor, dtype, want in zip(self.tensors(), dtypes, wanted, strict=True)
        ]


def as_scores(log_probs: Tensor | Projection | Scores) -> Scores:
    if isinstance(log_probs, Scores):
        return log_probs
    if not isinstance(log_probs, Projection):
        return Scores(as_tensor(log_probs, "log_probs"))
    hidden = as_tensor(log_probs.hidden, "Projection: hidden")
    weight = as_tensor(log_probs.weight, "Projection: weight")
    bias = None if log_probs.bias is None else as_tensor(log_probs.bias, "Projection: bias")
    device = hidden.device.type
    # As for F.linear, autocast leaves float64 alone.
    autocast = (
        device in ("cpu", "cuda")
        and torch.is_autocast_enabled(device)
        and hidden.dtype is not torch.float64
    )
    return Scores(hidden, weight, bias, torch.get_autocast_dtype(device) if autocast else None)


def call_on_shards(*arguments: Any) -> Any:
    from . import dtensors

    return dtensors.call(*arguments)

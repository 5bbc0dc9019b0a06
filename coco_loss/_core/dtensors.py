"""Calls on torch's DTensors. Each process runs the call on its own shard of the scores.

One dimension of the mesh may divide the classes, and any others the batch. What is laid out in
another way is redistributed first, but for the scores' classes, which are never gathered.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributed import tensor as dt
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate
from torch.nn.utils.rnn import pad_sequence

from .arguments import Parameters
from .readers import waits_for_lengths
from .scores import Scores
from .shards import Shard

_FSDP_ADVICE = (
    "Projection: weight is a DTensor, but hidden is not on its mesh. Under FSDP each process has "
    "other data, and weight.full_tensor() would give a wrong gradient: call the loss inside the "
    "forward of the module that owns the output layer, where its weight is whole. If every process "
    "has the same hidden, pass DTensor.from_local(hidden, weight.device_mesh)."
)


class _Arrived(torch.autograd.Function):
    """The kernels need plain tensors, where torch may hand over one that is still being sent."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return _arrived(values).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _arrived(gradients[0])


def _arrived(values: Any) -> Tensor:
    return values.wait() if hasattr(values, "wait") else values


class _SumOverBatch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, share: Tensor, shard: Shard) -> Tensor:
        total = share.clone()
        shard.sum_over_batch(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None


def _splits(placement: Placement, tensor: Tensor, dim: int) -> bool:
    return type(placement) is dt.Shard and placement.dim % tensor.dim() == dim % tensor.dim()


class _Layout:
    """Which dimensions of the mesh divide the classes and the batch."""

    def __init__(self, scores: Scores, batch_first: bool) -> None:
        values, weight = scores.values, scores.weight
        if not isinstance(values, DTensor) or (
            isinstance(weight, DTensor) and weight.device_mesh != values.device_mesh
        ):
            raise ValueError(
                _FSDP_ADVICE
                if isinstance(weight, DTensor)
                else "Projection: bias is a DTensor, but hidden is not"
            )
        self.mesh = values.device_mesh
        self.batch_and_frames = scores.batch_and_frames(batch_first)
        self.is_batched = values.dim() == 3
        self.batch_dim = 0 if batch_first else 1
        name, classes, dim = ("log_probs", values, -1) if weight is None else ("weight", weight, 0)
        placements = getattr(classes, "placements", ())
        self.class_axes = [at for at, each in enumerate(placements) if _splits(each, classes, dim)]
        is_strided = any(type(each).__name__ == "_StridedShard" for each in placements)
        if len(self.class_axes) > 1 or is_strided:
            raise ValueError(
                f"{name} may divide its classes along one mesh dimension, but is {placements}"
            )
        self.batch_axes = [
            at
            for at, each in enumerate(values.placements)
            if self.is_batched
            and at not in self.class_axes
            and _splits(each, values, self.batch_dim)
        ]

    def placements(self, by_class: Placement, by_batch: Placement) -> list[Placement]:
        return [
            by_class
            if at in self.class_axes
            else by_batch
            if at in self.batch_axes
            else Replicate()
            for at in range(self.mesh.ndim)
        ]

    def local(
        self,
        tensor: Tensor,
        by_class: Placement,
        by_batch: Placement,
        *,
        is_used_in_part: bool = False,
    ) -> Tensor:
        """A plain tensor stands for the same values on every process. If each uses it for only part
        of the work, its gradient is the sum of theirs."""
        if not isinstance(tensor, DTensor):
            if not self.batch_axes and not is_used_in_part:
                return tensor
            tensor = DTensor.from_local(
                tensor, self.mesh, self.placements(Replicate(), Replicate())
            )
        summed = [
            Partial() if is_used_in_part and each.is_replicate() else each
            for each in (by_class, by_batch)
        ]
        placed = tensor.redistribute(self.mesh, self.placements(by_class, by_batch))
        return _Arrived.apply(placed.to_local(grad_placements=self.placements(*summed)))

    def shard(self, classes: int) -> Shard:
        place, count, group = 0, 1, None
        for axis in self.class_axes:
            place, count, group = (
                self.mesh.get_local_rank(axis),
                self.mesh.size(axis),
                self.mesh.get_group(axis),
            )
        # DTensor divides as torch.chunk does.
        first = min(place * -(-classes // count), classes)
        batch_groups = tuple(map(self.mesh.get_group, self.batch_axes))
        return Shard(
            classes, first, place, count, group, math.prod(self.batch_and_frames[:-1]), batch_groups
        )

    def local_scores(self, scores: Scores) -> Scores:
        """A process that is left without classes gets one that is masked."""
        shard, by_batch = self.shard(scores.classes()), dt.Shard(self.batch_dim)
        is_empty = shard.first_class == shard.classes > 0
        if scores.weight is None:
            values = self.local(scores.values, dt.Shard(scores.values.dim() - 1), by_batch)
            return Scores(
                F.pad(values, (0, 1), value=-math.inf) if is_empty else values, shard=shard
            )
        hidden = self.local(scores.values, Replicate(), by_batch, is_used_in_part=True)
        weight, bias = (
            None
            if part is None
            else self.local(part, dt.Shard(0), Replicate(), is_used_in_part=True)
            for part in (scores.weight, scores.bias)
        )
        if is_empty and weight is not None:
            bias = F.pad(weight.new_empty(0) if bias is None else bias, (0, 1), value=-math.inf)
            weight = F.pad(weight, (0, 0, 0, 1))
        return Scores(hidden, weight, bias, scores.matmul_dtype, shard)

    def local_arguments(self, named: dict[str, Any]) -> list[Any]:
        """Every tensor among them starts with the batch."""
        if self.batch_axes and waits_for_lengths(named):
            named = named | _padded(named)
        batch = self.batch_and_frames[0]
        for name, value in named.items():
            if self.batch_axes and isinstance(value, Tensor) and value.shape[:1] != (batch,):
                raise ValueError(
                    f"{name} is {tuple(value.shape)}, but the processes have {batch} sequences "
                    "together: pass all of them, or a DTensor that is sharded like the batch"
                )
        return [
            self.local(value, Replicate(), dt.Shard(0)) if isinstance(value, Tensor) else value
            for value in named.values()
        ]

    def distributed(self, result: Tensor, batch_dim: int) -> DTensor:
        shape = list(result.shape)
        if self.batch_axes:
            shape[batch_dim] = self.batch_and_frames[0]
        whole = torch.empty(shape, device="meta")
        placements = self.placements(Replicate(), dt.Shard(batch_dim))
        return DTensor.from_local(
            result, self.mesh, placements, shape=whole.shape, stride=whole.stride()
        )

    def replicated_loss(self, loss: Tensor, shard: Shard) -> DTensor:
        """A scalar is this process's share. Anything else ends in the batch."""
        everywhere = self.placements(Replicate(), Replicate())
        if loss.dim() == 0:
            return DTensor.from_local(_SumOverBatch.apply(loss, shard), self.mesh, everywhere)
        return self.distributed(loss, loss.dim() - 1).redistribute(self.mesh, everywhere)


def _whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _padded(named: dict[str, Any]) -> dict[str, Tensor]:
    lengths = _whole(named["target_lengths"]).tolist()
    if min(lengths, default=0) < 0 or sum(lengths) != len(named["targets"]):
        raise ValueError(
            f"target_lengths must add up to the {len(named['targets'])} concatenated targets"
        )
    flat = {
        name: _whole(named[name]) for name in ("targets", "mask") if named.get(name) is not None
    }
    return {
        name: pad_sequence(list(values.split(lengths)), batch_first=True)
        if lengths
        else values.reshape(0, 0)
        for name, values in flat.items()
    }


@torch.compiler.disable
def call(
    run: Callable[..., Any],
    scores: Scores,
    parameters: Parameters,
    arguments: Sequence[Any],
) -> Any:
    """run(scores, *arguments) on this process's shard, with its results as DTensors."""
    named = parameters.by_name(arguments)
    layout = _Layout(scores, named["batch_first"])
    local = layout.local_scores(scores)
    assert local.shard is not None
    results = run(local, *layout.local_arguments(named))
    if not isinstance(results, Tensor):
        return tuple(layout.distributed(result, 0) for result in results)
    result, is_loss = _Arrived.apply(results), "reduction" in named
    return layout.replicated_loss(result, local.shard) if is_loss else layout.distributed(result, 0)

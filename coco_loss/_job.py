"""One call's shapes and buffers, and the native job that works on them.

The kernels take raw addresses, so this is the last place where a shape or dtype can be refused.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from . import _backend, _memory, _native
from ._backend import DTYPE_CODES, FLOAT_DTYPES, MAX_LENGTH, Array, array_of
from ._options import Options, to_native

_MAX_CLASSES = 2**31 - 1


class Scores(NamedTuple):
    """Scores as they are, or hidden states with the output layer that makes them."""

    values: Tensor
    weight: Tensor | None
    bias: Tensor | None


class Labels(NamedTuple):
    targets: Tensor
    input_lengths: Tensor | None
    target_lengths: Tensor | None
    mask: Tensor | None


def _check_output_layer(scores: Scores, matmul_dtype: torch.dtype | None) -> None:
    hidden, weight, bias = scores
    assert weight is not None
    if weight.dim() != 2 or weight.shape[1] != hidden.shape[2]:
        raise ValueError(
            f"Projection: weight must be (V, {hidden.shape[2]}) to match hidden, "
            f"not {tuple(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"Projection: bias must be ({weight.shape[0]},) to match weight, "
            f"not {tuple(bias.shape)}"
        )
    if matmul_dtype is not None and matmul_dtype not in FLOAT_DTYPES:
        raise TypeError(f"Projection: cannot multiply in {matmul_dtype}")
    for name, tensor in (("weight", weight), ("bias", bias)):
        if tensor is None:
            continue
        if tensor.device != hidden.device:
            raise ValueError(f"Projection: {name} is on {tensor.device}, hidden on {hidden.device}")
        if tensor.dtype not in (FLOAT_DTYPES if matmul_dtype else (hidden.dtype,)):
            raise TypeError(f"Projection: {name} is {tensor.dtype}, hidden is {hidden.dtype}")


class Plan:
    """The checked sizes of a call, and what follows from them. They may be symbolic."""

    def __init__(
        self,
        scores: Scores,
        tokens: int,
        options: Options,
        kinds: tuple[str, ...],
        differentiable: bool,
    ) -> None:
        values, weight, bias = scores
        shape, dtype = values.shape, values.dtype
        if len(shape) != 3:
            raise ValueError(
                f"log_probs must be (T, B, V), (B, T, V) or (T, V), not {tuple(shape)}"
            )
        if dtype not in FLOAT_DTYPES:
            raise TypeError(f"log_probs must be float16, bfloat16, float32 or float64, not {dtype}")
        frames, batch, classes = shape
        if options.batch_first:
            frames, batch = batch, frames
        if weight is not None:
            _check_output_layer(scores, options.matmul_dtype)
            classes, dtype = weight.shape[0], options.matmul_dtype or dtype
        elif bias is not None:
            raise ValueError("Projection: a bias needs a weight")
        if classes < 1:
            raise ValueError("log_probs must have at least one class")
        self.native_options = to_native(options, kinds)
        if options.blank is not None and not 0 <= options.blank < classes:
            raise ValueError(f"blank is {options.blank}, outside [0, {classes})")

        self.options, self.device, self.score_dtype = options, values.device, dtype
        self.batch, self.frames, self.classes, self.tokens = batch, frames, classes, tokens
        self.real = torch.float64 if dtype is torch.float64 else torch.float32
        self.keeps_occupancy = differentiable and self.native_options.lattice != 0
        symbolic = not type(frames) is type(tokens) is type(classes) is int
        if not symbolic:
            self._check_limits()
        smaller, larger = (torch.sym_min, torch.sym_max) if symbolic else (min, max)
        self.slots = smaller(tokens + 1, classes)
        # torch.compile caches these shapes on disk by the operator's arguments, so a release that
        # changes them must also change the schema.
        # An odd number of tiles, so that the rows of a table fall in different cache sets.
        tile = _native.FRAME_TILE
        width = (frames + tile) // (2 * tile) * (2 * tile) + tile
        self.table_shape = (
            batch,
            _native.TABLE_ROWS + self.slots * (1 + self.keeps_occupancy),
            width,
        )
        self.index_shape = (batch, _native.INDEX_ROWS, larger(width, tokens + 2))

    def _check_limits(self) -> None:
        if not (
            self.frames <= MAX_LENGTH
            and 0 <= self.tokens <= MAX_LENGTH
            and self.classes <= _MAX_CLASSES
        ):
            raise ValueError(
                f"the limits are {MAX_LENGTH} frames, {MAX_LENGTH} tokens and {_MAX_CLASSES} "
                f"classes, but log_probs and targets have {self.frames}, {self.tokens} and "
                f"{self.classes}"
            )

    def check_labels(self, labels: Labels) -> None:
        targets, input_lengths, target_lengths, mask = labels
        _backend.check_integers(targets, "targets")
        _backend.check_has_values(targets, "targets", self.device)
        if targets.shape[0] != self.batch:
            raise ValueError(
                f"targets has {targets.shape[0]} sequences, but log_probs has {self.batch} "
                f"with batch_first={self.options.batch_first}"
            )
        _backend.check_lengths(input_lengths, "input_lengths", self.batch, self.device)
        _backend.check_lengths(target_lengths, "target_lengths", self.batch, self.device)
        if mask is not None:
            _backend.check_has_values(mask, "mask", self.device)
            if mask.dtype is not torch.bool:
                raise TypeError(f"mask must be bool, not {mask.dtype}")
            if (
                self.options.kind != "oaxe"
                or mask.shape != targets.shape
                or self.frames != self.tokens
            ):
                raise ValueError(
                    f"OAXE's mask must be shaped like targets, {tuple(targets.shape)}, with one "
                    f"frame for each position, but it is {tuple(mask.shape)} and there are "
                    f"{self.frames} frames"
                )

    def new_buffers(self, empty: Callable[..., Tensor]) -> tuple[Tensor, Tensor]:
        """The table and the index: see csrc/common/job.h."""
        return (
            empty(self.table_shape, dtype=self.real, device=self.device),
            empty(self.index_shape, dtype=torch.int32, device=self.device),
        )

    def loss_shape(self) -> tuple[int, ...]:
        reduction = self.options.reduction
        return (
            (self.batch,)
            if reduction == "none"
            else (2, self.batch)
            if reduction == "terms"
            else ()
        )

    def check_saved(self, upstream: Tensor, table: Tensor, index: Tensor) -> None:
        for name, tensor, shape, dtype in (
            ("the loss's gradient", upstream, self.loss_shape(), self.real),
            ("table", table, self.table_shape, self.real),
            ("index", index, self.index_shape, torch.int32),
        ):
            if tensor.shape != shape or tensor.dtype is not dtype or tensor.device != self.device:
                raise ValueError(
                    f"{name} must be {shape} {dtype} on {self.device}, "
                    f"not {tuple(tensor.shape)} {tensor.dtype} on {tensor.device}"
                )

    def bind(self, table: Tensor, index: Tensor) -> _native.Job:
        """The native job. The caller keeps `table` and `index` alive, and contiguous."""
        return _native.Job(
            _backend.backend_for(self.device),
            (self.batch, self.frames, self.classes, self.tokens, self.slots),
            self.native_options,
            self.real is torch.float64,
            self.keeps_occupancy,
            table.data_ptr(),
            index.data_ptr(),
            (*self.table_shape[1:], self.index_shape[2]),
        )

    def start(self, labels: Labels) -> tuple[_native.Job, Tensor, Tensor]:
        """A job whose labels are checked and prepared, with its table and index."""
        table, index = self.new_buffers(_memory.empty)
        job = self.bind(table, index)
        if not table.is_cpu:
            _check_on_host(job, labels)
        moved = [_backend.move(tensor, self.device) for tensor in labels]
        job.prepare([array_of(tensor) for tensor in moved])
        return job, table, index

    def frames_of(self, values: Tensor) -> Array:
        """Scores or their gradient, with the sequence's stride first."""
        first, second, third = strides = values.stride()
        return (
            values.data_ptr(),
            DTYPE_CODES[values.dtype],
            strides if self.options.batch_first else (second, first, third),
        )


def _check_on_host(job: _native.Job, labels: Labels) -> None:
    """Raises for whatever is wrong in the part of `labels` that the host can see."""
    visible = [tensor if tensor is not None and tensor.is_cpu else None for tensor in labels]
    if visible[2] is not labels.target_lengths or visible[3] is not labels.mask:
        visible[0] = None
    job.check([array_of(tensor) for tensor in visible])


def upstream_of(gradient: Tensor) -> Array:
    """The loss's gradient as (term, sequence)."""
    return gradient.data_ptr(), DTYPE_CODES[gradient.dtype], (0, 0, *gradient.stride())[-2:]

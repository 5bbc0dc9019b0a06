"""A Projection's logits, made one chunk at a time for csrc/python/source.h.

The frames are packed into rows, sequence after sequence, and a chunk is a run of rows.

A pass that needs neighbouring frames finds them in the rows around its chunk. They are copied from
the chunks beside it, since another product could round them differently.
"""

import bisect
import itertools
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from . import devices, memory
from .scores import Scores

CHUNK_BYTES = 64 << 20
# A GPU needs larger products to stay busy.
_GPU_CHUNK_FACTOR = 4
_FLOAT_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)

Span = tuple[int, int]
# Its logits, each sequence's first row, the sequences that it has frames of, and its rows.
Chunk = tuple[Tensor, Tensor, Span, Span]


def _check_output_layer(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, matmul_dtype: torch.dtype | None
) -> None:
    if weight.dim() != 2 or weight.shape[1] != hidden.shape[-1]:
        raise ValueError(
            f"Projection: weight must be (V, {hidden.shape[-1]}) to match hidden, "
            f"not {tuple(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"Projection: bias must be ({weight.shape[0]},) to match weight, "
            f"not {tuple(bias.shape)}"
        )
    if hidden.dtype not in _FLOAT_DTYPES:
        raise TypeError(f"Projection: hidden must hold floats, not {hidden.dtype}")
    for name, tensor in (("weight", weight), ("bias", bias)):
        if tensor is None:
            continue
        if tensor.device != hidden.device:
            raise ValueError(f"Projection: {name} is on {tensor.device}, hidden on {hidden.device}")
        if tensor.dtype not in (_FLOAT_DTYPES if matmul_dtype else (hidden.dtype,)):
            raise TypeError(f"Projection: {name} is {tensor.dtype}, hidden is {hidden.dtype}")


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype is left.dtype:
        total.addmm_(left, right)
    else:
        total.add_(torch.mm(left, right, out=left.new_empty(total.shape)))


class ChunkedLogits:
    """Every product is in place or has `out=`, which autocast leaves alone.

    `gradients` are the sums that `write` adds to: hidden's, the weight's and the bias's.
    """

    def __init__(
        self, scores: Scores, batch_first: bool, gradients: list[Tensor | None] | None
    ) -> None:
        hidden, weight, bias = scores.tensors()
        assert weight is not None
        self._frames = scores.batch_and_frames(batch_first)[-1]
        _check_output_layer(hidden, weight, bias, scores.matmul_dtype)
        dtype = scores.dtype()
        self.gradients, self._batch_first = gradients, batch_first
        self._hidden = self._by_sequence(hidden.detach())
        self._weight = weight.detach().to(dtype)
        self._bias = None if bias is None else bias.detach().to(dtype)
        # Has the shape and type of the logits, and one element's memory.
        self.outline = self._weight.new_empty(()).expand(*hidden.shape[:-1], len(weight))
        self._starts = [b * self._frames for b in range(len(self._hidden) + 1)]
        self._skips_padding = False
        self._margin = 0  # the rows that the buffer has before a chunk; it has twice as many after
        budget = CHUNK_BYTES * (1 if hidden.is_cpu else _GPU_CHUNK_FACTOR)
        # Every process must cut at the same rows, whatever its own share of the classes.
        classes = len(weight) if scores.shard is None else scores.shard.widest()
        # With fewer rows than half the hidden size, the time goes into reading the weight.
        self._capacity = max(budget // max(classes * dtype.itemsize, 1), weight.shape[1] // 2, 1)
        self._held: tuple[Span, Tensor] | None = None

    def _by_sequence(self, frames: Tensor) -> Tensor:
        if frames.dim() == 2:
            return frames[None]
        return frames if self._batch_first else frames.transpose(0, 1)

    def skip_padding(self, input_lengths: Tensor) -> None:
        if input_lengths.numel() != len(self._hidden):
            raise ValueError(f"input_lengths must have {len(self._hidden)} lengths")
        if input_lengths.is_cpu:
            lengths = input_lengths.reshape(-1).long().clamp(0, self._frames).tolist()
            self._starts, self._skips_padding = [0, *itertools.accumulate(lengths)], True

    def keep_neighbours(self) -> None:
        self._margin = 1

    @cached_property
    def _device_starts(self) -> Tensor:
        device = self._hidden.device
        if self._skips_padding:
            starts = torch.tensor(self._starts, device="cpu")
            return starts if self._hidden.is_cpu else devices.move(starts, device)
        return torch.arange(len(self._starts), device=device) * self._frames  # a graph can hold it

    @cached_property
    def _sequence_and_frame(self) -> tuple[Tensor, Tensor]:
        rows = torch.arange(self._starts[-1], device=self._hidden.device)
        sequences = torch.searchsorted(self._device_starts, rows, right=True) - 1
        return sequences, rows - self._device_starts[sequences]

    def _new_buffer(self, spare_rows: int) -> Tensor:
        rows = min(self._capacity, self._starts[-1]) + spare_rows
        return memory.empty_like(self._weight.new_empty(()).expand(rows, len(self._weight)))

    @cached_property
    def _buffer(self) -> Tensor:
        return self._new_buffer(3 * self._margin)

    @cached_property
    def _gradient_buffer(self) -> Tensor:
        return self._new_buffer(1) if self._margin else self._buffer

    def groups(self, first: int, end: int) -> list[Span]:
        """Runs of whole sequences that fit one chunk, or single sequences that need several."""
        bounds = [first]
        while (first := bounds[-1]) < end:
            fitting = bisect.bisect_right(self._starts, self._starts[first] + self._capacity) - 1
            bounds.append(min(max(fitting, first + 1), end))
        return list(itertools.pairwise(bounds))

    def _rows_of(self, first: int, end: int) -> list[Span]:
        begin, stop = self._starts[first], self._starts[end]
        return [
            (row, min(row + self._capacity, stop)) for row in range(begin, stop, self._capacity)
        ]

    def _frames_in(self, rows: Span) -> tuple[Tensor, ...]:
        return tuple(index[slice(*rows)] for index in self._sequence_and_frame)

    def _hidden_of(self, rows: Span) -> Tensor:
        if self._held is not None and self._held[0] == rows:
            return self._held[1]
        return self._hidden[self._frames_in(rows)].to(self._weight.dtype)

    def _project(self, rows: Span) -> None:
        if self._held is not None and self._held[0] == rows:
            return
        hidden = self._hidden_of(rows)
        logits = self._buffer[self._margin : self._margin + len(hidden)]
        if self._bias is None:
            torch.mm(hidden, self._weight.T, out=logits)
        else:
            torch.addmm(self._bias, hidden, self._weight.T, out=logits)
        self._held = rows, hidden

    def _chunk(self, rows: Span, place: int) -> Chunk:
        """`place` is where in the buffer these rows start."""
        first = bisect.bisect_right(self._starts, rows[0]) - 1
        sequences = first, bisect.bisect_left(self._starts, rows[1])
        return self._buffer[place : place + rows[1] - rows[0]], self._device_starts, sequences, rows

    def read(self, first: int, end: int) -> Iterator[Chunk]:
        """The chunks of these sequences."""
        for rows in self._rows_of(first, end):
            if self._margin and rows[0] > self._starts[first]:
                self._buffer[0] = self._buffer[self._capacity]
            self._project(rows)
            yield self._chunk(rows, self._margin)

    def _read_backwards(self, first: int, end: int) -> Iterator[Chunk]:
        """A chunk's first row needs a neighbour that is not made yet, so it is passed on."""
        for begin, stop in reversed(self._rows_of(first, end)):
            passed_on = self._margin if begin > self._starts[first] else 0
            taken_over = self._margin if stop < self._starts[end] else 0
            if taken_over:
                self._buffer[-2:] = self._buffer[1:3].clone()
            self._project((begin, stop))
            if begin + passed_on < stop + taken_over:
                yield self._chunk((begin + passed_on, stop + taken_over), self._margin + passed_on)

    def write(self, first: int, end: int) -> Iterator[tuple[Chunk, Tensor]]:
        """The same, last first, each with where the caller writes its gradient. Unless neighbours
        are kept, that is over the logits."""
        assert self.gradients is not None
        hidden_gradient, weight_gradient, bias_gradient = self.gradients
        for chunk in self._read_backwards(first, end):
            rows, logit_gradient = chunk[3], self._gradient_buffer[: len(chunk[0])]
            yield chunk, logit_gradient
            hidden, self._held = self._hidden_of(rows), None
            if weight_gradient is not None:
                # NaN in a padded frame would come through as 0 * NaN. In a live frame, it has made
                # the logits' gradient NaN already.
                _add_product(weight_gradient, logit_gradient.T, hidden.nan_to_num_(0, 0, 0))
            if bias_gradient is not None:
                bias_gradient += logit_gradient.sum(0)
            if hidden_gradient is not None:
                torch.mm(logit_gradient, self._weight, out=hidden)
                by_sequence = self._by_sequence(hidden_gradient)
                by_sequence[self._frames_in(rows)] = hidden.to(hidden_gradient.dtype)


def source_of(
    scores: Scores,
    batch_first: bool,
    gradients: list[Tensor | None] | None = None,
    input_lengths: Tensor | None = None,
) -> tuple[Tensor, object]:
    """A binding's first two arguments."""
    if scores.weight is None and scores.bias is not None:
        raise ValueError("Projection: a bias needs a weight")
    values, chunks = scores.values, None
    if scores.weight is not None:
        chunks = ChunkedLogits(scores, batch_first, gradients)
        values = chunks.outline
        if input_lengths is not None:
            chunks.skip_padding(input_lengths)
    return values, chunks if scores.shard is None else (chunks, scores.shard)

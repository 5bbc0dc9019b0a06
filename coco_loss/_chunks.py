"""Runs a job from hidden states and the output layer, holding one chunk of logits at a time.

Live frames are packed into rows, sequence after sequence. A group is a run of whole sequences that
fits one chunk, or a single sequence that needs several.
"""

import bisect
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from . import _memory, _native
from ._backend import DTYPE_CODES, Array
from ._job import Plan, Scores, upstream_of

CHUNK_BYTES = 64 << 20
# A GPU needs larger products to stay busy.
_GPU_CHUNK_FACTOR = 4

Span = tuple[int, int]


def new_gradients(plan: Plan, scores: Scores, wanted: Sequence[bool]) -> list[Tensor | None]:
    """Zeroed sums for the wanted gradients; the output layer's are at least float32."""
    if len(wanted) != len(scores):
        raise ValueError(f"wanted must have a flag for each of hidden, weight and bias: {wanted}")
    return [
        torch.zeros_like(tensor, dtype=dtype) if want and tensor is not None else None
        for tensor, dtype, want in zip(scores, (None, plan.real, plan.real), wanted, strict=True)
    ]


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype is left.dtype:
        total.addmm_(left, right)
    else:
        total.add_(torch.mm(left, right, out=left.new_empty(total.shape)))


class ChunkedLogits:
    """Every product is in place or has `out=`, which autocast leaves alone."""

    def __init__(
        self,
        plan: Plan,
        job: _native.Job,
        index: Tensor,
        scores: Scores,
        input_lengths: Tensor | None,
    ) -> None:
        hidden, weight, bias = scores
        assert weight is not None
        self.plan, self.job, self.hidden = plan, job, self._by_sequence(plan, hidden)
        self.weight = weight.to(plan.score_dtype)
        self.bias = None if bias is None else bias.to(plan.score_dtype)

        if input_lengths is not None and input_lengths.is_cpu:
            lengths = [min(max(length, 0), plan.frames) for length in input_lengths.tolist()]
            self.starts = [0, *itertools.accumulate(lengths)]
            self.device_starts = torch.tensor(self.starts, device="cpu").to(
                plan.device, non_blocking=True
            )
        else:
            self.starts = [b * plan.frames for b in range(plan.batch + 1)]
            self.device_starts = torch.arange(plan.batch + 1, device=plan.device) * plan.frames
        rows = torch.arange(self.starts[-1], device=plan.device)
        self.sequence_of_row = torch.searchsorted(self.device_starts, rows, right=True) - 1
        self.frame_of_row = rows - self.device_starts[self.sequence_of_row]
        self.ignored = (
            index[self.sequence_of_row, _native.PATH_ROW, self.frame_of_row] == _native.IGNORED
        )

        budget = CHUNK_BYTES * (1 if hidden.is_cpu else _GPU_CHUNK_FACTOR)
        # With fewer rows than this, the time goes into reading the weight.
        self.capacity = max(
            budget // (plan.classes * plan.score_dtype.itemsize), weight.shape[1] // 2, 1
        )
        self.buffer = _memory.empty(
            (min(self.capacity, len(rows)), plan.classes), plan.score_dtype, plan.device
        )
        self.array: Array = (
            self.buffer.data_ptr(),
            DTYPE_CODES[plan.score_dtype],
            (0, plan.classes, 1),
        )
        self.held: tuple[Span, Tensor] | None = None

    @staticmethod
    def _by_sequence(plan: Plan, frames: Tensor) -> Tensor:
        return frames if plan.options.batch_first else frames.transpose(0, 1)

    def groups(self) -> Iterator[Span]:
        first = 0
        while first < self.plan.batch:
            fitting = bisect.bisect_right(self.starts, self.starts[first] + self.capacity) - 1
            end = max(fitting, first + 1)
            yield first, end
            first = end

    def _chunks(self, group: Span) -> list[Span]:
        begin, end = self.starts[group[0]], self.starts[group[1]]
        return [(row, min(row + self.capacity, end)) for row in range(begin, end, self.capacity)]

    def _frames_in(self, rows: Span) -> tuple[Tensor, Tensor]:
        return self.sequence_of_row[slice(*rows)], self.frame_of_row[slice(*rows)]

    def _project(self, rows: Span) -> Tensor:
        """Puts the logits of `rows` in the buffer, and returns their hidden states."""
        if self.held is None or self.held[0] != rows:
            hidden = self.hidden[self._frames_in(rows)].to(self.plan.score_dtype)
            # NaN in a padded frame would reach the weight's gradient as 0 * NaN.
            hidden.masked_fill_(self.ignored[slice(*rows), None], 0)
            logits = self.buffer[: len(hidden)]
            if self.bias is None:
                torch.mm(hidden, self.weight.T, out=logits)
            else:
                torch.addmm(self.bias, hidden, self.weight.T, out=logits)
            self.held = rows, hidden
        return self.held[1]

    def gather(self, group: Span) -> None:
        for rows in self._chunks(group):
            self._project(rows)
            self.job.gather(self.array, (group, self.device_starts.data_ptr(), rows))

    def scatter(self, group: Span, upstream: Tensor, gradients: Sequence[Tensor | None]) -> None:
        """Adds a solved group's share to `gradients`, from the chunk still in the buffer on."""
        hidden_gradient, weight_gradient, bias_gradient = gradients
        for rows in reversed(self._chunks(group)):
            hidden = self._project(rows)
            self.job.scatter(
                self.array,
                (group, self.device_starts.data_ptr(), rows),
                upstream_of(upstream),
                self.array,
            )
            self.held = None
            logit_gradient = self.buffer[: len(hidden)]
            if weight_gradient is not None:
                _add_product(weight_gradient, logit_gradient.T, hidden)
            if bias_gradient is not None:
                bias_gradient += logit_gradient.sum(0)
            if hidden_gradient is not None:
                torch.mm(logit_gradient, self.weight, out=hidden)
                self._by_sequence(self.plan, hidden_gradient)[self._frames_in(rows)] = hidden.to(
                    hidden_gradient.dtype
                )

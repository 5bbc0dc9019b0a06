"""Losses whose solver has a differentiable input of its own, beside the scores.

The solver leaves weights on that input at the end of the state, and the backward pass scales them.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from .backward import Gradients, refuse_double_backward
from .differentiable import join_graph, refuse_forward_mode
from .dispatch import Registered
from .losses import Loss
from .native import native
from .private_torch import is_watched
from .scores import Projection, as_scores, call_on_shards

_registered_backward = Registered(
    "input_backward",
    "Tensor input, Tensor upstream, Tensor state, float label_smoothing, bool pairs_frames",
    1,
    native.input_backward,
    lambda input, upstream, *_: upstream.new_empty(input.shape, dtype=input.dtype),
)
_registered_backward.set_gradient(refuse_double_backward)


class LossWithInput(Loss):
    """Its last argument is the tensor `input`, which has a value for each of its `entries`: see
    csrc/objective/params.h. The binding gets that, and then whether it needs a gradient."""

    def __init__(
        self, name: str, input: str, entries: Literal["tokens", "later_frames"], options: str = ""
    ) -> None:
        own = f"Tensor {input}, bool needs_{input}_gradient"
        super().__init__(name, f"{options}, {own}" if options else own)
        self._pairs_frames = entries == "later_frames"

    def __call__(self, log_probs: Tensor | Projection, *arguments: Any) -> Tensor:
        input = arguments[-1]
        refuse_forward_mode(input)
        if (scores := as_scores(log_probs)).are_distributed():
            whole = self.parameters.convert((*arguments, False))
            return call_on_shards(lambda *local: self(*local[:-1]), scores, self.parameters, whole)
        if not (isinstance(input, Tensor) and input.requires_grad and torch.is_grad_enabled()):
            return super().__call__(log_probs, *arguments, False)
        given = (*arguments, True)
        refuse_forward_mode(*scores.tensors())
        wanted = scores.requiring_grad()
        is_eager = scores.skip_dispatcher()
        is_usual = is_eager and scores.weight is None
        solved = self._run(scores, wanted, given, False) if is_usual else None
        converted = given if solved else self.parameters.convert(given)
        if is_eager and not solved:
            solved = self._run(scores, wanted, converted, False)
        if not solved:
            return self._call_registered(scores, wanted, converted)[0]
        return join_graph(*scores.tensors(), input, (self, scores[3:], converted, *solved))

    def _run_fake(self, *inputs: Any) -> tuple[Tensor, ...]:
        result, state, *early = super()._run_fake(*inputs)
        if inputs[-1]:
            more = native.traced_input_bytes(inputs[-2].numel(), result.dtype.itemsize)
            state = state.new_empty(state.numel() + more)
        return result, state, *early

    def _registered_setup(
        self, ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]
    ) -> None:
        super()._registered_setup(ctx, inputs, output)
        if inputs[-2].requires_grad and not inputs[-1]:
            ctx.unsolved = (*inputs[5:-1], True)

    def _registered_backward(self, ctx: Any, upstream: Tensor | None, *_: None) -> Gradients:
        gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if upstream is not None:
            wanted = *ctx.wanted, ctx.needs_input_grad[-2]
            found = self.gradients(ctx, self._solved(ctx), wanted, upstream)
            gradients[:3], gradients[-2] = found[:3], found[3]
        return tuple(gradients)

    def save(
        self,
        ctx: Any,
        scores: Sequence[Any],
        arguments: Sequence[Any],
        state: Tensor,
        tokens: int,
        early: Gradients,
    ) -> None:
        input = arguments[-2] if arguments[-2].requires_grad else None
        super().save(ctx, scores, arguments, state, tokens, (*early, input))

    def gradients(
        self, ctx: Any, saved: Sequence[Any], wanted: Sequence[bool], upstream: Tensor
    ) -> Gradients:
        *saved, input = saved
        found: Gradients = None, None, None
        if any(wanted[:3]):
            found = self.backward.gradients(ctx, saved, wanted[:3], upstream)
        if not wanted[3]:
            return *found, None
        arguments = input, upstream, saved[4], ctx.options[-1], self._pairs_frames
        is_eager = not (torch.is_grad_enabled() or is_watched())
        gradient = native.input_backward(*arguments) if is_eager else None
        if gradient is None:
            gradient = _registered_backward(*arguments)
        return *found, gradient.to(input.device)

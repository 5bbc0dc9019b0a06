"""Operations on the small table that have a gradient, as one autograd node each.

The forward pass leaves a *state*: the table, with the weights that the solvers put on it. The
backward pass turns those weights into the gradient of the scores.
"""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import private_torch
from .arguments import Parameters
from .backward import Backward, Gradients, as_results
from .chunks import source_of
from .dispatch import Registered
from .native import native
from .private_torch import is_watched
from .readers import waits_for_lengths
from .scores import SCHEMA, Projection, Scores, as_scores, call_on_shards

_NO_GRADIENTS = None, None, None


def refuse_forward_mode(*tensors: object) -> None:
    if private_torch.may_be_forward_mode() and any(
        isinstance(tensor, Tensor) and forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    ):
        raise NotImplementedError("coco_loss does not support forward-mode differentiation")


class Differentiable:
    """The binding `name`. After the scores it takes `batch_first`, `from_logits`, `input_lengths`,
    and then `parameters`, which start with the labels that make the table."""

    def __init__(self, name: str, parameters: str, backward: Backward) -> None:
        self.kernel, self.backward = getattr(native, name), backward
        self.parameters = Parameters(
            f"bool batch_first, bool from_logits, Tensor? input_lengths, {parameters}"
        )
        self._options_of = itemgetter(*map(self.parameters.names.index, backward.options.names))
        # The results: the operation's own, the state, and a Projection's early gradients.
        schema = f"{SCHEMA}, bool[3] wanted, {self.parameters.schema}"
        self.registered = Registered(name, schema, 5, self._run_registered, self._run_fake)
        self.registered.set_gradient(self._registered_backward, self._registered_setup)

    def result_shape(
        self, batch_and_frames: tuple[int, ...], arguments: dict[str, Any]
    ) -> tuple[int, ...]:
        raise NotImplementedError

    def is_scalar(self, arguments: dict[str, Any]) -> bool:
        return False

    def __call__(self, log_probs: Tensor | Projection, *arguments: Any) -> Tensor:
        if not is_watched() and isinstance(log_probs, Tensor):
            needs_gradient = log_probs.requires_grad and torch.is_grad_enabled()
            solved = self.kernel(log_probs, None, needs_gradient, False, *arguments)
            if solved is not None:
                if not needs_gradient:
                    return solved[0]
                return _join_tensor(log_probs, (self.backward, self._options_of(arguments), solved))

        scores, converted = as_scores(log_probs), self.parameters.convert(arguments)
        if scores.are_distributed():
            return call_on_shards(self, scores, self.parameters, converted)
        wanted = scores.requiring_grad() if torch.is_grad_enabled() else [False] * 3
        refuse_forward_mode(*scores.tensors())
        solved = self._run(scores, wanted, converted, False) if scores.skip_dispatcher() else None
        if solved is None:
            return self._call_registered(scores, wanted, converted)[0]
        if not any(wanted):
            return solved[0]
        return join_graph(*scores.tensors(), None, (self, scores[3:], converted, *solved))

    def _takes_gradients_early(
        self, scores: Scores, wanted: Sequence[bool], arguments: Sequence[Any]
    ) -> bool:
        """A scalar's gradient is known up to a factor, so a Projection takes it while each chunk
        of logits is at hand, and saves a product. Not in float16, which needs the loss scale."""
        return (
            scores.weight is not None
            and any(wanted)
            and scores.dtype() is not torch.float16
            and self.is_scalar(self.parameters.by_name(arguments))
        )

    def _run(
        self, scores: Scores, wanted: Sequence[bool], arguments: Sequence[Any], is_traced: bool
    ) -> Any:
        """The result, the state, a bound on the targets' lengths, and any early gradients."""
        is_early = self._takes_gradients_early(scores, wanted, arguments)
        early = scores.new_gradients(wanted) if is_early else None
        solved = self.kernel(
            *source_of(scores, arguments[0], early), any(wanted), is_traced, *arguments
        )
        return solved and (*solved, early or ())

    def _call_registered(
        self, scores: Scores, wanted: Sequence[bool], arguments: Sequence[Any]
    ) -> tuple[Tensor, ...]:
        waits = waits_for_lengths(self.parameters.by_name(arguments))
        return self.registered(*scores[:4], wanted, *arguments, waits=waits)

    def _run_registered(self, *inputs: Any) -> tuple[Tensor, ...] | None:
        solved = self._run(Scores(*inputs[:4]), inputs[4], inputs[5:], True)
        return solved and (*solved[:2], *as_results(solved[3] or _NO_GRADIENTS, inputs[0]))

    def _run_fake(self, *inputs: Any) -> tuple[Tensor, ...]:
        scores, wanted, arguments = Scores(*inputs[:4]), inputs[4], inputs[5:]
        sizes, real = scores.batch_and_frames(arguments[0]), scores.real()
        choices = scores.classes() + (
            self.parameters.by_name(arguments).get("wildcard") is not None
        )
        state_bytes = native.traced_state_bytes(
            math.prod(sizes[:-1]), sizes[-1], choices, arguments[3].numel(), real.itemsize
        )
        is_early = self._takes_gradients_early(scores, wanted, arguments)
        return (
            scores.values.new_empty(
                self.result_shape(sizes, self.parameters.by_name(arguments)), dtype=real
            ),
            scores.values.new_empty(state_bytes, dtype=torch.uint8),
            *as_results(scores.new_gradients(wanted) if is_early else _NO_GRADIENTS, scores.values),
        )

    def _registered_setup(
        self, ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]
    ) -> None:
        scores, wanted, arguments = Scores(*inputs[:4]), inputs[4], inputs[5:]
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.wanted = scores.requiring_grad()
        # An exported program fixed `wanted` as it was traced, so backward may have to solve again.
        ctx.unsolved = arguments if list(wanted) != ctx.wanted else None
        is_early = ctx.unsolved is None and self._takes_gradients_early(scores, wanted, arguments)
        self.save(
            ctx,
            scores,
            arguments,
            output[1],
            arguments[3].shape[-1],
            output[2:] if is_early else (),
        )

    def _registered_backward(self, ctx: Any, upstream: Tensor | None, *_: None) -> Gradients:
        others = [None] * (len(ctx.needs_input_grad) - 3)
        if upstream is None:
            return (*_NO_GRADIENTS, *others)
        return (*self.backward.gradients(ctx, self._solved(ctx), ctx.wanted, upstream), *others)

    def _solved(self, ctx: Any) -> list[Any]:
        """The saved tensors, with a state that has all the weights that are wanted now."""
        saved = list(ctx.saved_tensors)
        if ctx.unsolved is not None:
            with torch.no_grad():
                scores = Scores(*saved[:3], *ctx.settings)
                saved[4] = self._call_registered(scores, ctx.wanted, ctx.unsolved)[1]
        return saved

    def save(
        self,
        ctx: Any,
        scores: Sequence[Any],
        arguments: Sequence[Any],
        state: Tensor,
        tokens: int,
        early: Gradients,
    ) -> None:
        values, weight, bias, *ctx.settings = scores
        ctx.options = tokens, *self._options_of(arguments)
        # A Projection packs its frames by these, and the caller may reuse the original.
        lengths = None if weight is None or arguments[2] is None else arguments[2].clone()
        ctx.save_for_backward(values, weight, bias, lengths, state, *early)

    def gradients(
        self, ctx: Any, saved: Sequence[Any], wanted: Sequence[bool], upstream: Tensor
    ) -> Gradients:
        """Of the scores' three tensors, and of the solver's own input."""
        return *self.backward.gradients(ctx, saved, wanted[:3], upstream), None


class _Eager(torch.autograd.Function):
    """Joins a result that has been computed already to the graph. Its inputs are the scores' three
    tensors, the solver's own input if that needs a gradient, and what the forward pass left."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        ctx.operation, settings, arguments, result, *kept = inputs[-1]
        ctx.operation.save(ctx, (*inputs[:3], *settings), arguments, *kept)
        return result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Gradients:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[:4]
        return *ctx.operation.gradients(ctx, saved, wanted, upstream[0]), None


class _EagerTensor(torch.autograd.Function):
    """The same for the usual call, without a Projection, in fewer steps of Python."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, solved: Any) -> Tensor:
        ctx.backward_pass, options, (result, state, tokens) = solved
        ctx.options = tokens, *options
        ctx.save_for_backward(values, state)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        values, state = ctx.saved_tensors
        if not (torch.is_grad_enabled() or is_watched()):
            gradient = ctx.backward_pass.kernel(values, None, upstream, state, *ctx.options)
            if gradient is not None:
                return gradient, None
        rest = [True, False, False], None, upstream, state, *ctx.options
        return ctx.backward_pass.registered(*Scores(values)[:4], *rest)[0], None


_join_tensor = private_torch.bare_apply(_EagerTensor)
join_graph = private_torch.bare_apply(_Eager)

"""The backward pass of an operation on the small table: from its state to the scores' gradient."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from . import private_torch
from .arguments import Parameters
from .chunks import source_of
from .dispatch import Registered
from .native import native
from .scores import SCHEMA, Scores

Gradients = Sequence[Tensor | None]


def as_results(gradients: Gradients, like: Tensor) -> tuple[Tensor, ...]:
    """An operator always returns three, so those that are absent are empty."""
    return tuple(like.new_empty(0) if gradient is None else gradient for gradient in gradients)


def refuse_double_backward(*_: Any) -> NoReturn:
    raise RuntimeError("coco_loss does not support double backward (the gradient of a gradient)")


class Backward:
    """The binding `name`. `options` are the forward pass's arguments that it needs again."""

    def __init__(self, name: str, options: str) -> None:
        self.kernel = getattr(native, name)
        self.options = Parameters(options)
        schema = (
            f"{SCHEMA}, bool[3] wanted, Tensor? input_lengths, Tensor upstream, Tensor state, "
            f"SymInt tokens, {options}"
        )
        self.registered = Registered(name, schema, 3, self._run_registered, self._run_fake)
        self.registered.set_gradient(refuse_double_backward)

    def _run(
        self, scores: Scores, wanted: Sequence[bool], lengths: Tensor | None, *rest: Any
    ) -> Gradients | None:
        """`rest` starts with the upstream gradient, the state, the tokens and `batch_first`."""
        sums = None if scores.weight is None else scores.new_gradients(wanted)
        values, chunks = source_of(scores, rest[3], sums, lengths)
        found = self.kernel(values, chunks, *rest)
        return (found, None, None) if isinstance(found, Tensor) else found

    def _run_registered(self, *arguments: Any) -> tuple[Tensor, ...] | None:
        gradients = self._run(Scores(*arguments[:4]), *arguments[4:])
        return gradients and as_results(gradients, arguments[0])  # type: ignore[return-value]

    def _run_fake(self, *arguments: Any) -> tuple[Tensor, ...]:
        scores, wanted = Scores(*arguments[:4]), arguments[4]
        if scores.weight is None:
            return as_results((torch.empty_like(scores.values), None, None), scores.values)
        return as_results(scores.new_gradients(wanted), scores.values)

    def gradients(
        self, ctx: Any, saved: Sequence[Any], wanted: Sequence[bool], upstream: Tensor
    ) -> Gradients:
        """`ctx` and `saved` are as `Differentiable.save` left them."""
        values, weight, bias, lengths, state, *early = saved
        # Under create_graph only the operator can refuse a second derivative.
        is_recording = torch.is_grad_enabled()
        scores = Scores(values, weight, bias, *ctx.settings)
        if is_recording and scores.shard is not None:
            refuse_double_backward()
        is_eager = not is_recording and scores.skip_dispatcher() and native.is_plain(upstream)
        if early and not is_recording:
            # In place unless they are needed again: a copy would be as large as the weight.
            scale = Tensor.mul_ if is_eager and not private_torch.keeps_graph() else Tensor.mul
            return [
                scale(found, upstream) if want else None
                for found, want in zip(early, wanted, strict=True)
            ]
        rest: tuple[Any, ...] = wanted, lengths, upstream, state, *ctx.options
        found = self._run(scores, *rest) if is_eager else None
        found = found or self.registered(*scores[:4], *rest)
        return [gradient if want else None for gradient, want in zip(found, wanted, strict=True)]

"""Connectionist temporal classification, and forced alignment."""

from typing import Any

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.losses import Loss, LossModule
from ._core.scores import Projection
from .alignment import Alignment, Spans, aligner, empty_spans

_OPTIONS = "int blank, bool merge_repeats, int? wildcard"
_ctc_loss = Loss("ctc_loss", _OPTIONS)
_ctc_align = aligner("ctc_align", _OPTIONS)
_ctc_token_spans = aligner("ctc_token_spans", _OPTIONS, empty_spans)


def ctc_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    merge_repeats: bool = True,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Connectionist temporal classification, as `torch.nn.functional.ctc_loss`.

    Args:
        log_probs: (T, B, V), (B, T, V) with `batch_first`, (T, V), or a `Projection`.
        targets: Padded (B, S), or concatenated.
        input_lengths: B frame counts. None means all T.
        target_lengths: B token counts. None means each row up to its negative padding.
        blank: The blank's class.
        reduction: "none", "sum", "mean" (of each loss over its token count) or "token_mean".
        zero_infinity: A target that does not fit its frames costs 0 instead of inf.
        merge_repeats: If False, a path spells the target once its blanks are dropped. Each token
            then takes one frame, and T >= S is enough.
        wildcard: An integer of V or more that may stand in targets, for frames of unknown content.
            It has probability 1 on every frame, so the loss can be negative.
        from_logits: Pass raw logits: the log-softmax is fused in, which is much faster.
        label_smoothing: The weight of each frame's mean of -log p over the V classes.

    Returns:
        A scalar, or (B,) without a reduction.

    Example:
        >>> import torch
        >>> logits, twice = torch.zeros(2, 3), torch.tensor([1, 1])
        >>> ctc_loss(logits, twice, from_logits=True)  # no room for a blank in between
        tensor(inf)
        >>> ctc_loss(logits, twice, merge_repeats=False, from_logits=True)
        tensor(1.0986)
    """
    return _ctc_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
        blank,
        merge_repeats,
        wildcard,
    )


def ctc_align(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    merge_repeats: bool = True,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The most probable CTC path through each target: forced alignment.

    The arguments are those of `ctc_loss`.

    Returns:
        Each frame's label and its position in the target, both (B, T), and the paths' scores, (B,).
        A wildcard's frames have its value as their label.

    Example:
        >>> import torch
        >>> log_probs = torch.eye(4)[[1, 3, 0, 3, 2]].log()
        >>> ctc_align(log_probs, torch.tensor([1, 4, 2]), wildcard=4).labels
        tensor([1, 4, 4, 4, 2])
    """
    return Alignment(
        *_ctc_align(
            log_probs,
            batch_first,
            from_logits,
            input_lengths,
            targets,
            target_lengths,
            blank,
            merge_repeats,
            wildcard,
        )
    )


def ctc_token_spans(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    merge_repeats: bool = True,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Spans:
    """Each target token's frames on the path of `ctc_align`, and its mean probability there.

    The arguments are those of `ctc_loss`.

    Returns:
        Each token's first frame, the frame after its last, and that probability, all (B, S).

    Example:
        >>> import torch
        >>> log_probs = torch.eye(4)[[1, 3, 0, 3, 2]].log()
        >>> ctc_token_spans(log_probs, torch.tensor([1, 4, 2]), wildcard=4)[:2]
        (tensor([0, 1, 4]), tensor([1, 4, 5]))
    """
    return Spans(
        *_ctc_token_spans(
            log_probs,
            batch_first,
            from_logits,
            input_lengths,
            targets,
            target_lengths,
            blank,
            merge_repeats,
            wildcard,
        )
    )


class CTCLoss(LossModule):
    """`ctc_loss` as a module, in place of `torch.nn.CTCLoss`."""

    _function = staticmethod(ctc_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        merge_repeats: bool = True,
        wildcard: int | None = None,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            merge_repeats=merge_repeats,
            wildcard=wildcard,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A module that an earlier release pickled lacks the newer options."""
        newer = {"merge_repeats": True, "wildcard": None}
        names = tuple(dict.fromkeys([*state["_option_names"], *newer]))
        super().__setstate__(newer | state | {"_option_names": names})

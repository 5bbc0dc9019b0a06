"""Connectionist temporal classification, and forced alignment."""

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

    With `from_logits=True`, pass raw logits: the log-softmax is fused in, which is much faster.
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
    """The most probable CTC path through each target: forced alignment."""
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
    """Each target token's frames on the path of `ctc_align`, and its mean probability there."""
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

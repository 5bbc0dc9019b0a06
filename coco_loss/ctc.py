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
    """Connectionist temporal classification (Graves et al. 2006), as torch's `F.ctc_loss`.

    It is minus the log of the summed probability of all paths that spell the target once their
    repeats are merged and their blanks dropped.

    Returns:
        {loss}

    Example:
        >>> log_probs = torch.full((2, 2), 0.5).log()  # two frames; class 0 is the blank
        >>> ctc_loss(log_probs, [1]).neg().exp()  # 1 1, 0 1 and 1 0 all spell it
        tensor(0.7500)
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

    Returns:
        An `Alignment`: `labels` and `target_index`, each (B, T), and `score`, (B,).

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> alignment = ctc_align(probs.log(), [1, 2])
        >>> alignment.labels, alignment.score.exp()
        (tensor([1, 0, 2]), tensor(0.3360))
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

    Returns:
        `Spans`: `start`, `end` and `confidence`, each (B, S).

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> ctc_token_spans(probs.log(), [1, 2])
        Spans(start=tensor([0, 2]), end=tensor([1, 3]), confidence=tensor([0.8000, 0.7000]))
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
    """`ctc_loss` as a module, in place of `torch.nn.CTCLoss`.

    It takes the options here, and the tensors when it is called.

    Example:
        >>> logits, targets = torch.randn(8, 2, 5), [[1, 2, 4], [3, 3]]
        >>> CTCLoss(reduction="none", from_logits=True)(logits, targets).shape
        torch.Size([2])
    """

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

"""Order-agnostic cross entropy (Du et al. 2021), and its modified form (Zhang et al. 2022)."""

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.losses import Loss, LossModule
from ._core.scores import Projection
from .alignment import Alignment, aligner

_oaxe_loss = Loss("oaxe_loss", "float min_prob, Tensor? mask")
_modified_oaxe_loss = Loss("modified_oaxe_loss")
_oaxe_align = aligner("oaxe_align")
_modified_oaxe_align = aligner("modified_oaxe_align")


def oaxe_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    min_prob: float = 0.0,
    mask: Tensor | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Order-agnostic cross entropy (Du et al. 2021): the cost of the best one-to-one map from
    tokens to frames.

    Args:
        min_prob: Drops, after matching, the terms whose probability is below it.
        mask: Bool and shaped like `targets`, with T = S. Only the masked positions and their
            targets count, as in CMLM training.

    Returns:
        {loss}

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> oaxe_loss(probs.log(), [2, 1], reduction="sum").neg().exp()  # 0.7 x 0.8
        tensor(0.5600)
    """
    return _oaxe_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
        min_prob,
        mask,
    )


def modified_oaxe_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """OAXE over all frames (Zhang et al. 2022): each unmatched frame takes the token of the match
    on its left or on its right.

    Returns:
        {loss}

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> modified_oaxe_loss(probs.log(), [2, 1], reduction="sum").neg().exp()  # 0.8 x 0.3 x 0.7
        tensor(0.1680)
    """
    return _modified_oaxe_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
    )


def oaxe_align(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The matching of `oaxe_loss`: one frame for each token.

    Returns:
        An `Alignment`: `labels` and `target_index`, each (B, T), and `score`, (B,).

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> oaxe_align(probs.log(), [2, 1]).labels
        tensor([ 1, -1,  2])
    """
    return Alignment(
        *_oaxe_align(log_probs, batch_first, from_logits, input_lengths, targets, target_lengths)
    )


def modified_oaxe_align(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The spans of `modified_oaxe_loss`: one token for each frame.

    Returns:
        An `Alignment`: `labels` and `target_index`, each (B, T), and `score`, (B,).

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> modified_oaxe_align(probs.log(), [2, 1]).labels
        tensor([1, 1, 2])
    """
    return Alignment(
        *_modified_oaxe_align(
            log_probs, batch_first, from_logits, input_lengths, targets, target_lengths
        )
    )


class OAXELoss(LossModule):
    """`oaxe_loss` as a module. `mask` goes to each call.

    It takes the options here, and the tensors when it is called.

    Example:
        >>> logits, targets = torch.randn(8, 2, 5), [[1, 2, 4], [3, 3]]
        >>> OAXELoss(reduction="none", min_prob=0.1, from_logits=True)(logits, targets).shape
        torch.Size([2])
    """

    _function = staticmethod(oaxe_loss)

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        min_prob: float = 0.0,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            min_prob=min_prob,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

    def forward(
        self,
        log_probs: Tensor | Projection,
        targets: Targets,
        input_lengths: Lengths = None,
        target_lengths: Lengths = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        return oaxe_loss(
            log_probs, targets, input_lengths, target_lengths, mask=mask, **self._options()
        )


class ModifiedOAXELoss(LossModule):
    """`modified_oaxe_loss` as a module.

    It takes the options here, and the tensors when it is called.

    Example:
        >>> logits, targets = torch.randn(8, 2, 5), [[1, 2, 4], [3, 3]]
        >>> ModifiedOAXELoss(reduction="none", from_logits=True)(logits, targets).shape
        torch.Size([2])
    """

    _function = staticmethod(modified_oaxe_loss)

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

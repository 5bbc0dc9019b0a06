"""The CTC loss in the form that transformers calls it."""

from typing import Any

from torch import Tensor

from .ctc import ctc_loss


def huggingface_ctc_loss(
    logits: Tensor,
    labels: Tensor,
    logit_lengths: Tensor,
    blank_token_id: int,
    reduction: str = "mean",
    zero_infinity: bool = False,
    ignore_index: int = -100,
    **_: Any,
) -> Tensor:
    """The loss of transformers' CTC models, for `model.loss_function = huggingface_ctc_loss`.

    Args:
        logits: (B, T, V).
        labels: (B, S). `ignore_index` and the blank are left out wherever they stand.
        logit_lengths: (B,), each sequence's frames.
        blank_token_id: The blank's class.
        ignore_index: The label of padding.

    Returns:
        {loss}

    Example:
        >>> labels = torch.tensor([[1, 0, -100]])
        >>> huggingface_ctc_loss(torch.zeros(1, 2, 2), labels, torch.tensor([2]), 0)  # -log(3/4)
        tensor(0.2877)
    """
    is_token = (labels != ignore_index) & (labels != blank_token_id)
    tokens_first = is_token.argsort(dim=1, descending=True, stable=True)
    return ctc_loss(
        logits,
        labels.gather(1, tokens_first),
        logit_lengths,
        is_token.sum(1),
        blank_token_id,
        reduction,
        zero_infinity,
        batch_first=True,
        from_logits=True,
    )

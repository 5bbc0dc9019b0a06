"""Greedy CTC decoding."""

from typing import Any

import torch
from torch import Tensor

from ._core.arguments import Lengths
from ._core.readers import Reader
from ._core.scores import Projection, Scores


def empty_tokens(scores: Scores, sizes: tuple[int, ...], _: dict[str, Any]) -> tuple[Tensor, ...]:
    tokens = scores.values.new_empty(sizes, dtype=torch.int64)
    return tokens, tokens.new_empty(sizes[:-1])


_ctc_greedy_decode = Reader(
    "ctc_greedy_decode",
    "Tensor? input_lengths, int blank, float blank_penalty, bool merge_repeats",
    2,
    empty_tokens,
)


def ctc_greedy_decode(
    log_probs: Tensor | Projection,
    input_lengths: Lengths = None,
    blank: int = 0,
    *,
    blank_penalty: float = 0.0,
    merge_repeats: bool = True,
    batch_first: bool = False,
    from_logits: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each frame's best class, with repeats merged and blanks dropped.

    Args:
        blank: The blank's class.
        merge_repeats: With `False`, only the blanks are dropped.
        from_logits: Changes nothing, since logits decode alike. It lets one set of options serve
            every call.

    Returns:
        The tokens, (B, T) and padded with -1, and their lengths, (B,).

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> ctc_greedy_decode(probs.log())
        (tensor([ 1,  2, -1]), tensor(2))
    """
    tokens, lengths = _ctc_greedy_decode(
        log_probs, batch_first, input_lengths, blank, blank_penalty, merge_repeats
    )
    return tokens, lengths

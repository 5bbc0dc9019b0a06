"""Modified OAXE (Zhang et al. 2022, Eq. 3-6): OAXE's matches, widened to cover every frame."""

from itertools import pairwise
from math import fsum, inf

from torch import Tensor

from .alignment import Alignment, Path, batch_alignment, path_log_probs
from .batch import Batch, Example, Lengths, Scores
from .oaxe import best_matching
from .objective import batch_loss


def widen(example: Example, matching: Path) -> Path | None:
    """Gives each unmatched frame the token of a neighbouring match. None if that is impossible."""
    matched = [frame for frame, position in enumerate(matching) if position >= 0]
    if not matched:
        return matching
    log_probs = example.emissions(example.target).detach().numpy().T
    path = [matching[matched[0]]] * matched[0]
    for start, stop in pairwise(matched):
        left, right = matching[start], matching[stop]
        # fsum is exact, so equal splits tie whatever their order of summation. The earliest wins.
        totals = [
            fsum([*log_probs[left, start:split], *log_probs[right, split:stop]])
            for split in range(start + 1, stop + 1)
        ]
        left_frames = 1 + totals.index(max(totals))
        path += [left] * left_frames + [right] * (stop - start - left_frames)
    path += [matching[matched[-1]]] * (len(matching) - matched[-1])
    return path if log_probs[path, range(len(path))].min() > -inf else None


def best_spans(example: Example) -> Path | None:
    matching = best_matching(example)
    return None if matching is None else widen(example, matching)


def sequence_modified_oaxe(example: Example) -> Tensor | None:
    path = best_spans(example)
    return None if path is None else -path_log_probs(example, path).sum()


def modified_oaxe_loss(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    return batch_loss(
        batch, sequence_modified_oaxe, None, reduction, zero_infinity, label_smoothing
    )


def modified_oaxe_align(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    return batch_alignment(batch, best_spans)

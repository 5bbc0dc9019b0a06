"""Chooses the sentence pairs that a model can train on, and says why the others are left out."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from examples.nat.batches import Pair, Sentence


def frames_needed(target: Sentence, dag: bool) -> int:
    """A frame a token. CTC adds a blank between equal neighbours, and a DAG a start and an end."""
    if dag:
        return len(target) + 2
    return len(target) + sum(left == right for left, right in itertools.pairwise(target))


def obstacle(pair: Pair, frames_per_token: int, max_length: int, dag: bool) -> str | None:
    if not pair.source or not pair.target:
        return "a side is blank"
    if len(pair.source) > max_length:
        return f"the source has over {max_length} pieces; raise --max-length to keep them"
    if frames_needed(pair.target, dag) > frames_per_token * len(pair.source):
        return (
            f"the target is too long for {frames_per_token} frames a source piece; "
            "raise --frames-per-token to keep them"
        )
    return None


def trainable_pairs(
    pairs: Iterable[Pair], frames_per_token: int, max_length: int, dag: bool = False
) -> tuple[list[Pair], list[str]]:
    """The pairs to train on, and a note for each reason that others were skipped."""
    kept = []
    skipped = defaultdict(list)
    for line, pair in enumerate(pairs, start=1):
        if reason := obstacle(pair, frames_per_token, max_length, dag):
            skipped[reason].append(line)
        else:
            kept.append(pair)
    total = len(kept) + sum(map(len, skipped.values()))
    notes = [
        f"skipped {len(lines)} of {total} pairs, the first at line {lines[0]}: {reason}"
        for reason, lines in skipped.items()
    ]
    if not kept:
        raise ValueError("\n".join(["no pair is left to train on", *notes]))
    return kept, notes

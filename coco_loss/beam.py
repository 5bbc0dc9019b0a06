"""CTC prefix beam search."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._core.arguments import Lengths, Parameters
from ._core.chunks import source_of
from ._core.dispatch import as_base_class, detached, why_not_run
from ._core.native import native
from ._core.readers import refuse_shards
from ._core.scores import Projection, Scores, as_scores
from .ngram import NgramModel

_PARAMETERS = Parameters(
    "bool batch_first, bool from_logits, Tensor? input_lengths, int blank, int beam, int n_best, "
    "float lm_weight, float length_bonus, float blank_penalty, int? top_k, float? threshold, "
    "float hotword_bonus, bool merge_repeats"
)


class Hypotheses(NamedTuple):
    """N hypotheses for each sequence, best first. L is the length of the longest.

    One that is missing has length 0 and score `-inf`.

    Args:
        tokens: (B, N, L), padded with -1.
        lengths: (B, N).
        scores: (B, N), in natural logs.
        frames: (B, N, L), each token's first frame, padded with -1.

    Example:
        >>> found = ctc_beam_decode(torch.eye(3)[[2, 2, 0, 1]].log())
        >>> found.tokens[0, : found.lengths[0]], found.frames[0]
        (tensor([2, 1]), tensor([0, 3]))
    """

    tokens: Tensor
    lengths: Tensor
    scores: Tensor
    frames: Tensor


def ctc_beam_decode(
    log_probs: Tensor | Projection,
    input_lengths: Lengths = None,
    blank: int = 0,
    *,
    beam: int = 20,
    n_best: int = 1,
    lm: NgramModel | None = None,
    lm_weight: float = 0.5,
    length_bonus: float = 0.0,
    blank_penalty: float = 0.0,
    top_k: int | None = 16,
    threshold: float | None = 10.0,
    hotwords: Iterable[Sequence[int] | Tensor] = (),
    hotword_bonus: float = 3.0,
    merge_repeats: bool = True,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Hypotheses:
    """The best token sequences under CTC and a language model, by prefix beam search.

    A hypothesis scores, in natural logs and with all of its alignments summed,

        log P_ctc + lm_weight * log P_lm + length_bonus * units + hotword_bonus * hotwords in it

    The search runs on torch's CPU threads, and the results are on the device of the scores.

    Args:
        blank: The blank's class.
        beam: The most prefixes kept after each frame.
        n_best: The hypotheses to return, at most `beam`.
        lm: The language model. `log P_lm` includes the end of the sentence.
        lm_weight: The factor on `log P_lm`, at least 0.
        length_bonus: Added for each unit: a word if `lm` has a word boundary, or else a token.
        top_k: The most classes tried in a frame, or `None` for all.
        threshold: Drops the classes of a frame, and the prefixes, that are more than this many nats
            below the best. `None` drops none.
        hotwords: Sequences of classes to favour.
        hotword_bonus: Added wherever a hotword occurs, inside a longer word too.

    Returns:
        `Hypotheses`: `tokens` and `frames`, each (B, N, L), and `lengths` and `scores`, (B, N).

    Example:
        >>> probs = torch.tensor([[0.6, 0.4], [0.6, 0.4]])  # greedy decoding would give nothing
        >>> found = ctc_beam_decode(probs.log(), n_best=2)
        >>> found.lengths, found.scores.exp()
        (tensor([1, 0]), tensor([0.6400, 0.3600]))
    """
    # The results' sizes depend on the scores, so a compiled graph has to stop here.
    decode = torch.compiler.disable(_decode) if torch.compiler.is_compiling() else _decode
    return decode(
        log_probs,
        lm,
        hotwords,
        batch_first=batch_first,
        from_logits=from_logits,
        input_lengths=input_lengths,
        blank=blank,
        beam=beam,
        n_best=n_best,
        lm_weight=lm_weight,
        length_bonus=length_bonus,
        blank_penalty=blank_penalty,
        top_k=top_k,
        threshold=threshold,
        hotword_bonus=hotword_bonus,
        merge_repeats=merge_repeats,
    )


def _decode(
    log_probs: Tensor | Projection, lm: NgramModel | None, hotwords: Iterable[Any], **given: Any
) -> Hypotheses:
    if not (lm is None or isinstance(lm, NgramModel)):
        raise TypeError(f"lm must be an NgramModel, not {type(lm).__name__}")
    if as_scores(log_probs).are_distributed():
        refuse_shards()
    scores = Scores(*[as_base_class(detached(part)) for part in as_scores(log_probs)])
    converted = _PARAMETERS.convert([as_base_class(given[name]) for name in _PARAMETERS.names])
    options = _PARAMETERS.by_name(converted)
    scores.batch_and_frames(options["batch_first"])  # refuses other shapes
    results = native.ctc_beam_decode(
        *source_of(scores, options["batch_first"]),
        lm and lm._native,
        _prepared(hotwords, scores.classes(), options["blank"]),
        *converted,
    )
    if results is None:
        tensors = scores.values, options["input_lengths"]
        raise why_not_run(("log_probs", "input_lengths"), tensors)
    device = scores.values.device
    return Hypotheses(*[result.to(device) for result in results])


# A program decodes call after call with the same hotwords.
_automaton = functools.lru_cache(maxsize=4)(native.Hotwords)


def _prepared(hotwords: Iterable[Any], classes: int, blank: int) -> Any:
    try:
        rows = tuple([tuple(row.tolist() if type(row) is Tensor else row) for row in hotwords])
        return _automaton(rows, classes, blank) if rows else None
    except TypeError:
        raise TypeError(
            "hotwords must be a list of hotwords, each a sequence of classes such as [7, 4, 9]"
        ) from None

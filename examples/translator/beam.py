"""CTC beam search with a KenLM model of the target's subword pieces, through flashlight-text."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from flashlight.lib.text.decoder import CriterionType, LexiconFreeDecoder, LexiconFreeDecoderOptions
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary
from torch import Tensor

from examples.nat.batches import BLANK, Sentence

SCORE_MARGIN = 25.0  # a hypothesis this far below the best is dropped


class BeamSearch:
    """Maximises log P(frames) + lm_weight * log10 P_lm(pieces) - blank_penalty * blank frames."""

    def __init__(
        self, lm: Path, pieces: Sequence[str], beam: int, lm_weight: float, blank_penalty: float
    ) -> None:
        try:
            language_model = KenLM(str(lm), Dictionary(list(pieces)))
        except RuntimeError as error:
            raise ValueError(f"cannot read {lm} as a KenLM model: {error}") from None
        options = LexiconFreeDecoderOptions(
            beam_size=beam,
            beam_size_token=beam,
            beam_threshold=SCORE_MARGIN,
            lm_weight=lm_weight,
            sil_score=-blank_penalty,
            log_add=True,
            criterion_type=CriterionType.CTC,
        )
        # The decoder wraps each path in its silence token. Making that the blank drops them both.
        self._decoder = LexiconFreeDecoder(options, language_model, BLANK, BLANK, [])

    def __call__(self, logits: Tensor, frame_lengths: Tensor) -> list[Sentence]:
        # The decoder reads dense float32 rows through a bare pointer.
        log_probs = logits.float().log_softmax(dim=-1).cpu().contiguous()
        outputs = []
        for scores, frames in zip(log_probs, frame_lengths.tolist(), strict=True):
            best = self._decoder.decode(scores.data_ptr(), frames, scores.size(1))[0]
            outputs.append([token for token, _ in itertools.groupby(best.tokens) if token != BLANK])
        return outputs

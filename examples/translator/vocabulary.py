"""Subword vocabularies whose id 0 is the blank."""

import io
from collections.abc import Sequence

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from examples.nat.batches import BLANK

UNKNOWN = 1
SAMPLED_LINES = 1_000_000  # bounds the trainer's memory on a large corpus


def learn_vocabulary(lines: Sequence[str], size: int) -> bytes:
    """A serialised sentencepiece model of `size` pieces, or of fewer if the text has no more."""
    # Every character, the word boundary, the blank and the unknown piece.
    least = len({" "}.union(*lines)) + 2
    if size < least:
        raise ValueError(f"the text's characters alone need a --vocabulary of {least}, not {size}")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        input_sentence_size=SAMPLED_LINES,
        character_coverage=1.0,
        normalization_rule_name="identity",  # the default, NFKC, would respell the translations
        pad_id=BLANK,
        pad_piece="<blank>",
        unk_id=UNKNOWN,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    return model.getvalue()


def load_vocabulary(model: bytes) -> SentencePieceProcessor:
    return SentencePieceProcessor(model_proto=model)

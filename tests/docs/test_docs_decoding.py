"""Runs the recipes of docs/decoding.md, on a model that kaldingram estimates."""

import json
import re
from functools import partial

import pytest
import torch
from transformers import Wav2Vec2CTCTokenizer

from examples.speech import as_transcript, word_error_rate, write_ngram_model
from tests.helpers.pages import function_from

CLASSES = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABELST'"]
TEXT = "A tall table. Let's sell a bell! Tell a tall tale. A bell, a table. Sell a tall table."

recipe = partial(function_from, "decoding.md")


@pytest.fixture
def tokenizer(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({name: at for at, name in enumerate(CLASSES)}))
    return Wav2Vec2CTCTokenizer(tmp_path / "vocab.json")


def test_a_word_model_mends_a_misheard_word(tokenizer, tmp_path):
    path = write_ngram_model(tmp_path / "words.arpa", map(as_transcript, re.split("[.!]", TEXT)), 3)
    lm = recipe("load_model")(path, tokenizer, len(CLASSES))

    heard = ["SEL_L|A|TEBLE", "LET'S|_______"]
    labels = [[0 if name == "_" else CLASSES.index(name) for name in row] for row in heard]
    logits = 12 * torch.eye(len(CLASSES))[torch.tensor(labels)]
    logits[0, -4, CLASSES.index("A")] = 10
    said = ["SELL A TABLE", "LET'S"]
    assert recipe("transcribe")(logits, [13, 6], tokenizer, lm) == said
    assert word_error_rate(recipe("transcribe")(logits, [13, 6], tokenizer, None), said) == 1 / 4


def test_a_wildcard_keeps_the_words_around_a_gap_in_place(tokenizer):
    labels = [0 if name == "_" else CLASSES.index(name) for name in "A|TAL_L|BEL_L|SET"]
    logits = 9 * torch.eye(len(CLASSES))[labels]
    logits[[-3, -2]] /= 3  # the last word is unclear, and "BELL" has a clear E

    def times(transcript):
        tokens = recipe("tokens_with_gaps")(transcript, tokenizer, len(CLASSES))
        return [word[:2] for word in recipe("word_times")(logits, tokens, 0, CLASSES.index("|"), 1)]

    assert times("A * SET") == [(0, 1), (2, 13), (14, 17)]
    assert times("* BELL *")[1] == (8, 13)
    assert times("A SET") != [(0, 1), (14, 17)]


def test_word_times():
    labels = torch.tensor(
        [0 if name == "_" else CLASSES.index(name) for name in "_AA_||_B_EEL_L__"]
    )
    sure = torch.full((len(labels), 1), 0.9).index_fill(0, torch.tensor([9, 10]), 0.6)
    others = (1 - sure) / (len(CLASSES) - 1)
    logits = sure.where(torch.arange(len(CLASSES)) == labels[:, None], others).log() + 5
    tokens = torch.tensor([CLASSES.index(name) for name in "A|BELL"])
    word_times = recipe("word_times")
    first, second = word_times(logits, tokens, 0, CLASSES.index("|"), 0.02)
    assert first == pytest.approx((0.02, 0.06, 0.9))
    assert second == pytest.approx((0.14, 0.28, 0.78))
    with pytest.raises(ValueError, match="does not fit"):
        word_times(logits[:4], tokens, 0, CLASSES.index("|"), 0.02)

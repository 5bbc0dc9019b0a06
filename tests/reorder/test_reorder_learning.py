import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from coco_loss.reorder import (
    Chunk,
    Chunker,
    InputError,
    Settings,
    evaluate,
    learn,
    load_chunker,
    load_model,
    save_model,
)
from tests.reorder.samples import VERB_LAST, aligned, clause, tagged, verb_last_corpus

# Never regenerate this file: it stands for the models that users have stored.
VERSION_1 = Path(__file__).with_name("model_version_1.json")
UNSEEN = clause("fox", "bites", "bone")


@pytest.fixture(scope="module")
def model():
    corpus = verb_last_corpus()
    return learn(corpus, chunker=Chunker.train(example.sentence for example in corpus))


def test_learned_rules_carry_over_to_new_words(model):
    assert model.reorder(UNSEEN) == VERB_LAST
    result = evaluate(model, [aligned(UNSEEN, "0-0 1-1 2-4 3-2 4-3"), aligned(UNSEEN, "0-0")])
    assert (result.sentences, result.chosen, result.best) == (1, (1, 1), (1, 1))
    assert result.original == pytest.approx((0.8, 0.5))
    assert (result.rules, result.reordering_rules, result.used_rules) == (4, 4, 4)


def test_pos_only_ignores_chunks_when_learning_and_applying():
    model = learn(verb_last_corpus(), Settings(pos_only=True))
    assert {label for rule in model.rules.stats for label in rule.labels} == set(UNSEEN.tags)
    assert model.reorder(UNSEEN) == VERB_LAST


def test_the_language_model_decides_where_the_rules_cannot():
    def pair(first):
        return replace(tagged("AB"), words=(first, "b"))

    corpus = [aligned(pair("moves"), "0-1 1-0")] * 40 + [aligned(pair("stays"), "0-0 1-1")] * 60
    model = learn(corpus)
    assert (model.reorder(pair("Moves")), model.reorder(pair("stays"))) == ((1, 0), (0, 1))


def test_weights_come_from_held_out_sentences():
    # Nearly every left side is unique: its rule is perfect on its own sentence, but the two
    # sentences that share one disagree, and fall into different folds.
    corpus = [aligned(tagged([f"A{i}", f"B{i}"]), "0-1 1-0") for i in range(20)]
    corpus += [aligned(tagged("XY"), "0-1 1-0"), aligned(tagged("XY"), "0-0 1-1")]
    assert learn(corpus).reorder(corpus[0].sentence) == (0, 1)


def test_one_sentence_is_enough():
    assert learn(verb_last_corpus()[:1]).reorder(UNSEEN) == VERB_LAST


def test_a_corpus_without_links_is_refused():
    with pytest.raises(ValueError, match="nothing to learn"):
        learn([aligned(UNSEEN, "")])


@pytest.mark.parametrize("bad", [{"max_length": 16}, {"ngram_order": 1}, {"min_count": 0}])
def test_settings_have_limits(bad):
    with pytest.raises(ValueError, match=f"is {next(iter(bad.values()))}, not"):
        Settings(**bad)


def test_the_chunker_tags_new_words_and_scores_itself(model):
    assert model.chunker(UNSEEN.words) == UNSEEN
    other = replace(UNSEEN, tags=("X", *UNSEEN.tags[1:]), chunks=(Chunk("SBJ", 0, 2),))
    assert model.chunker.evaluate([other]) == pytest.approx((5 / 6, 3 / 6, 2 * 1 / (1 + 3)))


def test_a_saved_model_comes_back_the_same(model, tmp_path):
    save_model(model, tmp_path / "first")
    loaded = load_model(tmp_path / "first")
    assert loaded.best_orders(loaded.chunker(UNSEEN.words), 9) == model.best_orders(UNSEEN, 9)
    save_model(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_version_1_model_still_loads_and_scores_the_same():
    model = load_model(VERSION_1)
    orders, scores = zip(*model.best_orders(model.chunker(UNSEEN.words), 9), strict=True)
    assert orders == (VERB_LAST, tuple(range(6)))
    assert scores == pytest.approx((2.9580, -5.3327), abs=1e-4)


def test_a_failed_write_keeps_the_old_model(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    path = tmp_path / "model"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        save_model(model, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda d: d.update(version=2), "format version 2"),
        (lambda d: d.update(format="other"), "not a coco_loss.reorder model"),
        (lambda d: d.pop("rules"), "'rules' is missing"),
        (lambda d: d["rules"].update({"A B # 1 1": [1, 0]}), "not a rule"),
        (lambda d: d["rules"].update({"A B # 1 0": [-1, 0]}), "not a count"),
        (lambda d: d["weights"].update(gain=float("nan")), "not a finite number"),
        (lambda d: d["language_model"].update(order=5), "5-grams"),
        (lambda d: d["chunker"]["pos"].update(crfsuite="AAAA"), "checksum"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage, cause):
    document = json.loads(VERSION_1.read_text())
    damage(document)
    (tmp_path / "model").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "model")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "model").write_bytes(VERSION_1.read_bytes()[:500])
    with pytest.raises(InputError, match="cut short"):
        load_model(tmp_path / "model")
    with pytest.raises(InputError, match=r"chunker but a coco_loss\.reorder model"):
        load_chunker(VERSION_1)

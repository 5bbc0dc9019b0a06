import dataclasses
import json
import re

import pytest
import torch

from coco_loss import ctc_graph_loss
from examples import demo
from examples.nat.model import Architecture
from examples.nat.storage import claim_folder
from examples.nat.training import Schedule, Trainer
from examples.study import __main__ as study
from examples.study.design import PRESETS, SYSTEMS, Preset
from examples.study.grammar import Language, Variety
from examples.study.scoring import score
from examples.study.trial import Trial, decode

TINY = Preset(
    words={"N": 3, "V": 3, "JJ": 3, "RB": 3, "DT": 3},
    train_pairs=20,
    test_pairs=10,
    architecture=Architecture(width=8, layers=1, heads=1, feedforward=8),
    schedule=Schedule(steps=2, batch_tokens=64, learning_rate=0.1),
    seeds=2,
)


def trial_in(folder, preset=TINY):
    return Trial(preset, Variety(subject_first=0.5), 0, folder, torch.device("cpu"))


@pytest.fixture
def updates(monkeypatch):
    """(loss, step, frames a token) of every update."""
    seen, update = [], Trainer.update

    def recording(trainer, objective, batch):
        seen.append((objective.name, trainer.step, trainer.model.frames_per_token))
        update(trainer, objective, batch)

    monkeypatch.setattr(Trainer, "update", recording)
    return seen


def test_accuracy_is_a_mean_over_sentences_and_does_not_punish_extra_tokens():
    accuracy, length, _ = score([[3, 1, 9, 2], [7, 7, 8, 8], []], [[1, 2, 3], [7, 8], [5]])
    assert accuracy == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert length == pytest.approx(8 / 6)


def test_bleu_punishes_the_extra_tokens():
    padded = score([[1, 2, 3, 4, 5, 9]], [[1, 2, 3, 4, 5]])
    assert padded.accuracy == 1
    assert padded.bleu == pytest.approx(100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25)


def test_the_graph_gives_each_reference_the_chance_of_its_order():
    language = Language(TINY.words, Variety(subject_first=0.75), seed=0)
    for pair in language.sample_as_classes(20):
        certain = torch.eye(language.size + 1)[pair.target].repeat_interleave(2, dim=0)
        certain[1::2] = torch.eye(language.size + 1)[0]
        loss = ctc_graph_loss(certain.log()[:, None], [language.both_orders(pair)], reduction="sum")
        verb_first = pair.target[0] in language.ranges["V"]
        assert (-loss).exp().item() == pytest.approx(0.25 if verb_first else 0.75)


def test_the_blank_penalty_is_tuned_on_training_pairs_and_mends_short_output(tmp_path):
    architecture = Architecture(width=16, layers=1, heads=1, feedforward=16)
    preset = Preset(TINY.words, 100, 50, architecture, Schedule(40, 64, 0.02), seeds=1)
    trial = trial_in(tmp_path, preset)
    model, test = trial.trained("CTC"), trial.corpus[1].copy()
    trial.corpus[1].clear()
    penalty = trial.best_blank_penalty(model)
    references = [pair.target for pair in test]
    plain, tuned = (score(outputs, references) for outputs in decode(model, test, [0, penalty]))
    assert tuned.length > plain.length and tuned.bleu > plain.bleu


def test_a_result_from_before_tuning_is_made_again(tmp_path):
    trial = trial_in(tmp_path)
    trial.folder.mkdir(parents=True)
    (trial.folder / "XE.json").write_text(json.dumps({"accuracy": 1.0, "length": 1.0}))
    trial.run(["XE"])
    assert trial.result("XE")["accuracy"] < 1


def test_a_trial_follows_the_protocol_and_trains_each_first_half_once(tmp_path, updates):
    trial_in(tmp_path).run(list(SYSTEMS))
    assert updates == [
        *[("XE", 0, None), ("XE", 1, None), ("AXE", 0, None), ("AXE", 1, None), ("OAXE", 1, None)],
        *[("CTC", 0, 2), ("CTC", 1, 2), ("CoCO", 1, 2), ("NMLA", 1, 2)],
        *[("DAG", 0, 4), ("DAG", 1, 4), ("Graph", 0, 2), ("Graph", 1, 2)],
    ]
    assert not list(tmp_path.rglob("*.pt"))


def test_a_shared_first_half_gives_the_result_of_an_unbroken_run(tmp_path):
    shared, alone = trial_in(tmp_path / "shared"), trial_in(tmp_path / "alone")
    shared.run(["CTC"])
    for trial in shared, alone:
        trial.run(["CoCO"])
    torch.testing.assert_close(
        *(torch.load(trial.folder / "CoCO-half2.pt")["model"] for trial in (shared, alone)),
        rtol=0,
        atol=0,
    )


def test_the_command_reports_draws_resumes_and_guards_its_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(PRESETS, "short", TINY)
    arguments = ["--out", str(tmp_path), "--workers", "1", "--device", "cpu"]
    study.main(arguments)
    first = capsys.readouterr().out
    cells = 9 * 8 + 5  # the graph has the long-range panel, and the point that all panels share
    assert len(re.findall(r"\d\.\d ±\d+\.\d", first)) == cells
    assert len(re.findall(r"\d\.\d{3} \(\d\.\d\d\)", first)) == cells
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")

    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.json")}
    study.main(arguments)
    assert capsys.readouterr().out == first
    assert written == {path: path.stat().st_mtime_ns for path in written}

    monkeypatch.setitem(PRESETS, "short", dataclasses.replace(TINY, train_pairs=41))
    with pytest.raises(ValueError, match="another --out"):
        study.main(arguments)


def test_a_killed_first_write_does_not_spoil_the_folder(tmp_path):
    (tmp_path / ".settings.json.4321.partial").write_text("{")
    claim_folder(tmp_path, {})
    assert [path.name for path in tmp_path.iterdir()] == ["settings.json"]


def test_the_demo_gives_each_loss_as_many_updates_and_shows_them_all(capsys, updates, monkeypatch):
    monkeypatch.setattr("examples.study.trial.TUNING_PAIRS", 10)
    demo.main(["--steps", "2"])
    assert [(name, step) for name, step, _ in updates] == [
        *[("CTC", step) for step in range(4)],
        *[(name, step) for name in ("CoCO", "NMLA") for step in (2, 3)],
        *[("DAG", step) for step in range(4)],
    ]
    out = capsys.readouterr().out
    source, reference = re.search(
        r"source +(.*)\n +reference +(.*)", out[out.index("\n\n") :]
    ).groups()
    assert sorted(source.upper().split()) == sorted(reference.split())
    assert re.findall(r"(\w+) +BLEU \d", out) == ["CTC", "CoCO", "NMLA", "DAG"]

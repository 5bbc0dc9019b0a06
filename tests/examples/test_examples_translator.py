import os
import random
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from examples.nat.storage import load_checkpoint, save_checkpoint
from examples.translator import pieces, train, translate, tune
from examples.translator.inference import Decoders, Decoding
from examples.translator.run import Run
from examples.translator.segmentations import Segmentations
from tests.helpers.arpa import write_arpa
from tests.reorder.full_disk import files_limited_to

WORDS = {"one": "いち", "two": "に", "three": "さん", "four": "よん", "five": "ご", "six": "ろく"}
TINY = "--width 32 --layers 1 --heads 2 --batch-tokens 64 --frames-per-token 2 --device cpu"
BEST_SYSTEM = "--layers 2 --layerwise --coco-first-layer --glance 0.5 --dropout 0.1"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("corpus"), random.Random(0)
    sentences = [rng.sample(list(WORDS), rng.randint(2, 5)) for _ in range(200)]
    for name, spell in ("source", str), ("target", WORDS.get):
        text = "".join(" ".join(map(spell, words)) + "\n" for words in sentences)
        (folder / name).write_text(text, encoding="utf-8")
    return [str(folder / "source"), str(folder / "target")]


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_train(files, folder, f"{TINY} --steps 80 --coco-after 50 --learning-rate 0.01")
    return str(folder)


def run_train(files, folder, options=""):
    train.main([*files, "--out", str(folder), *options.split()])


def write_unigrams(path, log10_probabilities):
    entries = {"<s>": -9, "</s>": -1} | log10_probabilities
    return write_arpa(path, {(word,): (score,) for word, score in entries.items()})


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("\ufefffive one\ttwo\r\n\r\nsix three\r\n", "ご いち に\n\nろく さん\n"),
        ("five one\rtwo\nsix three\n\n \n", "ご いち に\nろく さん\n\n\n"),
        ("\n\n", "\n\n"),
        ("", ""),
    ],
)
def test_a_trained_model_translates_line_for_line(trained, tmp_path, capsys, source, output):
    (tmp_path / "new").write_bytes(source.encode())
    translate.main([trained, str(tmp_path / "new")])
    assert capsys.readouterr().out == output


def test_scoring_keeps_the_blank_lines_at_the_end(trained, tmp_path, capsys):
    (tmp_path / "new").write_text("five one two six\n\n")
    (tmp_path / "gold").write_text("ご いち に ろく\n", encoding="utf-8")
    translate.main([trained, str(tmp_path / "new"), "--reference", str(tmp_path / "gold")])
    out, err = capsys.readouterr()
    assert out == "ご いち に ろく\n\n" and "BLEU 100.00  chrF 100.00" in err


@pytest.mark.parametrize("with_lm", [False, True])
def test_translations_are_scored_against_references(trained, files, tmp_path, capsys, with_lm):
    options = []
    if with_lm:
        pieces.main([trained, files[1]])
        used = set(capsys.readouterr().out.split())
        assert used == {"▁" + word for word in WORDS.values()}
        options = ["--lm", str(write_unigrams(tmp_path / "lm.arpa", dict.fromkeys(used, -0.8)))]
    translate.main([trained, files[0], "--reference", files[1], "--tokenize", "none", *options])
    bleu, chrf = re.search(r"BLEU (\S+)  chrF (\S+)", capsys.readouterr().err).groups()
    assert float(bleu) > 95 and float(chrf) > 95


def test_a_line_too_long_to_be_a_sentence_is_refused(trained, tmp_path):
    (tmp_path / "long").write_text("one\n" + "two " * 300)
    with pytest.raises(ValueError, match="line 2: 300 pieces"):
        translate.main([trained, str(tmp_path / "long")])


def test_the_language_model_and_the_length_options_overturn_close_calls(tmp_path):
    lm = write_unigrams(tmp_path / "lm.arpa", {"a": -3, "b": -0.1})
    frames = [[0.01, 0.54, 0.45], [0.98, 0.01, 0.01], [0.01, 0.01, 0.98], [0.01, 0.98, 0.01]]
    logits = torch.tensor([frames, [[0.7, 0.01, 0.29]] * 4]).log()
    lengths = torch.tensor([3, 1])

    def decode(*options):
        args = translate.parse_arguments(["run", "source", *map(str, options)])
        return Decoders(["<blank>", "a", "b"])(Decoding.given(args))(logits, lengths)

    assert decode() == decode("--lm", lm, "--lm-weight", 0) == [[1, 2], []]
    # The frames prefer "a" by 0.18 nats, and the model "b" by 2.9 in log10.
    assert decode("--lm", lm, "--lm-weight", 0.05) == [[1, 2], []]
    assert decode("--lm", lm, "--lm-weight", 0.1) == [[2, 2], []]
    assert decode("--blank-penalty", 1.5) == [[1, 2], [2]]
    for flag in "--blank-penalty", "--length-bonus":
        assert decode("--lm", lm, "--lm-weight", 0, flag, 1.5) == [[1, 2], [2]]


def bleu_of(run, files, capsys, *options):
    translate.main([str(run), files[0], "--reference", files[1], "--tokenize", "none", *options])
    return float(re.findall(r"BLEU (\S+)", capsys.readouterr().err)[-1])


@pytest.mark.parametrize(
    ("options", "stages"),
    [
        ("--loss nmla", ["CTC: 100% 60/60", "NMLA: 100% 80/80"]),
        ("--loss dag --frames-per-token 3", ["DAG: 100% 80/80"]),
        ("--loss lattice", ["Graph: 100% 80/80"]),
    ],
)
def test_each_loss_trains_a_translator(files, tmp_path, capsys, options, stages):
    run_train(files, tmp_path, f"{TINY} --steps 80 --learning-rate 0.01 {options}")
    assert re.findall(r"\w+: 100% \S+", capsys.readouterr().err) == stages
    assert bleu_of(tmp_path, files, capsys) > 90


def test_coco_with_all_its_weight_on_ctc_is_ctc(files, tmp_path):
    losses = []
    for options in "", "--loss coco --ctc-weight 1", "--loss coco":
        run_train(files, tmp_path / str(len(losses)), f"{TINY} --steps 2 {options}")
        losses.append(Run.load(tmp_path / str(len(losses))).training_state["losses"][-1].item())
    assert losses[0] == pytest.approx(losses[1]) != losses[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--loss-after 5", "needs a --loss"),
        ("--ctc-weight 0.5", "needs --loss coco or"),
        ("--loss nmla --coco-after 5", "--coco-after means --loss coco"),
        ("--loss nmla --loss-after 5 --steps 5", "leave none of 5"),
        ("--loss dag --loss-after 5", "no CTC stage"),
        ("--loss dag --layerwise", "cannot be --layerwise"),
        ("--loss lattice --layerwise --coco-first-layer", "does not go with --loss lattice"),
    ],
)
def test_options_that_contradict_each_other_are_refused(files, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run_train(files, tmp_path, options)


def test_a_ctc_run_does_not_become_a_dag(files, tmp_path):
    run_train(files, tmp_path, f"{TINY} --steps 4 --stop-after 1")
    with pytest.raises(ValueError, match="started with --loss ctc, not dag"):
        run_train(files, tmp_path, "--loss dag")


@pytest.mark.parametrize(
    ("dag", "options", "message"),
    [
        (True, {"lm": Path("lm.arpa")}, "no beam search"),
        (False, {"dag_method": "viterbi"}, "trained with --loss dag"),
        (False, {"length_bonus": 1}, "--length-bonus needs --lm"),
    ],
)
def test_a_decoding_option_that_would_do_nothing_is_refused(dag, options, message):
    with pytest.raises(ValueError, match=message):
        Decoders(["<blank>", "a"], dag)(Decoding(**options))


def test_the_lattice_has_an_arc_for_every_piece_in_the_target_and_no_other():
    lattice = Segmentations(["<blank>", "<unk>", "▁", "a", "b", "▁a", "▁abb", "ba", "<"])
    assert sorted(lattice.arcs([6, 1])) == [
        *[(0, 1, 2), (0, 2, 5), (0, 4, 6)],
        *[(1, 2, 3), (2, 3, 4), (3, 4, 4), (4, 5, 1)],
    ]


def test_a_lattice_models_own_pieces_spell_the_text(trained, files, tmp_path, capsys):
    run_train(files, tmp_path, f"{TINY} --steps 1 --loss lattice")
    capsys.readouterr()
    pieces.main([str(tmp_path), files[1]])
    usual = capsys.readouterr().out
    pieces.main([str(tmp_path), files[1], "--source", files[0]])
    own = capsys.readouterr().out
    assert own != usual and own.replace(" ", "") == usual.replace(" ", "")
    with pytest.raises(ValueError, match="--loss lattice"):
        pieces.main([trained, files[1], "--source", files[0]])


@pytest.mark.parametrize("coco_after", [None, 3])
def test_a_checkpoint_from_before_the_loss_option_resumes(files, tmp_path, coco_after):
    options = f"{TINY} --steps 6" + (f" --coco-after {coco_after}" if coco_after else "")
    run_train(files, tmp_path / "whole", options)
    run_train(files, tmp_path, f"{options} --stop-after 2")
    saved = load_checkpoint(tmp_path / "checkpoint.pt")
    saved["run"]["settings"] = {
        **{"steps": 6, "coco_after": coco_after, "batch_tokens": 64, "learning_rate": 2e-3},
        **{"bfloat16": False, "vocabulary": 3000, "frames_per_token": 2, "max_length": 256},
        **{"width": 32, "layers": 1, "heads": 2, "dropout": 0.0, "layerwise": False},
        **{"coco_first_layer": False, "glance": 0.0, "seed": 0},
    }
    save_checkpoint(tmp_path / "checkpoint.pt", saved)
    run_train(files, tmp_path, "--device cpu")
    whole, resumed = Run.load(tmp_path / "whole"), Run.load(tmp_path)
    assert resumed.settings == whole.settings
    assert resumed.training_state["losses"].equal(whole.training_state["losses"])


def test_scoring_a_development_set_does_not_disturb_training(files, tmp_path, capsys):
    options = f"{TINY} --steps 30 --dropout 0.1 --learning-rate 0.01"
    run_train(files, tmp_path / "plain", options)
    run_train(files, tmp_path, f"{options} --dev {files[0]} {files[1]} --dev-every 20")
    scores = dict(re.findall(r"update (\d+), development set: BLEU (\S+)", capsys.readouterr().err))
    assert list(scores) == ["20", "30"]
    assert float(scores["30"]) == bleu_of(tmp_path, files, capsys) > 0
    plain, scored = (
        Run.load(run).training_state["losses"] for run in (tmp_path / "plain", tmp_path)
    )
    assert plain.equal(scored)


@pytest.mark.parametrize("kind", ["greedy", "beam", "dag"])
def test_tuning_prints_options_that_give_its_better_score(files, tmp_path, capsys, kind):
    stage = "--steps 18 --loss dag --frames-per-token 3" if kind == "dag" else "--steps 6"
    run_train(files, tmp_path, f"{TINY} --learning-rate 0.004 {stage}")
    lm = write_unigrams(tmp_path / "my pieces.arpa", {f"▁{w}": -0.8 for w in WORDS.values()})
    search = ["--lm", str(lm), "--beam", "4"] if kind == "beam" else []
    capsys.readouterr()
    tune.main([str(tmp_path), *files, "--tokenize", "none", *search])
    options, log = capsys.readouterr()
    untuned, tuned = map(float, re.findall(r"BLEU (\S+)", log))
    assert bleu_of(tmp_path, files, capsys, *shlex.split(options)) == tuned > untuned


def test_a_paused_and_branched_run_equals_an_unbroken_one(files, tmp_path):
    options = f"{TINY} {BEST_SYSTEM} --steps 6"
    run_train(files, tmp_path / "whole", f"{options} --coco-after 3")
    run_train(files, tmp_path / "parts", f"{options} --stop-after 2")
    run_train(files, tmp_path / "parts", "--coco-after 3 --stop-after 4 --device cpu")
    assert Run.load(tmp_path / "parts").step == 4
    run_train(files, tmp_path / "parts", "--device cpu")
    whole, parts = (Run.load(tmp_path / name).training_state for name in ("whole", "parts"))
    for key in "losses", "model":
        torch.testing.assert_close(parts[key], whole[key], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("swap_files", "options", "message"),
    [
        (False, "--width 64", "started with --width 32, not 64"),
        (False, "--coco-after 60", "50 of its 80 updates under CTC"),
        (False, "--loss nmla", "started with --loss coco, not nmla"),
        (False, "--ctc-weight 0.5", "started with --ctc-weight 0.1, not 0.5"),
        (False, "--steps 70", "already made 80 updates"),
        (True, "--steps 90", "other text"),
    ],
)
def test_a_run_is_not_resumed_as_another(trained, files, swap_files, options, message):
    checkpoint = Path(trained, "checkpoint.pt")
    before = checkpoint.read_bytes()
    with pytest.raises(ValueError, match=message):
        run_train(files[::-1] if swap_files else files, trained, options)
    assert checkpoint.read_bytes() == before


@pytest.mark.parametrize("resumes", [False, True])
def test_a_full_folder_is_found_before_training(trained, files, tmp_path, monkeypatch, resumes):
    folder = shutil.copytree(trained, tmp_path / "run") if resumes else tmp_path / "run"
    monkeypatch.setattr(train, "Trainer", lambda *_: pytest.fail("training began"))
    with pytest.raises(OSError, match=r"cannot write .*checkpoint\.pt"), files_limited_to(0):
        run_train(files, folder, "--steps 82")


def test_resuming_keeps_the_mode_and_clears_what_a_killed_run_left(trained, files, tmp_path):
    checkpoint = shutil.copytree(trained, tmp_path / "run") / "checkpoint.pt"
    checkpoint.chmod(0o600)
    checkpoint.with_name(".checkpoint.pt.4321.partial").write_bytes(b"half")
    run_train(files, checkpoint.parent, "--steps 81")
    assert list(checkpoint.parent.iterdir()) == [checkpoint]
    assert checkpoint.stat().st_mode & 0o777 == 0o600


def test_a_log_of_training_has_no_redrawn_bars(files, tmp_path, capsys):
    run_train(files, tmp_path, f"{TINY} --steps 3")
    log = capsys.readouterr().err
    assert "CTC: 100% 3/3" in log and "\r" not in log


def test_a_finished_run_can_be_extended(trained, files, tmp_path):
    run_train(files, shutil.copytree(trained, tmp_path / "copy"), "--steps 82")
    assert Run.load(tmp_path / "copy").step == 82


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_under_torchrun_learn_from_both_their_batches(files, tmp_path):
    options = f"{TINY} {BEST_SYSTEM} --steps 3 --coco-after 1"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    command = f"-m torch.distributed.run {launch} -m examples.translator.train {options}"
    subprocess.run(
        [sys.executable, *command.split(), *files, "--out", tmp_path / "two"],
        cwd=Path(train.__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=600,
    )
    run_train(files, tmp_path / "one", options)
    two, one = (Run.load(tmp_path / name).training_state["losses"] for name in ("two", "one"))
    assert len(two) == 3
    assert two[0] == pytest.approx(one[0].item())  # the first process starts on the same batch
    assert two[1] != pytest.approx(one[1].item())

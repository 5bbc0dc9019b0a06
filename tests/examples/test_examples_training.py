import itertools
import math
from functools import partial

import pytest
import torch

from coco_loss import ctc_loss, nmla_loss
from examples.nat.batches import collate, shuffled_epochs
from examples.nat.decoding import best_per_frame, dag_path, greedy_ctc, translate
from examples.nat.losses import ALIGNERS, LOSSES
from examples.nat.model import Architecture, Dag, Transformer, stretch
from examples.nat.objective import Glancing, Objective
from examples.nat.storage import load_checkpoint, save_checkpoint
from examples.nat.training import Schedule, Trainer
from examples.nat.tuning import Axis, climb
from examples.study.design import SYSTEMS
from examples.study.grammar import Language, Variety
from examples.study.scoring import score
from tests.reorder.full_disk import files_limited_to

CPU = torch.device("cpu")
LANGUAGE = Language({"N": 4, "V": 4, "JJ": 4, "RB": 4, "DT": 3}, Variety(), seed=0)
PAIRS = [pair for pair in LANGUAGE.sample_as_classes(400) if len(pair.source) < 7]
CLASSES = LANGUAGE.size + 1


def tiny_model(frames_per_token=2, layers=2, dag=False, **options):
    torch.manual_seed(0)
    architecture = Architecture(width=32, layers=layers, heads=2, feedforward=32, **options)
    return Transformer(architecture, CLASSES, CLASSES, frames_per_token, dag)


def tiny_trainer(model, steps, **options):
    return Trainer(model, PAIRS, Schedule(steps, 96, 1e-2, **options), seed=0)


def batch_and_frames(pairs):
    batch = collate(pairs, CPU)
    return batch, 2 * batch.source_lengths


def test_an_epoch_has_every_pair_once_within_the_token_budget_and_the_next_differs():
    stream = shuffled_epochs(PAIRS, batch_tokens=50, seed=0)
    epochs = [[], []]
    for epoch in epochs:
        while len(epoch) < len(PAIRS):
            batch = next(stream)
            assert collate(batch, CPU).source.numel() <= 50
            epoch += batch
        assert sorted(epoch) == sorted(PAIRS)
    assert epochs[0] != epochs[1]


def test_stretching_spreads_each_sentence_over_its_own_frames():
    states = torch.tensor([[1.0, 2, 3], [4, 5, 0]])[..., None]
    frames = stretch(states, torch.tensor([3, 2]), torch.tensor([6, 3]))[..., 0]
    assert frames[0].tolist() == [1, 1, 2, 2, 3, 3]
    assert frames[1, :3].tolist() == [4, 4, 5]


def test_padding_does_not_reach_a_sentence():
    model = tiny_model(layerwise=True)
    short, long = (pick(PAIRS, key=lambda pair: len(pair.source)) for pick in (min, max))
    alone, padded = (
        model(batch.source, batch.source_lengths, frames)[-1][0]
        for batch, frames in map(batch_and_frames, ([short], [short, long]))
    )
    torch.testing.assert_close(padded[: len(alone)], alone)


def test_links_lead_only_to_later_frames_of_the_same_sentence():
    batch, frames = batch_and_frames([([1, 2], [5]), ([1, 2, 3], [5])])
    links = tiny_model(dag=True)(batch.source, batch.source_lengths, frames)[-1].links
    assert links.isfinite().all()
    for chances, length in zip(links.exp(), frames, strict=True):
        torch.testing.assert_close(
            chances.triu(1)[: length - 1, :length].sum(1), torch.ones(length - 1)
        )


@pytest.mark.parametrize("loss", SYSTEMS)
def test_every_loss_learns_a_word_for_word_language(loss):
    first_half, frames = SYSTEMS[loss]
    model = tiny_model(frames, layers=1, dag=loss == "DAG")
    trainer = tiny_trainer(model, 80)
    graph_of = LANGUAGE.both_orders if loss == "Graph" else None
    for name in first_half, loss:
        objective = Objective(name, LOSSES[name], graph_of=graph_of)
        trainer.train(objective, trainer.step + 40, progress=False)
    sources, references = zip(*PAIRS, strict=True)
    decoder = dag_path if loss == "DAG" else greedy_ctc if frames else best_per_frame
    outputs = translate(model, sources, decoder, gold_lengths=list(map(len, references)))
    assert score(outputs, references)[:2] == pytest.approx((1, 1), abs=0.1)


def test_nmla_keeps_a_share_of_ctc_and_a_graph_of_one_order_is_ctc():
    model, (batch, frames) = tiny_model(), batch_and_frames(PAIRS[:4])
    logits = model(batch.source, batch.source_lengths, frames)[-1]
    problem = logits.log_softmax(-1).transpose(0, 1), batch.target, frames, batch.target_lengths
    ctc, nmla = (loss(*problem, reduction="token_mean") for loss in (ctc_loss, nmla_loss))
    mixed = Objective("NMLA", partial(LOSSES["NMLA"], ctc_weight=0.3))
    torch.testing.assert_close(mixed(model, batch, frames), 0.3 * ctc + 0.7 * nmla)
    graph = Objective("Graph", LOSSES["Graph"], graph_of=LANGUAGE.both_orders)
    torch.testing.assert_close(graph(model, batch, frames), ctc)


@pytest.mark.parametrize("method", ["lookahead", "viterbi"])
def test_a_blank_penalty_makes_a_dag_skip_fewer_frames(method):
    logits = 20 * torch.eye(3)[None, [0, 1, 2, 0]]
    chances = [[0, 0.01, 0.98, 0.01], [0, 0, 0.5, 0.5], [0, 0, 0, 1], [0, 0, 0, 0]]
    dag, frames = Dag(logits, torch.tensor([chances]).log()), torch.tensor([4])
    assert dag_path(dag, frames, 0, method) == [[2]]
    assert dag_path(dag, frames, 6, method) == [[1, 2]]


def test_climbing_follows_a_ridge_as_far_as_it_leads_and_scores_no_point_twice():
    seen = []

    def heights(points):
        seen.extend(tuple(point.values()) for point in points)
        return [-9 * abs(p["x"] - p["y"]) - abs(p["x"] - 12.25) for p in points]

    assert climb(heights, {"x": Axis(0, 1), "y": Axis(0, 1)}) == ({"x": 12.25, "y": 12.25}, 0)
    assert len(seen) == len(set(seen))


def test_climbing_stays_put_on_a_plain_and_stops_at_the_least_value():
    axes = {"x": Axis(3, 1, least=0)}
    assert climb(lambda points: [7] * len(points), axes) == ({"x": 3}, 7)
    assert climb(lambda points: [-point["x"] for point in points], axes) == ({"x": 0}, 0)


def test_the_first_layer_takes_the_loss_and_later_layers_their_own():
    model, (batch, frames) = tiny_model(layers=3, layerwise=True), batch_and_frames(PAIRS[:4])
    layers = model(batch.source, batch.source_lengths, frames)
    terms = [
        LOSSES[name](logits, batch.target, frames, batch.target_lengths)
        for name, logits in zip(["CoCO", "CTC", "CTC"], layers, strict=True)
    ]
    objective = Objective("CoCO", LOSSES["CoCO"], later_layers_loss=LOSSES["CTC"])
    torch.testing.assert_close(objective(model, batch, frames), sum(terms) / 3)


def test_a_coco_glance_follows_the_model_order_and_shows_as_many_tokens_as_are_wrong():
    batch, frames = batch_and_frames([([1, 2], [5, 6])])
    logits = torch.zeros(1, 4, CLASSES)
    logits[0, :2, 6] = logits[0, 2:, 5] = 5  # the target, reversed
    logits[0, :3, 9] = 6  # but three frames prefer a wrong word
    hints = Glancing(ALIGNERS["CoCO"], 1.0).hints(
        logits, batch.target, frames, batch.target_lengths
    )[0]
    shown = hints >= 0
    assert shown.sum() == 3
    assert hints[shown].tolist() == torch.tensor([6, 6, 5, 5])[shown].tolist()


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("loss", ALIGNERS)
def test_glancing_changes_the_loss_and_every_weight_still_gets_a_gradient(loss, bfloat16):
    losses, dag = [], loss == "DAG"
    graph_of = LANGUAGE.both_orders if loss == "Graph" else None
    for glancing in None, Glancing(ALIGNERS[loss], 0.5):
        trainer = tiny_trainer(tiny_model(dag=dag, layerwise=not dag), 1, bfloat16=bfloat16)
        objective = Objective(loss, LOSSES[loss], glancing=glancing, graph_of=graph_of)
        trainer.train(objective, 1, progress=False)
        assert all(weight.grad.any() for weight in trainer.model.parameters())
        losses += trainer.losses
    assert losses[0] != losses[1]


def test_a_loss_that_is_not_finite_stops_training_before_the_weights_change():
    trainer = tiny_trainer(tiny_model(), 2)
    broken = Objective("broken", lambda logits, *_: logits.sum() * math.nan)
    with pytest.raises(FloatingPointError, match="update 1"):
        trainer.train(broken, 2, progress=False)
    torch.testing.assert_close(trainer.model.state_dict(), tiny_model().state_dict())


def test_checkpoints_are_saved_on_the_clock_and_at_the_end():
    trainer, saved = tiny_trainer(tiny_model(layers=1), 5), []
    for until, seconds in (2, 0), (5, math.inf):
        trainer.train(
            Objective("CTC", LOSSES["CTC"]),
            until,
            save=lambda: saved.append(trainer.step),
            save_seconds=seconds,
        )
    assert saved == [1, 2, 5]


def test_the_rate_rises_to_its_peak_and_falls_but_never_to_zero():
    rates = [Schedule(20, 1, 0.5).rate_at(step) for step in range(20)]
    assert rates[:3] == [0.25, 0.5, 0.5]
    assert all(earlier > later > 0 for earlier, later in itertools.pairwise(rates[2:]))


def test_a_failed_checkpoint_write_is_explained_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "checkpoint.pt"
    save_checkpoint(path, {"step": 1})
    with pytest.raises(OSError, match=r"checkpoint\.pt: .*unchanged"), files_limited_to(5000):
        save_checkpoint(path, {"weights": torch.ones(10_000)})
    assert load_checkpoint(path)["step"] == 1
    assert list(tmp_path.iterdir()) == [path]


def test_a_checkpoint_with_a_hole_in_its_weights_is_refused(tmp_path):
    path, weights = tmp_path / "checkpoint.pt", torch.ones(100)
    save_checkpoint(path, {"weights": weights})
    path.write_bytes(path.read_bytes().replace(weights.numpy().tobytes(), bytes(400)))
    with pytest.raises(ValueError, match="damaged"):
        load_checkpoint(path)


def test_damaged_and_foreign_checkpoints_are_refused(tmp_path):
    path = tmp_path / "checkpoint.pt"
    save_checkpoint(path, {"format": 99})
    with pytest.raises(ValueError, match="format 99"):
        load_checkpoint(path)
    for contents in path.read_bytes()[:200], b"", b"some text":
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged"):
            load_checkpoint(path)
    save_checkpoint(path, {"code": Variety()})  # loading an object could run any code
    with pytest.raises(ValueError, match="not a checkpoint"):
        load_checkpoint(path)

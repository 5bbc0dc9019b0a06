"""Runs the code blocks of docs/recipes.md, and checks what the page says of each."""

import copy
import os
import re
from functools import partial
from itertools import pairwise, permutations
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import distributed, nn
from torch.testing import assert_close

import coco_loss
from coco_loss import reference
from tests.helpers.pages import DOCS, function_from
from tests.helpers.processes import join_gloo_group, run_on_processes

PAGE = DOCS / "recipes.md"
CLASSES, WIDTH = 9, 5
LOGITS = {"batch_first": True, "from_logits": True}
TARGETS = torch.tensor([[3, 4, 4, 8], [5, 3, -100, -100], [7, -100, -100, -100]])
INPUT_LENGTHS = torch.tensor([10, 7, 4])
TARGET_LENGTHS = (TARGETS >= 0).sum(1)


recipe = partial(function_from, PAGE.name)


def states(width):
    return torch.randn(len(TARGETS), 10, width, dtype=torch.float64, requires_grad=True)


def torch_ctc(logits, input_lengths=INPUT_LENGTHS, **options):
    log_probs = logits.log_softmax(2).transpose(0, 1)
    return F.ctc_loss(log_probs, TARGETS, input_lengths, TARGET_LENGTHS, **options)


def assert_same_loss(actual, expected, *leaves):
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual, leaves), torch.autograd.grad(expected, leaves))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_every_block_is_run_here():
    functions = re.findall(r"^def (\w+)\(", PAGE.read_text(), re.MULTILINE)
    assert len(functions) == PAGE.read_text().count("```python")
    assert set(functions) == set(re.findall(r'recipe\("(\w+)"\)', Path(__file__).read_text()))


def test_warm_up_is_ctc_and_then_coco():
    logits, loss = states(CLASSES), recipe("scheduled_loss")
    batch = logits, TARGETS, INPUT_LENGTHS
    assert_same_loss(loss(*batch, 99, 300), torch_ctc(logits), logits)
    assert_same_loss(loss(*batch, 100, 300), reference.coco_loss(*batch, **LOGITS), logits)
    assert loss(logits, TARGETS, torch.tensor([2, 7, 4]), 100, 300).isfinite()


@pytest.mark.parametrize("align", ["modified_oaxe_align", "ctc_align"])
def test_glancing_shows_aligned_tokens_in_proportion_to_the_mistakes(align):
    decoder, embed = nn.Linear(WIDTH, CLASSES).double(), nn.Embedding(CLASSES, WIDTH).double()
    inputs = states(WIDTH)
    batch = TARGETS, INPUT_LENGTHS
    glanced = recipe("glance")(decoder, embed, inputs, *batch, align=getattr(coco_loss, align))

    labels = getattr(reference, align)(decoder(inputs), *batch, **LOGITS).labels
    mistakes = ((decoder(inputs).argmax(2) != labels) & (labels >= 0)).sum(1)
    shown = (glanced != inputs).any(2)
    assert shown.any()
    assert shown.sum(1).tolist() == [round(count / 2) for count in mistakes.tolist()]
    assert torch.equal(glanced[shown], embed(labels[shown]))
    assert torch.autograd.grad(glanced.sum(), embed.weight)[0].any()


DAG_TARGETS = torch.tensor([[1, 3, 4, 5, 2], [1, 6, 2, -100, -100], [1, 7, 8, 2, -100]])


def dag_model(width):
    return function_from(PAGE.name, "DagHead")(width, CLASSES), nn.Embedding(CLASSES, width)


def test_dag_glancing_shows_tokens_of_the_best_path():
    (head, embed), inputs, seen = dag_model(WIDTH), states(WIDTH).float(), []
    batch = DAG_TARGETS, INPUT_LENGTHS
    loss = recipe("glanced_dag_loss")(lambda x: seen.append(x) or x, head, embed, inputs, *batch)

    labels = reference.dag_align(*head(inputs, INPUT_LENGTHS), *batch, **LOGITS).labels
    shown = (seen[1] != inputs).any(2)
    assert shown.any()
    assert_close(seen[1][shown], embed(labels[shown]))
    assert_close(loss, reference.dag_loss(*head(seen[1], INPUT_LENGTHS), *batch, **LOGITS))


def test_a_dag_head_learns_to_decode_its_targets():
    (head, embed), inputs = dag_model(16), torch.randn(3, 10, 16, requires_grad=True)
    optimiser = torch.optim.Adam([inputs, *head.parameters(), *embed.parameters()], 0.03)
    loss_of = partial(recipe("glanced_dag_loss"), nn.Identity(), head, embed, inputs)
    for _ in range(60):
        optimiser.zero_grad()
        loss_of(DAG_TARGETS, INPUT_LENGTHS).backward()
        optimiser.step()

    assert 0 <= loss_of(DAG_TARGETS, INPUT_LENGTHS) < 0.05
    tokens, _ = coco_loss.dag_decode(*head(inputs, INPUT_LENGTHS), INPUT_LENGTHS, **LOGITS)
    assert tokens[:, :5].equal(DAG_TARGETS.clamp_min(-1))


def test_deep_supervision_has_coco_on_the_first_layer_only():
    head, layers = nn.Linear(WIDTH, CLASSES).double(), [states(WIDTH) for _ in range(3)]
    loss = recipe("deeply_supervised_loss")(layers, head, TARGETS, INPUT_LENGTHS)
    first = reference.coco_loss(head(layers[0]), TARGETS, INPUT_LENGTHS, **LOGITS)
    expected = (first + torch_ctc(head(layers[1])) + torch_ctc(head(layers[2]))) / 3
    assert_same_loss(loss, expected, *layers, *head.parameters())


@pytest.mark.parametrize("padded", [True, False], ids=["mask", "no mask"])
def test_fairseq_batches_are_time_first_and_end_in_eos(padded):
    # fairseq's dictionary starts with the blank, pad and eos.
    targets = torch.tensor([[3, 4, 4, 8, 2], [5, 3, 2, 1, 1], [7, 2, 1, 1, 1]])
    lengths = INPUT_LENGTHS if padded else torch.full((3,), 10)
    padding_mask = torch.arange(10) >= lengths[:, None] if padded else None
    logits, criterion = states(CLASSES), recipe("criterion")
    batch, symbols = (logits.transpose(0, 1), padding_mask, targets), {"pad": 1, "eos": 2}

    loss, sample_size = criterion(*batch, **symbols, blank=0)
    expected = reference.coco_loss(logits, TARGETS, lengths, reduction="sum", **LOGITS)
    assert_same_loss(loss, expected, logits)
    assert sample_size == TARGET_LENGTHS.sum()
    loss, _ = criterion(*batch, **symbols, blank=6, ctc_weight=1)
    assert_same_loss(loss, torch_ctc(logits, lengths, blank=6, reduction="sum"), logits)


def test_ngram_oaxe_of_single_tokens_is_oaxe():
    logits = states(CLASSES)
    loss = recipe("ngram_oaxe_loss")(logits, TARGETS, INPUT_LENGTHS, n=1)
    expected = reference.oaxe_loss(logits, TARGETS, INPUT_LENGTHS, reduction="token_mean", **LOGITS)
    assert_same_loss(loss, expected, logits)


def test_ngram_oaxe_gives_each_bigram_its_own_frames():
    logits = states(CLASSES)
    total = 0
    for log_probs, target, frames in zip(
        logits.log_softmax(2), TARGETS, INPUT_LENGTHS, strict=True
    ):
        bigrams = list(pairwise(target[target >= 0]))
        total += min(
            -sum(
                log_probs[t, u] + log_probs[t + 1, v]
                for t, (u, v) in zip(starts, bigrams, strict=True)
            )
            for starts in permutations(range(frames - 1), len(bigrams))
        )
    assert_same_loss(recipe("ngram_oaxe_loss")(logits, TARGETS, INPUT_LENGTHS), total / 4, logits)


def train_on_every_other_sentence(rank, *meeting):
    join_gloo_group(rank, *meeting)
    torch.manual_seed(0)
    alone, inputs = nn.Linear(WIDTH, CLASSES).double(), states(WIDTH).detach()
    parallel = nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    shard = parallel(inputs[rank::2]), TARGETS[rank::2], INPUT_LENGTHS[rank::2]
    recipe("global_token_mean_loss")(*shard).backward()
    whole = alone(inputs), TARGETS, INPUT_LENGTHS
    reference.coco_loss(*whole, reduction="token_mean", **LOGITS).backward()
    assert_close(parallel.module.weight.grad, alone.weight.grad)
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available(), reason="torch was built without distributed")
def test_two_processes_get_the_gradient_of_one(tmp_path, monkeypatch):
    # The workers import this module by its name.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    run_on_processes(train_on_every_other_sentence, 2, tmp_path)

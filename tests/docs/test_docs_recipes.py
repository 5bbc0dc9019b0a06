"""Runs the code blocks of docs/recipes.md, and checks what the page says of each."""

import copy
import os
import re
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import distributed, nn
from torch.testing import assert_close

import coco_loss
from coco_loss import reference
from tests.processes import output_of, start

PAGE = Path(__file__).parents[2] / "docs/recipes.md"
CLASSES, WIDTH = 9, 5
LOGITS = {"batch_first": True, "from_logits": True}
TARGETS = torch.tensor([[3, 4, 4, 8], [5, 3, -100, -100], [7, -100, -100, -100]])
INPUT_LENGTHS = torch.tensor([10, 7, 4])
TARGET_LENGTHS = (TARGETS >= 0).sum(1)


def recipe(name):
    """The function `name`, from its own block alone."""
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    (block,) = (block for block in blocks if f"\ndef {name}(" in block)
    namespace = {}
    exec(compile(block, str(PAGE), "exec"), namespace)
    return namespace[name]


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


def test_deep_supervision_has_coco_on_the_first_layer_only():
    head, layers = nn.Linear(WIDTH, CLASSES).double(), [states(WIDTH) for _ in range(3)]
    loss = recipe("deeply_supervised_loss")(layers, head, TARGETS, INPUT_LENGTHS)
    first = reference.coco_loss(head(layers[0]), TARGETS, INPUT_LENGTHS, **LOGITS)
    expected = (first + torch_ctc(head(layers[1])) + torch_ctc(head(layers[2]))) / 3
    assert_same_loss(loss, expected, *layers, *head.parameters())


def test_padding_masks_become_lengths():
    logits, padding_mask = states(CLASSES), torch.arange(10) >= INPUT_LENGTHS[:, None]
    padded = TARGETS.where(TARGETS >= 0, 1)
    loss, sample_size = recipe("criterion")(logits, padding_mask, padded, pad=1, blank=2)
    options = {"blank": 2, "reduction": "sum", **LOGITS}
    assert_same_loss(loss, reference.coco_loss(logits, TARGETS, INPUT_LENGTHS, **options), logits)
    assert sample_size == TARGET_LENGTHS.sum()


def test_accumulated_trainer_batches_add_up_to_the_token_mean():
    logits, tokens = states(CLASSES), TARGET_LENGTHS.sum()
    loss_func = recipe("make_loss_func")(blank=2)
    expected = torch_ctc(logits, torch.tensor([10, 10, 10]), blank=2, reduction="sum") / tokens
    assert_close(loss_func({"logits": logits}, TARGETS), expected)
    accumulated = sum(
        loss_func({"logits": logits[rows]}, TARGETS[rows], num_items_in_batch=tokens)
        for rows in ([0], [1, 2])
    )
    assert_same_loss(accumulated, expected, logits)


def train_on_every_other_sentence(rank, rendezvous):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    distributed.init_process_group("gloo", f"file://{rendezvous}", world_size=2, rank=rank)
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
    workers = [start(train_on_every_other_sentence, r, str(tmp_path / "meet")) for r in (0, 1)]
    for worker in workers:
        output_of(worker)

"""Large CPU buffers are reused, but never while anything can still see them."""

import pytest
import torch

import coco_loss
from coco_loss._core import memory
from tests.helpers.checks import assert_identical
from tests.helpers.problems import normal


@pytest.fixture(autouse=True)
def nothing_idle():
    coco_loss.empty_cache()


def gradient(seed, frames=40, classes=8192, lengths=None):
    logits = normal(4, frames, classes, seed=seed).float().transpose(0, 1).requires_grad_()
    loss = coco_loss.coco_loss(logits, torch.tensor([[5, 9]] * 4), lengths, from_logits=True)
    (result,) = torch.autograd.grad(loss, logits)
    assert result.stride() == logits.stride()
    return result


@pytest.mark.parametrize("classes", [8192, 65536], ids=["kept", "lent back"])
def test_a_recycled_buffer_gives_the_same_gradient(classes):
    expected = gradient(0, 33, classes, [33, 2, 9, 30]).clone()
    coco_loss.empty_cache()
    address = gradient(1, 40, classes).fill_(torch.nan).data_ptr()
    actual = gradient(0, 33, classes, [33, 2, 9, 30])
    assert actual.data_ptr() == address
    assert_identical(actual, expected)


@pytest.mark.parametrize("hold", [lambda g: g[3], torch.Tensor.detach, torch.Tensor.numpy])
def test_a_buffer_is_not_reused_while_a_view_of_it_lives(hold):
    held = hold(gradient(0))
    before = torch.as_tensor(held).clone()
    gradient(1)
    assert_identical(torch.as_tensor(held), before)


def test_few_buffers_stay_idle_and_empty_cache_frees_them():
    gradients = [gradient(seed) for seed in range(7)]
    del gradients
    assert len(memory._idle) == 4
    coco_loss.empty_cache()
    assert not memory._idle


def test_buffers_of_two_sizes_do_not_evict_each_other():
    def step():
        # Each is freed before the next is made.
        return [memory.empty((size << 20,), torch.uint8).data_ptr() for size in (4, 64)]

    first = step()
    assert len(memory._idle) == 2
    assert step() == first


def test_an_outgrown_buffer_is_freed():
    for size in (4, 6, 8):
        memory.empty((size << 20,), torch.uint8)
    assert [len(idle) >> 20 for idle in memory._idle] == [8]

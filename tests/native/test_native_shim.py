"""The shim must notice the bugs that it is there to find. Each test plants one in a real kernel."""

import pytest
import torch

import coco_loss
from build_native import SOURCES
from coco_loss import _backend
from tests import shim

pytestmark = pytest.mark.toolchain


def loss_and_gradient(monkeypatch, kernels):
    monkeypatch.setattr(_backend, "cpu_kernels", kernels)
    logits = torch.randn(
        12, 2, 3000, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    loss = coco_loss.coco_loss(
        logits, torch.tensor([[900, 2500, 7], [300, 300, 1700]]), from_logits=True
    )
    return loss.detach(), *torch.autograd.grad(loss, logits)


def with_bug(name, file, right, wrong):
    source = (SOURCES / "cuda" / file).read_text()
    assert source.count(right) == 1
    planted = shim.FOLDER / name / file
    planted.parent.mkdir(parents=True, exist_ok=True)
    planted.write_text(source.replace(right, wrong))
    return shim.load_kernels(shim.build_shim(name, planted))


def test_removed_barrier_gives_a_wrong_gradient(monkeypatch):
    expected = loss_and_gradient(monkeypatch, _backend.CPU_TARGETS["baseline"])
    torch.testing.assert_close(loss_and_gradient(monkeypatch, shim.shim_kernels()), expected)
    _, gradient = loss_and_gradient(
        monkeypatch, with_bug("no_barrier", "scatter.cu", "team.sync();", "")
    )
    assert (gradient - expected[1]).abs().max() > 0.01


def test_divergent_shuffle_is_reported(monkeypatch):
    kernels = with_bug(
        "divergent", "ctc.cu", "top = team.max(top);", "if (team.rank() % 2) top = team.max(top);"
    )
    with pytest.raises(RuntimeError, match="lanes of a warp diverged"):
        loss_and_gradient(monkeypatch, kernels)


def test_out_of_range_write_is_reported(monkeypatch):
    write = "space_.parent[column] = parent;"
    kernels = with_bug("stray", "matching.cu", write, f"{write} space_.parent[column + 500] = 0;")
    with pytest.raises(RuntimeError, match="out-of-range write next to shared memory"):
        loss_and_gradient(monkeypatch, kernels)

"""`F.ctc_loss = coco_loss.ctc_loss`, under the CTC code of torch, speechbrain and ESPnet."""

import sys
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import coco_loss

CLASSES, WIDTH = 9, 5
TARGETS = torch.tensor([[3, 4, 4, 8], [5, 3, 0, 0], [7, 7, 7, 0]])
TARGET_LENGTHS = torch.tensor([4, 2, 3])
# The last sequence is too short for its target.
INPUT_LENGTHS = torch.tensor([10, 7, 4])


def states(width):
    torch.manual_seed(0)
    return torch.randn(3, 10, width, requires_grad=True)


@pytest.fixture
def before_and_after(monkeypatch):
    """Gives a step's loss and gradients with torch's CTC, and then with ours."""

    def run(step, *leaves):
        def outcome():
            loss = step()
            return loss, torch.autograd.grad(loss.sum(), leaves)

        before = outcome()
        monkeypatch.setattr(F, "ctc_loss", coco_loss.ctc_loss)
        monkeypatch.delattr(torch, "ctc_loss")  # so that a call that misses the swap fails
        return before, outcome()

    return run


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_torch_module(reduction, before_and_after):
    logits, loss = states(CLASSES), nn.CTCLoss(reduction=reduction, zero_infinity=True)
    labels = TARGETS, INPUT_LENGTHS, TARGET_LENGTHS
    assert_close(
        *before_and_after(lambda: loss(logits.log_softmax(2).transpose(0, 1), *labels), logits)
    )


@pytest.fixture(scope="module")
def speechbrain_losses():
    with pytest.MonkeyPatch.context() as patch:
        # It imports torchaudio, which its loss does not use and which needs its own torch.
        patch.setitem(sys.modules, "torchaudio", mock.MagicMock(__version__="2.9.0"))
        yield pytest.importorskip("speechbrain.nnet.losses")
    # Its lazy modules fail whoever looks through sys.modules later, as hypothesis does.
    for name in [name for name in sys.modules if name.startswith("speechbrain")]:
        del sys.modules[name]


@pytest.mark.parametrize("reduction", ["mean", "sum", "batchmean", "batch"])
def test_speechbrain(reduction, before_and_after, speechbrain_losses):
    losses, logits = speechbrain_losses, states(CLASSES)
    relative_lengths = INPUT_LENGTHS / 10, TARGET_LENGTHS / 4

    def step():
        return losses.ctc_loss(logits.log_softmax(2), TARGETS, *relative_lengths, 0, reduction)

    assert_close(*before_and_after(step, logits))


def espnet_step(ctc_type, input_lengths):
    hidden = states(WIDTH)
    head = pytest.importorskip("espnet2.asr.ctc").CTC(CLASSES, WIDTH, ctc_type=ctc_type)
    batch = hidden, input_lengths, TARGETS.where(TARGETS > 0, -1), TARGET_LENGTHS
    return lambda: head(*batch), hidden, *head.parameters()


def test_espnet_default_mode(before_and_after):
    assert_close(*before_and_after(*espnet_step("builtin", INPUT_LENGTHS)))


def test_espnet_builtin2_fails_loudly(before_and_after):
    with pytest.raises(TypeError, match="not callable"):
        before_and_after(*espnet_step("builtin2", torch.tensor([10, 7, 9])))


def test_scores_that_are_not_normalised_get_the_true_gradient(before_and_after):
    scores = states(CLASSES).detach().double().transpose(0, 1).requires_grad_()
    labels = TARGETS, torch.tensor([10, 7, 9]), TARGET_LENGTHS
    theirs, ours = before_and_after(lambda: F.ctc_loss(scores, *labels, reduction="sum"), scores)
    assert_close(ours[0], theirs[0])
    assert_close((theirs[1][0] - ours[1][0])[:7], scores[:7].exp())
    assert torch.autograd.gradcheck(lambda given: F.ctc_loss(given, *labels), scores)

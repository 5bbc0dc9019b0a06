"""transformers' CTC models keep their loss and gradients with ours in place of their own."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import coco_loss
from tests.core.test_gpu import synchronising_is_an_error

CLASSES = 9
TARGETS = torch.tensor([[3, 4, 4, 8], [5, 3, -100, -100], [7, -100, -100, -100]])
TARGET_LENGTHS = (TARGETS >= 0).sum(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def small_wav2vec2(**options):
    """It makes a frame of every 4 samples, and its blank is class 2."""
    # Imported here, since it takes seconds and `make gpu-check` collects this file without it.
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    config = Wav2Vec2Config(
        vocab_size=CLASSES,
        pad_token_id=2,
        eos_token_id=None,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        conv_dim=[8],
        conv_kernel=[4],
        conv_stride=[4],
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        mask_time_prob=0.0,
        initializer_range=0.5,
        **options,
    )
    return Wav2Vec2ForCTC(config).eval()


def own_and_hooked_loss(model, monkeypatch, labels, input_lengths):
    batch = {"input_values": torch.randn(3, 40), "labels": labels}
    if input_lengths is not None:
        batch["attention_mask"] = (torch.arange(40) < 4 * input_lengths[:, None]).long()
    batch["num_items_in_batch"] = TARGET_LENGTHS.sum()  # as Trainer adds it
    own = model(**batch).loss
    model.loss_function = coco_loss.huggingface_ctc_loss
    monkeypatch.delattr(F, "ctc_loss")  # so that a model that ignores the hook fails
    return own, model(**batch).loss


def assert_same_training(model, own, hooked):
    assert_close(hooked, own)
    gradients = [torch.autograd.grad(loss.sum(), [*model.parameters()]) for loss in (hooked, own)]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
@pytest.mark.parametrize("first_length", [10, 3], ids=["feasible", "too short"])
def test_hugging_face_model_keeps_its_loss(first_length, reduction, zero_infinity, monkeypatch):
    model = small_wav2vec2(ctc_loss_reduction=reduction, ctc_zero_infinity=zero_infinity)
    lengths = torch.tensor([first_length, 7, 4])
    own, hooked = own_and_hooked_loss(model, monkeypatch, TARGETS, lengths)
    if first_length == 10 or zero_infinity:
        assert_same_training(model, own, hooked)
    else:
        # torch's gradient of an infinite loss is NaN.
        assert own.isinf().any()
        assert_close(hooked, own)


def test_hugging_face_labels_padded_with_the_blank_and_no_mask(monkeypatch):
    model = small_wav2vec2(ctc_loss_reduction="mean")
    labels = torch.tensor([[3, 4, 4, 8], [5, -100, 3, 2], [2, 2, 2, 2]])
    assert_same_training(model, *own_and_hooked_loss(model, monkeypatch, labels, None))


@pytest.mark.gpu
def test_nothing_waits_for_the_gpu():
    batch = torch.randn(3, 10, CLASSES), TARGETS, torch.tensor([10, 7, 4])
    on_gpu = [part.cuda() for part in batch]
    with synchronising_is_an_error():
        loss = coco_loss.huggingface_ctc_loss(*on_gpu, 2)
    assert_close(loss.cpu(), coco_loss.huggingface_ctc_loss(*batch, 2))

"""DetrMatcher against transformers' own matcher."""

import pytest
import torch
from torch.testing import assert_close

from coco_loss import DetrMatcher

WEIGHTS = 1, 5, 2
CLASSES = 6


@pytest.fixture
def detr_losses():
    # Imported here, since it takes seconds.
    from transformers.loss import loss_for_object_detection

    return loss_for_object_detection


def batch(counts, queries=9, dtype=torch.float32, device="cpu"):
    torch.manual_seed(0)
    outputs = {
        "logits": (3 * torch.randn(len(counts), queries, CLASSES)).to(device, dtype),
        "pred_boxes": torch.rand(len(counts), queries, 4).to(device, dtype),
    }
    targets = [
        {
            "class_labels": torch.randint(CLASSES - 1, (count,)).to(device),
            "boxes": torch.rand(count, 4).to(device, dtype),
        }
        for count in counts
    ]
    return outputs, targets


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("counts", "queries"),
    [([3, 0, 9, 1], 9), ([0, 0], 4), ([12, 2], 5), ([60, 7, 31], 300)],
    ids=["ragged", "no boxes", "more boxes than queries", "large"],
)
def test_pairs_are_those_of_transformers(counts, queries, dtype, device, detr_losses):
    expected = detr_losses.HungarianMatcher(*WEIGHTS)(*batch(counts, queries, dtype))
    assert_close(DetrMatcher(*WEIGHTS)(*batch(counts, queries, dtype, device)), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_matched_in_float32(dtype, device):
    outputs, targets = batch([4, 7], dtype=dtype, device=device)
    widened = {name: value.float() for name, value in outputs.items()}
    assert_close(DetrMatcher()(outputs, targets), DetrMatcher()(widened, targets))


def test_a_trained_model_gets_its_own_boxes_and_a_diverged_query_comes_last(device):
    outputs, (image,) = batch([4], queries=6, device=device)
    outputs["pred_boxes"][0, [5, 0, 3, 2]] = image["boxes"]
    outputs["logits"][0, [5, 0, 3, 2], image["class_labels"]] += 80
    outputs["pred_boxes"][0, 1] = outputs["logits"][0, 4] = torch.nan
    # The original DETR's name for the classes.
    image["labels"] = image.pop("class_labels")
    ((queries, boxes),) = DetrMatcher(*WEIGHTS)(outputs, [image])
    assert (queries.tolist(), boxes.tolist()) == ([0, 2, 3, 5], [1, 3, 2, 0])


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("class_labels", [1, 6], r"image 1 has class 6, outside \[0, 6\)"),
        ("class_labels", [-1, 0], "image 1 has class -1"),
        ("class_labels", [1], r"image 1 has 1 class_labels, but its boxes are \(2, 4\)"),
        ("boxes", [[0.5, 0.5, 0.5, 0.5], [0.5, 0.5, 0.5, -0.5]], "image 1 has a box of negative"),
    ],
)
def test_a_bad_target_is_named(key, value, message, device):
    outputs, targets = batch([3, 2], device=device)
    targets[1][key] = torch.tensor(value, device=device)
    with pytest.raises(ValueError, match=message):
        DetrMatcher()(outputs, targets)


def test_an_image_without_boxes_may_have_untyped_empty_tensors():
    outputs, targets = batch([3, 0])
    expected = DetrMatcher()(outputs, targets)
    targets[1] = {"class_labels": torch.tensor([]), "boxes": torch.tensor([])}
    assert_close(DetrMatcher()(outputs, targets), expected)


def test_targets_of_another_batch_are_refused():
    outputs, targets = batch([3, 2])
    with pytest.raises(ValueError, match="targets has 1 images, but logits has 2"):
        DetrMatcher()(outputs, targets[:1])


def test_a_model_keeps_its_loss_and_gradients(detr_losses, monkeypatch):
    from transformers import YolosConfig, YolosForObjectDetection

    _, targets = batch([3, 0, 5])
    config = YolosConfig(
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        image_size=[32, 32],
        num_detection_tokens=10,
        num_labels=CLASSES - 1,
        initializer_range=0.5,
    )
    model, pixels = YolosForObjectDetection(config).eval(), torch.randn(3, 3, 32, 32)

    def loss_and_gradients():
        loss = model(pixels, labels=targets).loss
        return loss, torch.autograd.grad(loss, [*model.parameters()], materialize_grads=True)

    expected = loss_and_gradients()
    monkeypatch.setattr(detr_losses, "HungarianMatcher", DetrMatcher)
    monkeypatch.delattr(detr_losses, "linear_sum_assignment")  # so that its own matcher would fail
    assert_close(loss_and_gradients(), expected)

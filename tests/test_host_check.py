"""Host-side labels that are bound for a GPU are checked first. Meta tensors stand for the GPU's."""

import pytest
import torch

from coco_loss._job import Labels, Plan, Scores, _check_on_host
from coco_loss._options import LOSSES, Options

TARGETS = torch.tensor([[1, 2, 3], [4, 9, 1]])


def check(targets, input_lengths, target_lengths):
    scores = Scores(torch.zeros(6, 2, 5), None, None)
    plan = Plan(scores, 3, Options("ctc", 0, False, True), LOSSES, False)
    buffers = plan.new_buffers(torch.empty)
    _check_on_host(plan.bind(*buffers), Labels(targets, input_lengths, target_lengths, None))


def test_a_bad_label_is_named_only_within_a_length_that_the_host_can_see():
    check(TARGETS, None, torch.tensor([3, 1]))
    check(TARGETS, None, torch.tensor([3, 1], device="meta"))
    with pytest.raises(ValueError, match="targets: sequence 1 has label 9"):
        check(TARGETS, None, torch.tensor([3, 2]))


def test_host_lengths_are_checked_beside_targets_on_the_device():
    with pytest.raises(ValueError, match="input_lengths: sequence 1 has length 7"):
        check(TARGETS.to("meta"), torch.tensor([6, 7]), None)

"""Runs the example and the recipes of docs/graphs.md."""

import math
import re
from functools import partial

import pytest
import torch

from coco_loss import ctc_graph_loss, ctc_loss
from tests.helpers.pages import DOCS, function_from
from tests.helpers.problems import normal

recipe = partial(function_from, "graphs.md")


def heard(*labels):
    return 12 * torch.eye(8)[list(labels)]


def test_the_first_example():
    namespace = {}
    exec(
        re.search(r"```python\n(.*?)```", (DOCS / "graphs.md").read_text("utf-8"), re.S)[1],
        namespace,
    )
    assert namespace["logits"].grad.abs().sum() > 0
    sure = ctc_graph_loss(
        50 * torch.eye(5)[[2, 4]], namespace["graph"], None, 0, "sum", from_logits=True
    )
    assert sure.item() == pytest.approx(1.7)


def test_several_references():
    logits, references = normal(9, 1, 5), [[1, 2, 2], [3, 1]]
    each = [ctc_loss(logits, [tokens], reduction="sum", from_logits=True) for tokens in references]
    expected = -math.log(sum(math.exp(-loss) for loss in each) / 2) / 2
    assert recipe("multi_reference_loss")(logits, [references], [9]).item() == pytest.approx(
        expected
    )


def test_pronunciations():
    lexicon = {"either": [[1, 3, 4], [2, 3, 4]], "ear": [[4, 5], [1, 5]]}
    logits = heard(7, 7, 2, 2, 3, 4, 0, 4, 5, 0)
    assert recipe("spoken_phones")(logits, ["either", "ear"], lexicon, 7) == [7, 2, 3, 4, 4, 5]


def test_a_faulty_transcript():
    """It has 6 for 2, lacks 4, and adds a 7."""
    logits = heard(1, 0, 2, 2, 0, 3, 4, 4, 0, 5, 1)
    assert recipe("unspoken_tokens")(logits, [1, 6, 3, 5, 7, 1]) == [1, 4]
    assert recipe("unspoken_tokens")(logits, [1, 2, 3, 4, 5, 1]) == []

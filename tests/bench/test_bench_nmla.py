"""NMLA's peers against the reference, so that no ratio is over a wrong answer."""

from functools import partial

import pytest

from bench.peers import nmla
from coco_loss import reference
from tests.helpers.checks import assert_close, evaluate
from tests.helpers.problems import problem_with_lengths

PEERS = {
    "plain": lambda logits, *rest: nmla.nmla_loss(logits.softmax(2), *rest),
    "by hand": nmla.nmla_from_logits,
    "by hand, batch first": lambda logits, *rest: nmla.nmla_from_logits(
        logits.transpose(0, 1), *rest, batch_first=True
    ),
}


@pytest.mark.parametrize("peer", PEERS)
def test_peer(peer, monkeypatch):
    monkeypatch.setattr(nmla, "_CACHE_BYTES", 500)
    problem = problem_with_lengths([30, 7, 1, 5, 9], [2, 6, 2, 1, 7], classes=3, scale=2)
    problem = problem.but(scores=problem.scores.double(), targets=problem.targets.clamp_min(1))
    expected = evaluate(partial(reference.nmla_loss, from_logits=True), problem)
    assert_close(evaluate(PEERS[peer], problem), expected)

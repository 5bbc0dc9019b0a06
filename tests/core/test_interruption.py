"""Ctrl-C stops a long call on the CPU."""

import signal
import threading
import time

import pytest
import torch

import coco_loss
from tests.helpers.checks import check_against_reference
from tests.helpers.problems import ragged_problem
from tests.helpers.processes import UNDER_ASAN, output_of, start


def lattice(function, frames, tokens):
    """With two threads, one of them is left waiting for the other's long sequence."""
    targets = (1 + torch.arange(tokens) % 2).repeat(2, 1)
    return lambda order: function(
        torch.zeros(frames, 2, 3), targets, [frames, 9][::order], [tokens, 1][::order]
    )


def long_chains(function):
    def call(scores, targets, input_lengths, target_lengths):
        rows = zip(targets, target_lengths, strict=True)
        graphs = [coco_loss.TargetGraph.from_alternatives([row[:length]]) for row, length in rows]
        return function(scores, graphs, input_lengths)

    return lattice(call, 1_000_000, 20_000)


def assignment(_):
    """Machol and Wien's matrix, on which every search visits every row."""
    side = torch.arange(7000.0)
    return coco_loss.linear_assignment(side[:, None] * side)


def many_frames(_):
    scores = torch.zeros(()).expand(100_000, 1, 1_000_000)
    return coco_loss.ctc_greedy_decode(scores)


def neighbouring_frames(order):
    scores = torch.zeros(()).expand(100_000, 2, 1_000_000)
    return coco_loss.nmla_loss(scores, [[1, 2], [1, 2]], [100_000, 9][::order])


def wide_beam(order):
    scores = torch.zeros(()).expand(30_000, 2, 8)
    return coco_loss.ctc_beam_decode(scores, [30_000, 9][::order], beam=5000)


def dag(order):
    scores, links = torch.zeros(8000, 2, 3), torch.zeros(()).expand(2, 8000, 8000)
    return coco_loss.dag_decode(scores, links, [8000, 9][::order], method="viterbi")


# Left alone, each takes from several seconds to minutes.
LONG_CALLS = {
    "ctc_loss": lattice(coco_loss.ctc_loss, 1_000_000, 300_000),
    "ctc_align": lattice(coco_loss.ctc_align, 300_000, 60_000),
    "ctc_graph_loss": long_chains(coco_loss.ctc_graph_loss),
    "axe_loss": lattice(coco_loss.axe_loss, 100_000, 40_000),
    "oaxe_loss": lattice(coco_loss.oaxe_loss, 400_000, 200_000),
    "nmla_loss": neighbouring_frames,
    "assignment": assignment,
    "beam search": wide_beam,
    "dag": dag,
    "many frames": many_frames,
}


@pytest.fixture
def ctrl_c():
    """Presses it after a delay. The alarm's handler is Python's own for SIGINT."""
    original = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda delay: signal.setitimer(signal.ITIMER_REAL, delay)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, original)


@pytest.mark.parametrize(("threads", "order"), [(1, 1), (2, 1), (2, -1)])
@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_long_call_stops_and_the_next_one_works(name, threads, order, set_threads, ctrl_c):
    set_threads(threads)
    # CPU time, which a busy machine does not stretch.
    began = time.process_time()
    ctrl_c(0.3)
    with pytest.raises(KeyboardInterrupt):
        LONG_CALLS[name](order)
    # AddressSanitizer takes a second to mark a workspace of gigabytes.
    assert time.process_time() - began < threads * (4 if UNDER_ASAN else 1.3)
    check_against_reference("coco_loss", ragged_problem(), torch.device("cpu"))


def exit_during_a_call():
    threading.Thread(target=LONG_CALLS["ctc_loss"], args=[1], daemon=True).start()
    time.sleep(0.5)


def test_python_can_exit_while_a_daemon_thread_is_in_a_kernel():
    output_of(start(exit_during_a_call))

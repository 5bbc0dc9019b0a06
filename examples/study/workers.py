"""Runs the trials that are still open, in parallel processes."""

import multiprocessing
import signal
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

from coco_loss.reorder.progress import progress_bar
from examples.study.trial import Trial


def start_worker() -> None:
    torch.set_num_threads(1)  # small models gain more from processes than from threads
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends the worker, not just its trial


def run_trials(trials: Sequence[Trial], losses: Sequence[str], workers: int) -> None:
    waiting = [trial for trial in trials if trial.missing(losses)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, start_worker) as pool:
        finished = pool.map(partial(Trial.run, losses=losses), waiting)
        done = len(trials) - len(waiting)
        for _ in progress_bar("corpora", items=finished, total=len(trials), initial=done):
            pass

"""Runs a test module's function in a process of its own, and reads a process's memory use."""

import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch

UNDER_ASAN = "asan" in os.environ.get("LD_PRELOAD", "")
needs_plain_allocator = pytest.mark.skipif(
    sys.platform != "linux" or UNDER_ASAN,
    reason="needs Linux's memory accounting, which AddressSanitizer distorts",
)


def status_bytes(field, file="/proc/self/status"):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(file).read_text())[1])


def start(function, *arguments):
    """`arguments` must survive `repr`."""
    code = f"from {function.__module__} import {function.__name__} as f; f(*{arguments!r})"
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    """Waits for `process`, which must succeed."""
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def join_gloo_group(rank, count, rendezvous):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{rendezvous}", timedelta(minutes=5), world_size=count, rank=rank
    )


def run_on_processes(function, count, folder):
    """`function` starts by passing its arguments to `join_gloo_group`."""
    processes = [start(function, rank, count, str(folder / "rendezvous")) for rank in range(count)]
    outputs = [process.communicate()[0] for process in processes]
    assert not any(process.returncode for process in processes), "\n".join(outputs)

"""Time, peak memory and matrix products of one call."""

import ctypes
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

import coco_loss

Result = TypeVar("Result")

# op: the position of its left factor
MATMULS = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::addmm_": 1}


def seconds(run: Callable[[Any], Any], argument: Any, device: torch.device) -> float:
    """The result is freed after the clock stops."""
    if device.type == "cuda":
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        start.record()
        result = run(argument)
        end.record()
        end.synchronize()
        elapsed = start.elapsed_time(end) / 1e3
    else:
        began = time.perf_counter()
        result = run(argument)
        elapsed = time.perf_counter() - began
    del result
    return elapsed


def _resident_high_water() -> int:
    match = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    if match is None:
        raise OSError("/proc/self/status has no VmHWM")
    return int(match[1]) * 1024


def with_peak_bytes(call: Callable[[], Result], device: torch.device) -> tuple[Result, int | None]:
    """How far memory rose during the call, or None where the system does not tell.

    On a CPU this is resident memory, which also sees what jax, scipy and C++ code allocate.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return call(), torch.cuda.max_memory_allocated() - before
    try:
        # Pages that we or malloc have kept from earlier calls would be reused unseen.
        coco_loss.empty_cache()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _resident_high_water()
    except (AttributeError, OSError, TypeError):
        return call(), None
    return call(), max(0, _resident_high_water() - before)


def with_multiply_adds(call: Callable[[], Result]) -> tuple[Result, int]:
    """The size of the call's matrix products. The profiler sees those inside custom ops too."""
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        result = call()
    total = 0
    for event in profile.function_events:
        if event.name in MATMULS and getattr(event.cpu_parent, "name", None) not in MATMULS:
            left, right = event.input_shapes[MATMULS[event.name] :][:2]
            total += math.prod(left) * right[-1]
    return result, total

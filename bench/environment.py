"""Variables that hold every contender to the same threads and instruction set.

torch, jax and coco_loss read them once, as they start.
"""

import getpass
import os
import tempfile
from collections.abc import MutableMapping

# ours: (torch's, XLA's limit)
SIMD_TARGETS = {
    "avx512": ("avx512", None),
    "avx2": ("avx2", "AVX2"),
    "baseline": ("default", "SSE4_2"),
}


def configure(
    device: str, simd: str | None, environment: MutableMapping[str, str] = os.environ
) -> None:
    if simd is not None:
        if simd not in SIMD_TARGETS:
            raise ValueError(f"the SIMD target must be one of {', '.join(SIMD_TARGETS)}: {simd!r}")
        environment["COCO_LOSS_SIMD"] = simd
        environment["ATEN_CPU_CAPABILITY"], xla_target = SIMD_TARGETS[simd]
        # torch.compile's cache would serve code that was generated for another vector width.
        cache = os.path.join(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}_{simd}")
        environment["TORCHINDUCTOR_CACHE_DIR"] = cache
        if xla_target:
            flags = environment.get("XLA_FLAGS", "")
            environment["XLA_FLAGS"] = f"{flags} --xla_cpu_max_isa={xla_target}".strip()
    # The profiler that counts matrix products would log its starts and stops into the table.
    environment.setdefault("KINETO_LOG_LEVEL", "6")
    if device == "cpu":
        environment["JAX_PLATFORMS"] = "cpu"
    else:
        # jax would otherwise take three quarters of the GPU's memory.
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def share_threads(threads: int | None) -> None:
    import torch

    if threads is not None:
        torch.set_num_threads(threads)
    os.environ["PJRT_NPROC"] = str(torch.get_num_threads())

"""Builds the real CUDA sources with the C++ compiler, to run on CPU tensors. See cuda_runtime.h."""

import ctypes
import fcntl
import functools
import os
from pathlib import Path

from build_native import SOURCES, Unit, build, cxx_command

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("COCO_LOSS_SHIM_BUILD", SOURCES.parent / "build" / "shim"))


def build_shim(name="shim", replacement=None):
    """The library's path. `replacement` stands in for the CUDA source of the same name."""
    # The fibers' jumps between stacks would trip a shadow stack, where there is one.
    command = cxx_command(
        "cuda", "-O1", f"-I{HERE}", "-Wno-unknown-pragmas", "-fcf-protection=none", "-x", "c++"
    )
    units = {
        source.name: Unit(source.name, source, command)
        for source in [*SOURCES.glob("cuda/*.cu"), *HERE.glob("*.cpp")]
    }
    units["faults"] = Unit("faults", SOURCES / "cpu" / "runtime.cpp", command)
    if replacement:
        units[replacement.name] = Unit(name, replacement, command)
    library = FOLDER / f"{name}.so"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test processes share the folder
        build(list(units.values()), ["-shared"], library, FOLDER)
    return library


def load_kernels(library, name="shim_kernels"):
    entry = ctypes.CDLL(str(library))[name]
    entry.restype = ctypes.c_void_p
    return entry()


@functools.cache
def shim_kernels():
    """The address of a kernel table that can stand in for the CPU's."""
    return load_kernels(build_shim())

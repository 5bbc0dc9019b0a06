"""Builds the native core with ninja. It needs a C++ compiler, pybind11's headers and no torch."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ninja
import pybind11
from ninja.ninja_syntax import Writer, escape

SOURCES = Path(__file__).resolve().parent / "csrc"

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
# Turing to Blackwell. A binary for x.0 also runs on x.6 and x.9.
DEFAULT_ARCHITECTURES = ["7.5", "8.0", "9.0", "10.0", "12.0"]
# The names that torch accepts in TORCH_CUDA_ARCH_LIST.
NAMED_ARCHITECTURES = {
    "Maxwell": "5.0 5.2+PTX",
    "Pascal": "6.0 6.1+PTX",
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 12.0+PTX",
}


@dataclass(frozen=True)
class Unit:
    """One object file, and the command that compiles it less its input and output."""

    name: str
    source: Path
    command: Sequence[str]


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "c++"))


def cxx_command(target: str, *flags: str) -> list[str]:
    """The C++ compiler's command for code in the namespace `coco::<target>`."""
    return [
        *compiler(),
        *["-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"],
        # No result changes: these let loops with comparisons and libm calls be vectorised.
        *["-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast"],
        *[f"-I{SOURCES}", f"-DCOCO_TARGET={target}", *flags],
        *shlex.split(os.environ.get("CXXFLAGS", "")),
    ]


def cpu_units(machine: str = platform.machine()) -> list[Unit]:
    targets: dict[str, list[str]] = {"baseline": []}
    if machine == "x86_64":
        # GCC interleaves independent chains on x86 only when asked; clang does so anyway.
        is_clang = "clang" in output_of(*compiler(), "--version")
        schedule = [] if is_clang else ["-fschedule-insns", "-fsched-pressure"]
        targets |= {"avx2": AVX2 + schedule, "avx512": AVX512 + schedule}
    runtime = SOURCES / "cpu" / "runtime.cpp"
    return [Unit("runtime", runtime, cxx_command("host"))] + [
        Unit(f"{source.stem}.{target}", source, cxx_command(target, *flags))
        for target, flags in targets.items()
        for source in sorted(set(SOURCES.glob("cpu/*.cpp")) - {runtime})
    ]


def find_nvcc() -> Path | None:
    """The CUDA compiler to build with, as COCO_LOSS_CUDA (1, 0 or unset) decides."""
    wanted = os.environ.get("COCO_LOSS_CUDA", "")
    if wanted not in ("", "0", "1"):
        raise SystemExit(f"COCO_LOSS_CUDA must be 1, 0 or unset, not {wanted!r}")
    if wanted == "0":
        return None
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    for candidate in [
        *(f"{home}/bin/nvcc" for home in homes if home),
        "nvcc",
        "/usr/local/cuda/bin/nvcc",
    ]:
        if found := shutil.which(candidate):
            return Path(found).resolve()
    if wanted == "1":
        raise SystemExit("COCO_LOSS_CUDA=1, but no nvcc was found: put it on PATH or set CUDA_HOME")
    return None


def output_of(*command: str | Path) -> str:
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    ).stdout


def cuda_architectures(nvcc: Path) -> list[str]:
    """TORCH_CUDA_ARCH_LIST, else the visible GPUs, else the default list; as "9.0" or "9.0+PTX"."""
    asked = re.findall(r"[^;,\s]+", os.environ.get("TORCH_CUDA_ARCH_LIST", ""))
    if asked and asked != ["native"]:
        listed = [entry for name in asked for entry in NAMED_ARCHITECTURES.get(name, name).split()]
        for entry in listed:
            if not re.fullmatch(r"\d+\.\d[af]?(\+PTX)?", entry):
                raise SystemExit(f"TORCH_CUDA_ARCH_LIST: {entry!r} is not like 9.0 or 9.0+PTX")
        return listed
    known = {
        f"{major}.{minor}"
        for major, minor in re.findall(r"compute_(\d+)(\d)", output_of(nvcc, "--list-gpu-arch"))
    }
    smi = shutil.which("nvidia-smi")
    visible = (
        output_of(smi, "--query-gpu=compute_cap", "--format=csv,noheader").split() if smi else []
    )
    wanted = visible if visible and known.issuperset(visible) else DEFAULT_ARCHITECTURES
    *older, newest = sorted(known.intersection(wanted), key=float)
    return [*older, f"{newest}+PTX"]


def cuda_units(nvcc: Path, architectures: Sequence[str]) -> list[Unit]:
    command = [
        str(nvcc),
        "-std=c++17",
        "-O3",
        "-Xcompiler=-fPIC,-fvisibility=hidden",
        f"-I{SOURCES}",
        "-DCOCO_TARGET=cuda",
    ]
    if "CXX" in os.environ:
        command.append(f"-ccbin={compiler()[-1]}")
    for entry in architectures:
        number = entry.removesuffix("+PTX").replace(".", "")
        command.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if entry.endswith("+PTX"):
            command.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    command += shlex.split(os.environ.get("NVCCFLAGS", ""))
    return [
        Unit(f"{source.stem}.cuda", source, command) for source in sorted(SOURCES.glob("cuda/*.cu"))
    ]


def cuda_libraries(nvcc: Path) -> list[str]:
    """A private, static cudart, so that the one torch loads can be any version."""
    # nvcc may be a wrapper script, so it is asked where its toolkit is.
    settings = output_of(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull)
    (top,) = re.findall(r"^#\$ TOP=(.*)$", settings, re.MULTILINE)
    folders = [Path(top, "lib64"), Path(top, "lib"), *Path(top).glob("targets/*/lib")]
    return [
        *(f"-L{folder}" for folder in folders),
        "-lcudart_static",
        "-ldl",
        "-lrt",
        "-lpthread",
        "-Wl,--exclude-libs,ALL",
    ]


def build(units: Sequence[Unit], link_flags: Sequence[str], output: Path, folder: Path) -> None:
    """Compiles what changed since the last build in `folder`, in parallel, and links `output`."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "build.ninja").open("w", encoding="utf-8") as file:
        plan = Writer(file, width=10_000)  # type: ignore[arg-type]  # its stub is wrong
        plan.rule(
            "compile",
            "$compile -MD -MF $out.d -c $in -o $out",
            "compile $out",
            depfile="$out.d",
            deps="gcc",
        )
        plan.rule("link", "$link $in $flags -o $out", "link $out")
        for unit in units:
            plan.build(
                [f"{unit.name}.o"],
                "compile",
                [str(unit.source)],
                variables={"compile": escape(shlex.join(unit.command))},
            )
        flags = [*link_flags, *shlex.split(os.environ.get("LDFLAGS", ""))]
        plan.build(
            [str(output.resolve())],
            "link",
            [f"{unit.name}.o" for unit in units],
            variables={
                "link": escape(shlex.join(compiler())),
                "flags": escape(shlex.join(flags)),
            },
        )
    jobs = ["-j", os.environ["MAX_JOBS"]] if "MAX_JOBS" in os.environ else []
    # Under pip's build isolation the package cannot locate its own program, but PATH has it.
    program = shutil.which("ninja", path=ninja.BIN_DIR or None) or "ninja"
    subprocess.run([program, "-C", str(folder), *jobs], check=True)


def build_extension(output: Path, folder: Path) -> None:
    units = cpu_units()
    link_flags = [
        "-shared",
        *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []),
    ]
    binding_flags = [
        "-O2",
        "-isystem",
        pybind11.get_include(),
        "-isystem",
        sysconfig.get_path("include"),
    ]
    if nvcc := find_nvcc():
        architectures = cuda_architectures(nvcc)
        release = re.findall(r"release ([\d.]+)", output_of(nvcc, "--version"))[0]
        units = cuda_units(nvcc, architectures) + units
        link_flags += cuda_libraries(nvcc)
        binding_flags.append(f'-DCOCO_CUDA_VERSION="{release} for {" ".join(architectures)}"')
    bindings = Unit("bindings", SOURCES / "bindings.cpp", cxx_command("host", *binding_flags))
    build([bindings, *units], link_flags, output, folder)

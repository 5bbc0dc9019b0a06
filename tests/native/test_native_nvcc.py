"""Compiles the kernels with nvcc, and checks what can be checked of that build without a GPU."""

import re
import shutil
import subprocess
import sys

import pytest
import torch

import build_native
import coco_loss
from coco_loss import _backend, _native
from tests.shim import load_kernels

from .programs import BUILD, HERE

pytestmark = pytest.mark.toolchain


@pytest.fixture
def nvcc(monkeypatch):
    for name in ("COCO_LOSS_CUDA", "TORCH_CUDA_ARCH_LIST"):
        monkeypatch.delenv(name, raising=False)
    return build_native.find_nvcc() or pytest.skip("needs nvcc")


def test_kernels_compile_without_spills_and_explain_a_missing_driver(nvcc, monkeypatch):
    monkeypatch.setenv("NVCCFLAGS", "--Werror all-warnings -Xptxas --warn-on-spills")
    host = build_native.cxx_command("host")
    units = [
        *build_native.cuda_units(nvcc, ["9.0"]),
        build_native.Unit("runtime", build_native.SOURCES / "cpu" / "runtime.cpp", host),
        build_native.Unit("entry", HERE / "cuda_entry.cpp", host),
    ]
    library = BUILD / "nvcc" / "kernels.so"
    build_native.build(
        units, ["-shared", *build_native.cuda_libraries(nvcc)], library, library.parent
    )
    exported = subprocess.run(
        ["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True
    ).stdout
    assert not re.search(r" cuda[A-Z]", exported), "the static cudart must stay private"

    if shutil.which("nvidia-smi") is None:
        monkeypatch.setattr(_backend, "cpu_kernels", load_kernels(library, "cuda_kernels"))
        with pytest.raises(RuntimeError, match="driver is missing or older"):
            coco_loss.ctc_loss(torch.zeros(3, 1, 4), torch.tensor([[1]]))


def test_kernels_compile_for_the_oldest_default_architecture(nvcc):
    units = build_native.cuda_units(nvcc, build_native.DEFAULT_ARCHITECTURES[:1])
    library = BUILD / "nvcc-oldest" / "kernels.so"
    build_native.build(units, ["-shared"], library, library.parent)
    assert b"sm_75" in library.read_bytes()


@pytest.mark.parametrize(
    ("asked", "expected"),
    [("8.0;9.0+PTX", ["8.0", "9.0+PTX"]), ("8.6 9.0a", ["8.6", "9.0a"]), ("Hopper", ["9.0+PTX"])],
)
def test_architecture_list_is_honoured(nvcc, monkeypatch, asked, expected):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    assert build_native.cuda_architectures(nvcc) == expected


def test_visible_gpus_are_built_for(nvcc, monkeypatch, tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(f"#!{sys.executable}\nprint('9.0\\n8.0\\n9.0')\n")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert build_native.cuda_architectures(nvcc) == ["8.0", "9.0+PTX"]


def test_bad_build_variables_are_named(nvcc, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "sm90")
    with pytest.raises(SystemExit, match="TORCH_CUDA_ARCH_LIST: 'sm90'"):
        build_native.cuda_architectures(nvcc)
    monkeypatch.setenv("COCO_LOSS_CUDA", "yes")
    with pytest.raises(SystemExit, match="COCO_LOSS_CUDA must be"):
        build_native.find_nvcc()


def test_cpu_only_build_says_how_to_get_cuda(monkeypatch):
    monkeypatch.setattr(_native, "CUDA_KERNELS", None)
    with pytest.raises(RuntimeError, match=r"built without CUDA.*COCO_LOSS_CUDA=1"):
        _backend.backend_for(torch.device("cuda", 0))

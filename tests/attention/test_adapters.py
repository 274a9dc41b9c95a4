"""The rules of the kernels that need a GPU, and Sage 2's Triton kernel where its source is at hand."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from accelguard.attention import CHOICES, AttentionGuard, families
from accelguard.attention.call import Call, Device
from accelguard.attention.kernels import candidates, pytorch
from support import sage
from support.graphs import distance
from support.sage import inputs, ran, reference

HALF = (torch.float16,) * 3


def offered(device, version="2.2.0"):
    names = []
    for kernel in candidates("auto"):
        kernel.version = version
        names += [] if kernel.exact or kernel.unavailable(device) else [kernel.name]
    return names


@pytest.mark.parametrize(
    ("device", "names"),
    [
        (Device("cuda", 61), []),
        (Device("cuda", 86), ["sage2_fp16_cuda", "sage2_fp16_triton", "kitchen_int8"]),
        (Device("cuda", 89), ["sage2_fp8_cuda", "sage2_fp16_cuda", "sage2_fp16_triton", "kitchen_int8"]),
        (Device("cuda", 90), ["sage2_fp8_cuda_sm90", "sage2_fp16_cuda", "sage2_fp16_triton", "kitchen_int8"]),
        (Device("cuda", 100), ["sage2_fp16_triton", "sage3", "kitchen_int8"]),
        (Device("cuda", hip=True), ["kitchen_int8"]),
        (Device("mps"), []),
    ],
)
def test_kernels_by_gpu(device, names):
    assert offered(device) == names


def test_every_named_choice_has_one_adapter():
    for name in set(CHOICES) - {"auto", "sage", "pytorch"}:
        assert [kernel.name for kernel in candidates(name)] == [name]


def test_only_two_kernels_take_a_mask():
    masked = Call(1, 2, 2, 256, 256, 64, HALF, torch.bool)
    takers = []
    for kernel in candidates("auto"):
        kernel.version = "2.2.0"
        takers += [] if kernel.declines(masked) else [kernel.name]
    assert takers == ["sage2_fp16_triton", "kitchen_int8"]


def test_trouble_is_per_kernel_and_per_gpu():
    assert families.suspicion("sdxl", "sage2_fp8_cuda", Device("cuda", 120)).code == "model-family"
    assert not families.suspicion("sdxl", "sage2_fp8_cuda", Device("cuda", 89))
    assert not families.suspicion("qwen-image", "sage2_fp16_cuda", Device("cuda", 89))


def test_a_named_pytorch_back_end_is_exact():
    flash = next(kernel for kernel in pytorch.backends() if kernel.name == "pytorch_flash")
    made = inputs()
    out = flash.bind(0.1, True, Device("cpu"))(*made, None)
    assert distance(out, reference(*made, scale=0.1, is_causal=True)) < 1e-3


@pytest.fixture(scope="module")
def sage_2_folder(tmp_path_factory):
    source = Path(os.environ.get("SAGEATTENTION_DIR", ""), "sageattention")
    if not (source / "triton").is_dir():
        pytest.skip("Sage 2 is not on PyPI: set SAGEATTENTION_DIR to a checkout of its source")
    folder = tmp_path_factory.mktemp("sage2")
    shutil.copytree(source, folder / "sageattention")
    # Stand-ins for a GPU: the CUDA extension, which this kernel does not call, and the choice of device.
    (folder / "sageattention/_fused.py").write_text("")
    core = folder / "sageattention/core.py"
    core.write_text(core.read_text().replace("torch.cuda.set_device(v.device)", "pass"))
    (folder / "sageattention-2.2.0.dist-info").mkdir()
    (folder / "sageattention-2.2.0.dist-info/METADATA").write_text("Name: sageattention\nVersion: 2.2.0\n")
    return folder


NOISE = torch.randn(128, 150, generator=torch.Generator().manual_seed(0))
MASKS = {
    "none": None,
    "bool": NOISE > 0,
    "bias": NOISE,
    "padding": (torch.arange(150) < 100).view(1, 1, 1, -1),
    "infinite first block": torch.zeros(128, 150).masked_fill(torch.arange(150) < 64, -torch.inf),
    "a query that sees nothing": (torch.arange(128) > 0).view(-1, 1).expand(-1, 150),
}


@pytest.mark.parametrize("mask", MASKS)
def test_sage_2s_triton_kernel_serves_masks_and_any_key_count(sage_2_folder, monkeypatch, mask):
    sage.use(monkeypatch, sage_2_folder)
    monkeypatch.setenv("ACCELGUARD_HOME", str(sage_2_folder / "home"))
    guard, made = AttentionGuard("sage"), inputs(128, 150, 40)
    assert distance(guard(*made, MASKS[mask]), reference(*made, MASKS[mask])) < 0.02
    assert ran(guard) == {"sage2_fp16_triton": 1}

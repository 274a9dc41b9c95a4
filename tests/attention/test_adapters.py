"""The rules of the kernels that need a GPU, and Sage 2's Triton kernel where its source is at hand."""

import pytest
import torch

from accelguard.attention import AttentionGuard, families
from accelguard.attention.backends import candidates, choices, pytorch
from accelguard.attention.call import Call, Device, Inputs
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
        (Device("cuda", 100), ["sage2_fp16_triton", "kitchen_int8"]),
        (Device("cuda", hip=True), ["kitchen_int8"]),
        (Device("mps"), []),
    ],
)
def test_kernels_by_gpu(device, names):
    assert offered(device) == names


@pytest.mark.parametrize(
    ("device", "tried"),
    [
        *(
            (Device("cuda", hip=True, arch=arch), False)
            for arch in ("gfx1010", "gfx1030", "gfx1032", "gfx906", "")
        ),
        *((Device("cuda", hip=True, arch=arch), True) for arch in ("gfx1100", "gfx1201", "gfx942")),
        (Device("cuda", 61), False),
        (Device("cuda", 86), True),
    ],
)
def test_sage_1_is_not_tried_where_it_may_hang_the_card(device, tried):
    assert ("sage1" in offered(device, "1.0.6")) is tried


def test_every_named_choice_has_one_adapter():
    for name in set(choices()) - {"auto", "sage", "pytorch"}:
        assert [kernel.name for kernel in candidates(name)] == [name]


def test_only_two_kernels_take_a_mask():
    masked = Call(1, 2, 2, 256, 256, 64, HALF, torch.bool)
    takers = []
    for kernel in candidates("auto"):
        kernel.version = "2.2.0"
        takers += [] if kernel.declines(masked) else [kernel.name]
    assert takers == ["sage2_fp16_triton", "kitchen_int8"]


@pytest.mark.parametrize(
    ("post", "takes"), [("", False), (".post1", False), (".post2", True), (".post10", True)]
)
def test_early_windows_wheels_take_no_mask(post, takes):
    (kernel,) = candidates("sage2_fp16_triton")
    kernel.version = f"2.2.0+cu128torch2.7.1{post}"
    assert bool(kernel.declines(Call(1, 2, 2, 256, 256, 64, HALF, torch.bool))) is not takes


def test_trouble_is_per_kernel_and_per_gpu():
    assert families.suspicion("sdxl", "sage2_fp8_cuda", Device("cuda", 120)).code == "model-family"
    assert not families.suspicion("sdxl", "sage2_fp8_cuda", Device("cuda", 89))
    assert not families.suspicion("qwen-image", "sage2_fp16_cuda", Device("cuda", 89))


def test_a_named_pytorch_back_end_is_exact():
    flash = pytorch.Flash()
    made = inputs()
    out = flash.load(0.1, True, Device("cpu"))(Inputs(*made))
    assert distance(out, reference(*made, scale=0.1, is_causal=True)) < 1e-3


@pytest.fixture(scope="module")
def sage_2_folder(tmp_path_factory):
    return sage.sage_2(tmp_path_factory.mktemp("sage2"))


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

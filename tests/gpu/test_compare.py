"""Compare in a real ComfyUI on a real GPU, whose Python has a fast attention kernel."""

import pytest
import torch

from support.comfy import Comfy
from support.comparing import compared
from support.graphs import sampling

pytestmark = [pytest.mark.gpu, pytest.mark.host]


def video(frames):
    return sampling("wan_4", width=832, height=480, frames=frames, steps=8)


def test_it_gives_each_runs_vram_and_advises_the_attention_that_it_timed_as_faster(tmp_path):
    with Comfy(tmp_path, gpu=True) as comfy:
        long, short = (compared(comfy, video(frames)) for frames in (81, 5))
    assert long["memory"] == "VRAM" and torch.cuda.get_device_name() in long["device"]
    tokens, width = 21 * 30 * 52, 1536
    for run, smaller in zip(long["runs"], short["runs"], strict=True):
        assert 4 * 2 * tokens * width < run["peak_bytes"] < torch.cuda.mem_get_info()[1]  # Q, K, V and out
        assert smaller["peak_bytes"] < run["peak_bytes"]
    plain, fast, _ = long["runs"]
    assert fast["verdict"] == "faster" and fast["step_seconds"] < plain["step_seconds"], fast
    assert long["recommendation"]["use"]["attention"] and long["recommendation"]["switches"]["attention"]

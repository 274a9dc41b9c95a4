"""AccelGuardVAE in a real ComfyUI, with the stock nodes and convolutions that really fail."""

import shutil

import pytest
import torch

from support.comfy import find_old_comfy
from support.graphs import distance
from support.vae_graphs import BreakableComfy, coding

pytestmark = pytest.mark.host

CLIP, PICTURE = "1x16x2x4x4", "1x32x32x3"
HALF_PRECISION = 5e-3  # what rounding the weights to float16 costs


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with BreakableComfy(tmp_path_factory.mktemp("vae")) as running:
        yield running


@pytest.fixture
def comfy(server):
    server.breaks()
    shutil.rmtree(server.home, ignore_errors=True)
    yield server
    assert server.alive


def files(folder):
    of_every_job = {"jobs", "queue", "worked"}
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if not of_every_job & {*path.parts}}


def trials(job):
    return sum("separate process..." in text for text in job.texts["guard"])


def test_a_healthy_vae_is_tried_once_and_gives_the_same_bits(comfy):
    plain = comfy.finish(coding("decode", CLIP, guard=None))
    first = comfy.finish(coding("decode", CLIP))
    assert trials(first) == 1
    assert "Decode: as usual (float16 on cpu), tried" in first.text("guard")
    assert torch.equal(first.latent, plain.latent)

    before = files(comfy.home)
    assert trials(comfy.finish(coding("decode", CLIP))) == 0
    assert files(comfy.home) == before

    wrong = comfy.run(coding("decode", "1x4x1x8x8"))
    unguarded = comfy.run(coding("decode", "1x4x1x8x8", guard=None))
    assert wrong.outcome == "error"
    for part in ("exception_type", "exception_message"):
        assert wrong.error[part] == unguarded.error[part]

    spoilt = comfy.finish(coding("decode", CLIP, scale="nan"))
    assert "the VAE is not the cause" in spoilt.text("guard") and "as usual" in spoilt.text("guard")
    assert "not the cause" not in comfy.finish(coding("decode", CLIP)).text("guard")


def test_a_segfault_in_half_precision_ends_in_the_float32_picture(comfy):
    untouched = comfy.finish(coding("decode", CLIP, guard=None))
    comfy.breaks("segfault", dtype="float16")
    job = comfy.finish(coding("decode", CLIP))
    assert 'Decode: took the step "float32"' in job.text("guard")
    assert "SIGSEGV" in job.text("guard") and "conv3d" in job.text("guard")
    assert distance(job.latent, comfy.reference("decode", CLIP)) < HALF_PRECISION

    for options in ({"tiled": True}, {"patched": True}, {}):
        again = comfy.finish(coding("decode", "1x16x1x2x12", **options))
        assert trials(again) == 0
        assert distance(again.latent, comfy.reference("decode", "1x16x1x2x12", **options)) < HALF_PRECISION

    comfy.breaks()
    assert torch.equal(comfy.finish(coding("decode", CLIP, guard=None)).latent, untouched.latent)


def test_only_the_direction_that_fails_steps_down_and_the_original_is_untouched(comfy):
    before = comfy.finish(coding("decode", CLIP, guard=None)).outputs["state"]
    comfy.breaks("segfault", inputs=3, library=True)
    encoded = comfy.finish(coding("encode", PICTURE))
    assert 'Encode: took the step "library off"' in encoded.text("guard")
    decoded = comfy.finish(coding("decode", CLIP))
    assert "Decode: as usual" in decoded.text("guard") and "library off" not in decoded.text("guard")
    pinned = comfy.finish(coding("decode", CLIP, guard={"step": "cpu"}))
    assert 'pinned to the step "cpu" (float32 on cpu)' in pinned.text("guard")
    assert encoded.outputs["state"] == decoded.outputs["state"] == pinned.outputs["state"] == before
    assert distance(encoded.latent, comfy.reference("encode", PICTURE)) < HALF_PRECISION


def test_an_image_vae_that_overflows_is_redone_though_the_clamp_would_hide_it(comfy):
    comfy.breaks("inf", dtype="float16", process="parent", inputs=32, wider_than=63)
    job = comfy.finish(coding("decode", "2x4x2x8", kind="image"))
    assert 'took the step "float32"' in job.text("guard") and "NaN or infinite" in job.text("guard")
    assert distance(job.latent, comfy.reference("decode", "2x4x2x8", "image")) < HALF_PRECISION


@pytest.mark.parametrize(
    ("direction", "shape", "kind"),
    [("encode", "5x128x16x3", "wan"), ("decode", "1x16x2x2x16", "wan"), ("encode", "1x128x16x3", "image")],
)
def test_pinned_tiles_keep_the_shape(comfy, direction, shape, kind):
    job = comfy.finish(coding(direction, shape, kind=kind, guard={"step": "tiles"}))
    assert "in tiles of 64 pixels" in job.text("guard")
    assert job.latent.shape == comfy.reference(direction, shape, kind).shape
    assert job.latent.isfinite().all()


def test_when_every_step_fails_the_job_stops_and_the_server_lives(comfy):
    comfy.breaks("segfault")
    job = comfy.run(coding("decode", CLIP))
    assert job.outcome == "error"
    assert "vae-no-step-works" in job.error["exception_message"]
    assert job.error["exception_message"].count("SIGSEGV") == 4


def test_a_cancel_ends_a_trial_that_hangs(comfy):
    comfy.breaks("hang", process="child")
    job = comfy.run(coding("decode", CLIP), on_text=lambda node, text: comfy.post("/interrupt"))
    assert job.outcome == "interrupted"
    assert not list(comfy.home.glob("verdicts/*.json"))


@pytest.mark.slow
def test_comfyui_0_3_64(tmp_path):
    with BreakableComfy(tmp_path, comfy=find_old_comfy()) as comfy:
        comfy.breaks("segfault", dtype="float16")
        calls = [{"shape": "1x96x16x3", "kind": "wide_wan", "tiled": tiled} for tiled in (False, True)]
        jobs = [comfy.finish(coding("encode", **call)) for call in calls]
        for call, job in zip(calls, jobs, strict=True):
            assert 'took the step "float32"' in job.text("guard")
            assert distance(job.latent, comfy.reference("encode", **call)) < HALF_PRECISION

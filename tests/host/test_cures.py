"""Each cure in a real ComfyUI. Cases are named after the public reports that they induce."""

import pytest
import torch

from support.graphs import distance, node
from support.packs import ids, switched
from support.recovery import Work, die_and_restart, finished, fragile, resume

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with fragile(
        tmp_path_factory.mktemp("cures"), {"AS_ON_A_CARD": "1", "ACCELGUARD_KEEP_AFTER": "10"}
    ) as made:
        yield made


@pytest.fixture
def comfy(server):
    yield server
    server.post("/accelguard/forget")


def cures(comfy):
    return [cure["done"] for cure in comfy.get("/accelguard/state")["cures"]]


@pytest.mark.parametrize(
    ("fault", "found", "cure", "tries"),
    [
        pytest.param("pinned", "weight-streaming-failed", "no pinned memory", 2, id="wan22-read-file-slice"),
        pytest.param("async", "weight-streaming-failed", "no async offload", 3, id="async"),
        pytest.param(
            "compiler", "comfy-compiler-failed", "no Comfy compiler", 1, id="h3-compiler-no-recording"
        ),
        pytest.param("memory once", "vram-exhausted", "the other models unloaded", 1, id="memory"),
    ],
)
def test_a_sampler_goes_on_from_its_last_good_step(comfy, fault, found, cure, tries):
    right, work = finished(comfy), finished(comfy, fault=fault)
    assert torch.equal(work.latent, right.latent) and work.count() == right.count() + tries
    (guard,) = comfy.record(work.id)["guards"]
    assert ids(guard) == [found] and cure in guard["summary"] and guard["figures"]["steps_kept"] == 3
    assert cures(comfy)[-1] == cure


def test_a_cure_is_remembered_until_it_is_forgotten(comfy):
    assert [finished(comfy, fault="compiler").count() for _ in range(2)] == [7, 6]
    assert comfy.get("/accelguard/state")["cures"][0]["cost"] == "Steps may be somewhat slower."
    comfy.post("/accelguard/forget")
    assert cures(comfy) == [] and finished(comfy, fault="compiler").count() == 7


def test_vbar_vgpu(comfy):
    right, work = finished(comfy), finished(comfy, fault="dynamic")
    assert torch.equal(work.latent, right.latent) and "no dynamic VRAM" in work.told()


def test_tries_are_bounded_and_the_first_error_is_shown_with_them(comfy):
    work = Work(comfy, "memory")
    job = comfy.run(work.graph)
    said = job.error["exception_message"]
    assert (
        said.startswith("Allocation on device")
        and "unloaded, no async offload, no Comfy compiler, in vain" in said
    )
    assert work.count() == 4 + 3 and cures(comfy) == []
    assert finished(comfy, fault="async").count() > 6  # The flags that did not help are back.
    with switched(comfy, shield=False):
        work = Work(comfy, "memory once")
        assert comfy.run(work.graph).outcome == "error" and work.count() == 4


def test_a_paid_node_and_one_that_saves_never_run_again(comfy):
    paid, saving = Work(comfy), Work(comfy)
    paid.then("TestPaidFault", fault="memory once", file=str(paid.file))
    saving.graph["save"]["class_type"] = "TestSlowSave"
    saving.graph["save"]["inputs"] |= {"fault": "memory once", "file": str(saving.file)}
    assert [comfy.run(work.graph).outcome for work in (paid, saving)] == ["error", "error"]
    assert paid.count("runs") == 1


def test_mac_h3_turbo_nan(comfy):
    patches = {"half": node("ModelComputeDtype", dtype="fp16"), "overflow": node("TestOverflow")}
    right, work = finished(comfy), finished(comfy, patches=patches)
    assert distance(work.latent, right.latent) < 0.01
    assert ids(comfy.record(work.id)["guards"][0]) == ["precision-raised"]


def decoding(comfy, fault):
    work = Work(comfy, width=256, height=256, steps=1)
    work.graph["vae"] = node("VAELoader", vae_name="wan_vae.safetensors")
    work.graph["vae fault"] = node("TestVaeFault", vae=["vae", 0], fault=fault)
    work.graph["decode"] = node("VAEDecode", vae=["vae fault", 0], samples=["sampler", 0])
    work.graph["save"] = node("SaveImage", images=["decode", 0], filename_prefix=work.name)
    return work


def picture(work):
    import numpy
    from PIL import Image

    (file,) = (work.comfy.base / "output").glob(f"{work.name}_*")
    return torch.tensor(numpy.array(Image.open(file))).float()


@pytest.mark.parametrize(
    ("fault", "said", "error"),
    [
        pytest.param("full card", "the other models unloaded", 0, id="h3-vae-decode-oom"),
        pytest.param("too large", "smaller tiles", 0.5, id="tiles"),
        pytest.param("mps", "safer way", 0.01, id="mac-ltx-audio-vae"),
        pytest.param("overflow", "safer way", 0.01, id="nan"),
    ],
)
def test_comfyuis_own_vae_node_is_rescued(comfy, fault, said, error):
    right, work = decoding(comfy, "none"), decoding(comfy, fault)
    comfy.finish(right.graph)
    work.id = comfy.finish(work.graph).id
    assert distance(picture(work), picture(right)) <= error and said in work.told()


def test_a_latent_that_overflows_to_minus_infinity_is_encoded_again(comfy):
    def encoded(fault):
        return comfy.finish(
            {
                "vae": node("VAELoader", vae_name="wan_vae.safetensors"),
                "fault": node("TestVaeFault", vae=["vae", 0], fault=fault),
                "image": node("EmptyImage", width=32, height=32, batch_size=1, color=0x336699),
                "encode": node("VAEEncode", vae=["fault", 0], pixels=["image", 0]),
                "save": node("SaveLatent", samples=["encode", 0], filename_prefix="encoded"),
            }
        ).latent

    assert distance(encoded("negative in half"), encoded("negative")) < 0.02


def test_h3_vae_pinned_violation(comfy):
    comfy.env["ACCELGUARD_KEEP_AFTER"] = "0"
    comfy.restart()
    comfy.finish((right := decoding(comfy, "none")).graph)
    work = decoding(comfy, "pinned").queue()
    die_and_restart(comfy)
    resume(comfy)
    assert torch.equal(picture(work), picture(right)) and work.count() == 1
    assert "resumed with no pinned memory, no async offload" in work.told()
    assert cures(comfy) == ["no pinned memory", "no async offload"]

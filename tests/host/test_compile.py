"""The compile node in a real ComfyUI, with real Inductor."""

import re
import time

import pytest
import torch

from support.comfy import SUPPORT, Comfy, find_pack, sage_release, shared_folder
from support.forms import ARGS, FORMS, GGUF_PACK, in_form
from support.graphs import distance, node, sampling
from support.needs import lacks

pytestmark = pytest.mark.host

COMPILE = {"compile": node("AccelGuardCompile", wait=True)}
SIZES = [
    {"width": 256, "height": 256},
    {"width": 320, "height": 192, "tokens": 77},
    {"width": 128, "height": 128, "frames": 9, "tokens": 256},
    {"width": 64, "height": 96, "tokens": 5},
    {"width": 384, "height": 384, "tokens": 128, "seed": 7},
]
REUSED = "Compiled 8 of 8 blocks; no compiling needed."


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    env = {
        "TRITON_INTERPRET": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(shared_folder("inductor")),
        "TORCH_LOGS": "graph_breaks",
    }
    packs = [pack for pack in (find_pack(GGUF_PACK), SUPPORT / "newer_comfy") if pack]
    with Comfy(
        tmp_path_factory.mktemp("compile"), env=env, path=[sage_release("1.0.6")], packs=packs, args=ARGS
    ) as server:
        yield server


def all_compiled(job):
    """The fallback matches the eager run too."""
    return re.match(r"Compiled (\d+) of \1 blocks", job.text("compile")) and "Fix:" not in job.text("compile")


def graphs_built(job):
    return sum(": graph" in text for text in job.texts["compile"])


def matches(comfy, model, before=None, after=None, **options):
    """Run with the patches on either side of the compile node, and without that node."""
    before, after = before or {}, after or {}
    job = comfy.finish(sampling(model, before | COMPILE | after, **options))
    eager = comfy.finish(sampling(model, before | after, **options))
    assert distance(job.latent, eager.latent) < 1e-4
    assert "compile" not in eager.texts
    assert all_compiled(job)
    return job


@pytest.mark.parametrize(("model", "graphs"), [("wan", 1), ("flux", 2)])
def test_five_sizes_need_one_graph_for_each_kind_of_block(comfy, model, graphs):
    first, *later = (matches(comfy, model, **size) for size in SIZES)
    assert graphs_built(first) == graphs
    assert "uncompiled" in first.text("compile").splitlines()[1]
    # The steps after the last graph tell how the job stands, and the time is this job's own.
    assert first.texts["compile"][-2].startswith("Compiled 8 of 8")
    for job in (first, *later):
        made = job.guard("compile")["figures"]
        assert made["steps"] == 2 and 0 < made["compiled_seconds"] < job.seconds - made["compile_seconds"]
    assert all(job.text("compile").startswith(REUSED) for job in later)


def lora(model, strength):
    return {"patch": node("LoraLoaderModelOnly", lora_name=f"{model}.safetensors", strength_model=strength)}


def rope(model, amount):
    shifts = {"shift_x": 0.0, "shift_y": 0.0, "shift_t": 0.0}
    return {"patch": node("ScaleROPE", scale_x=8 * amount, scale_y=8 * amount, scale_t=1.0, **shifts)}


def patch(kind):
    return lambda model, amount: {"patch": node("TestPatch", kind=kind, amount=amount)}


# name: the patch, and whether it runs inside a block and so needs a graph for each amount
PATCHES = {
    "lora": (lora, False),
    "rope": (rope, False),
    "block replacement": (patch("replace_block"), False),
    "attention override": (patch("override"), True),
    "attention output": (patch("attention_output"), True),
}


@pytest.mark.parametrize("model", ["wan", "flux"])
@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_is_added_changed_and_removed(comfy, model, name):
    make, inside = PATCHES[name]
    plain = matches(comfy, model)
    added = matches(comfy, model, after=make(model, 0.5))
    changed = matches(comfy, model, before=make(model, 2.0))
    removed = matches(comfy, model)
    assert min(distance(added.latent, plain.latent), distance(changed.latent, added.latent)) > 2e-4
    assert torch.equal(removed.latent, plain.latent)
    assert added.text("compile").startswith("Compiled 8 of 8")
    assert changed.text("compile").startswith("Compiled 8 of 8" if inside else REUSED)


def test_a_step_cache(comfy):
    cache = {
        "cache": node("EasyCache", reuse_threshold=3.0, start_percent=0.0, end_percent=1.0, verbose=False)
    }
    assert "skipped 0/" not in matches(comfy, "wan", after=cache, steps=8).log


def test_the_attention_guard_in_either_order(comfy):
    guard, small = {"guard": node("AccelGuardAttention", kernel="sage")}, {"width": 128, "height": 128}
    jobs = [
        comfy.finish(sampling("wan", order, **small, tokens=77))
        for order in (guard | COMPILE, COMPILE | guard)
    ]
    plain = comfy.finish(sampling("wan", **small, tokens=77))
    for job in jobs:
        assert distance(job.latent, plain.latent) < 0.005
        assert job.text("guard").startswith("Sage 1.0.6 on 16 of 32 calls; 16 exact: 77 keys")
        assert "Graph break" not in job.log and all_compiled(job)
    assert graphs_built(jobs[0]) == 1
    assert jobs[1].text("compile").startswith(REUSED)
    assert torch.equal(jobs[0].latent, jobs[1].latent)


BOTH = {"guard": node("AccelGuardAttention", kernel="sage")} | COMPILE
SMALL = {"width": 128, "height": 128}


def through_both(comfy, model, form, **options):
    """The job, once it is known that Sage served every call, and that every block ran compiled and whole."""
    job, plain = (comfy.finish(in_form(model, form, nodes, **SMALL | options)) for nodes in (BOTH, None))
    assert re.match(r"Sage 1.0.6 on (\d+) of \1 calls", job.text("guard"))
    assert all_compiled(job) and "Graph break" not in job.log
    # Layers that quantise their input make whole levels of Sage's own small error.
    job.error = distance(job.latent, plain.latent)
    assert 0 < job.error < (0.015 if form in ("fp8 fast", "w4a4") else 0.003)
    return job


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("model", "kinds"), [("wan_4", 1), ("flux", 2)])
def test_every_form_compiles_and_a_new_lora_strength_or_size_builds_nothing(comfy, model, kinds, form):
    if form == "gguf" and not find_pack(GGUF_PACK):
        lacks("other packs", f"set COMFYUI_PACKS_DIR to a folder with {GGUF_PACK}")
    first = through_both(comfy, model, form, steps=1)
    assert graphs_built(first) <= kinds
    changed = through_both(comfy, model, form, steps=1, lora="-other", strength=3.0)
    assert distance(changed.latent, first.latent) > 3 * changed.error  # the LoRA is felt
    resized = through_both(comfy, model, form, steps=1, strength=0.5, width=256)
    assert graphs_built(changed) == graphs_built(resized) == 0
    assert ("known trouble" in first.text("guard")) is (
        model == "wan_4" and ("fp8" in form or form == "e5m2")
    )


@pytest.mark.parametrize(("model", "kinds"), [("wan_4", 1), ("flux", 2)])
def test_cfg_builds_a_graph_only_the_first_time(comfy, model, kinds):
    built = [
        graphs_built(through_both(comfy, model, "scaled fp8", steps=1, cfg=cfg)) for cfg in (1, 1.5, 1, 1.2)
    ]
    assert max(built[:2]) <= kinds and built[2:] == [0, 0]


def test_a_model_that_was_partly_loaded_before_still_needs_one_graph(comfy):
    comfy.finish(in_form("wan_4", "low vram", **SMALL))
    assert graphs_built(matches(comfy, "wan_4", **SMALL)) <= 1


def test_a_newer_comfyui_keeps_its_checkpoints_attention_and_its_recording(comfy):
    newer = {"newer": node("TestNewerComfy")}
    plain, stock = (comfy.finish(sampling("wan_4", nodes, **SMALL)) for nodes in (newer, None))
    assert distance(plain.latent, stock.latent) > 0.005
    job = comfy.finish(sampling("wan_4", newer | BOTH, **SMALL))
    assert distance(job.latent, plain.latent) < 0.002
    assert job.text("guard").startswith("Sage 1.0.6 on 12 of 12 calls; 2 layers keep the attention")
    assert all_compiled(job) and graphs_built(job) == 2
    assert re.search(r"left the recording [1-9]", job.log)


@pytest.mark.parametrize(
    ("model", "blocks"), [("minimax", "4 of 4"), ("cogvideox15", "4 of 4"), ("sd15", "")]
)
def test_other_models_are_found_by_structure(comfy, model, blocks):
    assert matches(comfy, model, width=128, height=128).text("compile").startswith(f"Compiled {blocks}")


def test_a_cancel_while_a_whole_model_is_traced_is_quick_and_is_not_remembered(comfy):
    def cancel(node_id, text):
        if "one graph for" in text:
            time.sleep(0.5)
            comfy.post("/interrupt")
            asked.append(time.monotonic())

    whole, asked = {"compile": node("AccelGuardCompile", scope="whole model", sizes="fixed", wait=True)}, []
    assert comfy.run(sampling("wan_deep", whole), on_text=cancel).outcome == "interrupted"
    assert time.monotonic() - asked[0] < 2
    job = comfy.finish(sampling("wan_old", whole))
    assert job.text("compile").startswith("Compiled 1 of 1 blocks")
    assert distance(job.latent, comfy.finish(sampling("wan_old")).latent) < 1e-4


def test_with_no_compiler_the_job_is_eagers_and_quiet(tmp_path):
    with Comfy(tmp_path, env={"CXX": "/nowhere/g++"}) as broken:
        eager, first, second = (
            broken.finish(sampling("wan", patches))
            for patches in (None, {"compile": node("AccelGuardCompile")}, COMPILE)
        )
        stopped = broken.run(sampling("wan", {"compile": node("AccelGuardCompile", on_failure="stop")}))
    assert torch.equal(first.latent, eager.latent) and torch.equal(second.latent, eager.latent)
    assert "C++ compiler" in second.text("compile") and "Fix:" in second.text("compile")
    assert first.log.count("\n") < eager.log.count("\n") + 10
    assert not any("Trying" in text or "Compiling" in text for text in second.texts["compile"])
    assert (stopped.outcome, stopped.error["node_id"]) == ("error", "compile")
    assert "cxx-compiler-missing" in stopped.error["exception_message"]

"""The attention node in a real ComfyUI, with the real kernel under Triton's interpreter."""

import json
import subprocess

import pytest
import torch

from support import sage
from support.comfy import SUPPORT, Comfy, find_comfy, find_old_comfy, python_of, sage_release
from support.graphs import distance, node, sampling

pytestmark = pytest.mark.host

INTERPRET = {"TRITON_INTERPRET": "1"}
SMALL = {"width": 128, "height": 128}
SAGE = {"guard": node("AccelGuardAttention", kernel="sage")}

# From the call that the file names, one layer of every step gives NaN, as an overflow in that layer would.
LATE_FAULT = """
    import os
    _real, _seen = sageattn, {}
    def sageattn(q, k, v, **options):
        out = _real(q, k, v, **options)
        switch = os.environ["FAULT_SWITCH"]
        if os.path.exists(switch):
            with open(switch) as file:
                job, call = file.read().split()
            # The same inputs fail again when the step is redone.
            calls = _seen.setdefault(job, [])
            calls.append(float(v.float().sum()))
            if len(calls) >= int(call) and calls[-1] == calls[int(call) - 1]:
                return out * float("nan")
        return out
"""


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attention")
    path = [sage.altered(folder / "sage", LATE_FAULT)]
    env = INTERPRET | {"FAULT_SWITCH": str(folder / "switch")}
    with Comfy(folder / "base", env=env, path=path) as server:
        server.switch = folder / "switch"
        yield server


@pytest.fixture
def fail_at(comfy):
    jobs = []

    def arm(call):
        jobs.append(None)
        comfy.switch.write_text(f"{id(jobs)}-{len(jobs)} {call}")

    yield arm
    comfy.switch.unlink()


def both(comfy, model, patches, plain_patches=None, **options):
    plain = comfy.finish(sampling(model, plain_patches, **SMALL, **options))
    job = comfy.finish(sampling(model, patches, **SMALL, **options))
    return job, distance(job.latent, plain.latent)


@pytest.mark.parametrize(
    ("model", "tokens", "said"),
    [
        ("wan", 77, "Sage 1.0.6 on 16 of 32 calls; 16 exact: 77 keys"),
        ("flux", 64, "Sage 1.0.6 on 16 of 16 calls"),
        ("sd15", 77, "Sage 1.0.6 on 4 of 8 calls; 4 exact: 77 keys"),
        ("cogvideox15", 64, "Sage 1.0.6 on 8 of 8 calls"),
        ("minimax", 80, "Sage 1.0.6 on 8 of 8 calls"),
    ],
)
def test_each_model_runs_the_real_kernel_and_matches(comfy, model, tokens, said):
    job, error = both(comfy, model, SAGE, tokens=tokens)
    assert job.text("guard").splitlines()[0] == said
    assert 0 < error < 0.005
    # The limit means something: attention that is really wrong goes past it.
    wrong = {"patch": node("TestPatch", kind="override", amount=-1.0)}
    assert both(comfy, model, wrong, tokens=tokens)[1] > 0.005


def test_defaults_give_the_unpatched_latent_where_nothing_is_faster(comfy):
    job, error = both(comfy, "flux", {"guard": node("AccelGuardAttention")})
    assert (error, job.text("guard")) == (0, "16 exact calls: no kernel was faster when timed")


def test_late_nan_is_redone_and_every_run_gives_the_same_latent(comfy, fail_at):
    latents = []
    for _ in range(2):
        fail_at(8 + 3)  # the third layer of the second step
        job, error = both(comfy, "flux", SAGE, steps=3)
        assert error < 0.005
        assert job.text("guard").startswith("Sage 1.0.6 on 22 of 24 calls; 2 exact: Sage 1.0.6 gave NaN")
        latents.append(job.latent)
    assert torch.equal(*latents)


@pytest.mark.parametrize("cache_first", [True, False])
def test_a_step_cache_keeps_nothing_of_the_bad_step(comfy, fail_at, cache_first):
    cache = {
        "cache": node("EasyCache", reuse_threshold=3.0, start_percent=0.0, end_percent=1.0, verbose=False)
    }
    fail_at(8 + 3)
    job, error = both(comfy, "flux", cache | SAGE if cache_first else SAGE | cache, cache, steps=6)
    assert error < 0.005
    assert "Sampling was started again" in job.text("guard")
    assert "skipped 0/" not in job.log.rpartition("EasyCache enabled")[2]


def test_stop_gives_a_clear_error(comfy, fail_at):
    fail_at(8 + 3)
    job = comfy.run(
        sampling("flux", {"guard": node("AccelGuardAttention", kernel="sage", on_failure="stop")}, **SMALL)
    )
    assert job.outcome == "error"
    assert "gave a wrong result [attention-wrong-result]" in job.error["exception_message"]


def test_an_earlier_override_still_applies(comfy):
    earlier = {"patch": node("TestPatch", kind="override", amount=-1.0)}
    job, error = both(comfy, "flux", earlier | SAGE, earlier)
    assert error < 0.005
    assert job.text("guard").startswith("Sage 1.0.6 on 16 of 16 calls")


def test_of_two_guards_the_later_one_counts(comfy):
    job, error = both(comfy, "flux", SAGE | {"later": node("AccelGuardAttention", kernel="pytorch")})
    assert (error, job.text("later"), "guard" in job.texts) == (
        0,
        "16 exact calls: chosen on the node",
        False,
    )


def test_nan_from_elsewhere_is_not_blamed_on_the_kernel(comfy):
    job = comfy.run(sampling("flux", {"patch": node("TestPatch", kind="nan", amount=1.0)} | SAGE, **SMALL))
    (found,) = job.guard("guard")["findings"]
    assert (job.outcome, found["id"]) == ("error", "sampler-not-finite")
    assert "held NaN or infinity before attention ran" in found["evidence"]


@pytest.mark.parametrize("patch_first", [True, False])
def test_a_model_that_never_calls_the_guard_says_so(comfy, patch_first):
    patch = {"patch": node("TestPatch", kind="own_attention", amount=1.0)}
    job, error = both(comfy, "flux", patch | SAGE if patch_first else SAGE | patch)
    assert error == 0
    assert "never reached the guard" in job.text("guard")


def test_the_range_of_steps_and_one_log_line_for_the_job(comfy):
    guard = {"guard": node("AccelGuardAttention", kernel="sage1", first_step=2, last_step=-2)}
    job = comfy.finish(sampling("wan", guard, **SMALL, steps=3, tokens=77))
    assert job.text("guard").startswith(
        "Sage 1.0.6 on 8 of 48 calls; 32 exact: outside the range of steps; 8 exact"
    )
    assert job.log.count("AccelGuard") == 1


@pytest.mark.parametrize("model", ["wan", "minimax"])
def test_the_exact_path_is_exact_where_a_pack_has_put_sage_in_pytorchs_place(comfy, model):
    exact = {"guard": node("AccelGuardAttention", kernel="pytorch")}
    job, error = both(comfy, model, {"patch": node("TestReplacedAttention")} | exact)
    assert error == 0 and "exact calls: chosen on the node" in job.text("guard")


def test_kitchen_frees_q_k_and_v_before_it_makes_the_output(tmp_path):
    comfy, script = find_comfy(), SUPPORT / "early_freeing.py"
    done = subprocess.run(
        [python_of(comfy), "-B", script, comfy], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "alive in the second stage": [0] * 5,
        "calls": {"kitchen_int8": 5, "kernel-error": 1},
        "redone": 1,
        "right": True,
    }


def test_comfyuis_own_sage_flag_is_shielded_and_does_not_reach_the_exact_path(tmp_path, comfy):
    path = [sage_release("1.0.5")]  # which runs on the CPU unaided, and is wrong at 77 keys
    plain = comfy.finish(sampling("wan", **SMALL, tokens=77))
    with Comfy(tmp_path, env=INTERPRET, path=path, args=["--use-sage-attention"]) as flagged:
        job = flagged.finish(
            sampling("wan", {"guard": node("AccelGuardAttention", kernel="pytorch")}, **SMALL, tokens=77)
        )
        shielded = flagged.finish(sampling("wan", **SMALL, tokens=77))
    assert torch.equal(job.latent, plain.latent)
    assert 0 < distance(shielded.latent, plain.latent) < 0.005
    assert shielded.guard("sampler")["summary"].startswith("Sage 1.0.5 on 16 of 32 calls; 16 exact: 77 keys")


def test_with_no_gpu_the_latent_is_the_unpatched_one(tmp_path):
    with Comfy(tmp_path, env={"TRITON_INTERPRET": "0"}, path=[sage_release("1.0.6")]) as server:
        job, error = both(server, "wan", SAGE)
    assert error == 0
    assert job.text("guard").startswith("32 exact calls: no GPU")


def test_the_pack_samples_in_the_old_comfyui(tmp_path):
    with Comfy(tmp_path, comfy=find_old_comfy(), env=INTERPRET, path=[sage_release("1.0.6")]) as old:
        job, error = both(old, "wan_old", SAGE | {"compile": node("AccelGuardCompile", wait=True)}, tokens=77)
    assert error < 0.005
    assert job.text("guard").startswith("Sage 1.0.6 on 4 of 8 calls; 4 exact: 77 keys")
    assert job.text("compile").startswith("Compiled 2 of 2 blocks")

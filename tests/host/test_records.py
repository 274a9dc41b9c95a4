"""What a job leaves on record and on its nodes, in a real ComfyUI with real Sage and no C++ compiler."""

import json
import shutil
import subprocess
import sys

import pytest

from support import browser, sage
from support.comfy import PACK, Comfy
from support.graphs import node, sampling
from support.packs import ids

pytestmark = pytest.mark.host

# While the file exists, the kernel is wrong for 128 tokens, which no trial has.
WRONG_WHEN_SMALL = """
    import os
    _real = sageattn
    def sageattn(q, k, v, **options):
        out = _real(q, k, v, **options)
        return -out if q.shape[2] == 128 and os.path.exists(os.environ["FAULT_SWITCH"]) else out
"""
SMALL = {"width": 128, "height": 128}
TINY = {"width": 64, "height": 64, "steps": 1}
EXACT = node("AccelGuardAttention", kernel="pytorch")


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    env = {"TRITON_INTERPRET": "1", "CXX": "/nowhere/g++", "FAULT_SWITCH": str(folder / "switch")}
    path = [sage.altered(folder / "sage", WRONG_WHEN_SMALL)]
    with Comfy(folder / "base", env=env, path=path, packs=[browser.PAGE_NODES]) as server:
        server.switch = folder / "switch"
        yield server


@pytest.fixture
def wrong(comfy):
    comfy.switch.touch()
    yield
    comfy.switch.unlink()


def with_second_sampler(graph, model="guard", **inputs):
    """It runs after the first, on a latent of its own."""
    graph["empty 2"] = node("EmptySD3LatentImage", width=256, height=128, batch_size=1)
    graph["sized"] = node("LatentComposite", samples_to=["empty 2", 0], samples_from=["sampler", 0])
    graph["sized"]["inputs"] |= {"x": 0, "y": 0, "feather": 0}
    second = graph["sampler"]["inputs"] | {"model": [model, 0], "latent_image": ["sized", 0]} | inputs
    graph["sampler 2"], graph["save"]["inputs"]["samples"] = node("KSampler", **second), ["sampler 2", 0]
    return graph


def test_two_samplers_on_one_guard_give_the_sum_and_every_finding(comfy, wrong):
    graph = sampling("flux", {"guard": node("AccelGuardAttention", kernel="sage")}, **SMALL)
    job = comfy.finish(with_second_sampler(graph, steps=1))
    guard = job.guard("guard")
    assert (guard["figures"]["calls"], guard["figures"]["kernels"][0]["calls"]) == (16 + 8, 8)
    assert (guard["state"], ids(guard)) == ("degraded", ["attention-wrong-result"])
    assert job.text("guard").startswith("Sage 1.0.6 on 8 of 24 calls")
    (line,) = (line for line in job.log.splitlines() if f"AccelGuard job {job.id}" in line)
    assert "degraded" in line and "[attention-wrong-result]" in line


@pytest.mark.parametrize("names", [("guard", "copy"), ("7:3", "8:3")], ids=["node", "subgraph"])
def test_a_copied_guard_has_its_own_figures_also_when_cached(comfy, names):
    first, second = names
    for steps in (3, 2):
        graph = sampling("flux", {first: EXACT}, **TINY)
        graph[second] = graph[first]
        job = comfy.finish(with_second_sampler(graph, second, steps=steps))
        assert [job.guard(name)["figures"]["calls"] for name in names] == [8, 8 * steps]


def test_stop_says_what_happened_and_how_to_go_on(comfy, wrong):
    for stopping, fault in (
        (node("AccelGuardCompile", on_failure="stop"), "cxx-compiler-missing"),
        (node("AccelGuardAttention", kernel="sage", on_failure="stop"), "attention-wrong-result"),
    ):
        job = comfy.run(sampling("flux", {"guard": stopping}, **SMALL))
        guard = job.guard("guard")
        assert (job.record["outcome"], guard["ending"], ids(guard)) == ("failed", "stopped", [fault])
        assert guard["summary"].startswith("The job was stopped: ") and "uncompiled" not in guard["summary"]
        assert "on_failure" in guard["findings"][0]["fix"] and "Nothing needs" not in str(guard)


def test_a_models_error_and_a_cancel_are_told_as_such(comfy):
    graph = sampling("wan", {"guard": EXACT, "compile": node("AccelGuardCompile")}, **TINY)
    graph["text"]["inputs"]["width"] = 32  # another model's text encoder
    job = comfy.run(graph)
    for guard in map(job.guard, ("guard", "compile")):
        assert guard["summary"].startswith("The job failed: RuntimeError: mat1 and mat2")
        assert guard["findings"][0]["severity"] == "error" and guard["findings"][0]["fix"]

    graph = sampling("wan", {"guard": EXACT}, **TINY | {"steps": 5000})
    job = comfy.run(graph, on_text=lambda node_id, text: comfy.post("/interrupt"))
    assert (job.record["outcome"], job.guard("guard")["summary"]) == ("cancelled", "The job was cancelled.")


def test_a_failed_nodes_finding_stays_until_that_node_passes(comfy):
    def run(graph, workflow):
        comfy.run(graph, workflow=workflow)
        failures = comfy.get("/accelguard/state")["failures"]
        return [ids(failure) for failure in failures if failure["node_type"] == "OtherPackNode"]

    failing, passing = (node("OtherPackNode", action=a) for a in ("import absent triton", "nothing"))
    comfy.post("/accelguard/forget")
    assert run({"1": failing}, "mine") == [["triton-missing"]]
    assert run({"1": passing}, "another's") == [["triton-missing"]]
    assert run({"1": passing}, "mine") == []
    assert run({"1": failing}, "mine") == [["triton-missing"]]
    assert run({"2": passing}, "mine") == []  # The node was deleted or bypassed.


@pytest.mark.parametrize(
    ("count", "fast", "found"), [("each sampler", 0, ["attention-range-empty"]), ("whole schedule", 16, [])]
)
def test_a_range_of_steps_over_a_split_schedule(comfy, count, fast, found):
    guard = node("AccelGuardAttention", kernel="sage", first_step=3, count_steps=count)
    graph = sampling("flux", {"guard": guard}, **SMALL)
    shared = {k: v for k, v in graph["sampler"]["inputs"].items() if k not in ("seed", "denoise")}
    shared |= {"steps": 4, "noise_seed": 1, "add_noise": "enable", "return_with_leftover_noise": "enable"}
    graph["first"] = node("KSamplerAdvanced", **shared, start_at_step=0, end_at_step=2)
    shared["latent_image"] = ["first", 0]
    graph["sampler"] = node("KSamplerAdvanced", **shared, start_at_step=2, end_at_step=10000)
    guard = comfy.finish(graph).guard("guard")
    assert (sum(row["calls"] for row in guard["figures"]["kernels"]), ids(guard)) == (fast, found)
    assert guard["figures"]["calls"] == 32


def test_forget_clears_the_card_of_a_remembered_failure(comfy):
    def cards():
        return [ids(one) for one in comfy.get("/accelguard/state")["nodes"] if one["node"] == "doubted"]

    graph = sampling("flux", {"doubted": node("AccelGuardAttention", kernel="sage1")}, **SMALL)
    comfy.finish(graph)
    (path,) = (path for path in comfy.home.glob("verdicts/*") if "attention/sage1" in path.read_text())
    passed = path.read_text()
    # As release 0.1 wrote it: with no time.
    failed = {"format": 1, "subject": "attention/sage1", "fault": "attention-kernel-failed", "expires": 0}
    path.write_text(json.dumps(failed | {"evidence": "It failed."}))
    graph["sampler"]["inputs"]["seed"] += 1
    job = comfy.finish(graph)
    assert job.guard("doubted")["findings"][0]["remembered"] and "Remembered from" in job.text("doubted")
    assert cards() == [["attention-kernel-failed"]]
    comfy.post("/accelguard/forget")
    assert cards() == [[]] and not path.exists()
    path.write_text(passed)


@pytest.mark.parametrize("guards", [{"guard": EXACT}, {}], ids=["guarded", "unguarded"])
@pytest.mark.parametrize("prompt", ["\u6211\u7684\u90bb\u5c45", "1girl,solo,long_hair", "Ann in her garden"])
def test_no_prompt_is_stored_or_reported_however_it_looks(comfy, prompt, guards):
    unknown, known = comfy.get("/object_info/TestQuotingError")["TestQuotingError"]["input"]["optional"][
        "error"
    ][0]
    for error in (unknown, known):
        quote = node("TestQuotingError", text=prompt, error=error)
        job = comfy.run(sampling("wan", {"quote": quote, **guards}, **TINY))
        assert prompt in job.error["exception_message"]
        files = [json.loads(path.read_text()) for path in comfy.home.glob("*/*.json")]
        report = comfy.get("/accelguard/report")["markdown"]
        assert prompt not in f"{files} {report} {comfy.get('/accelguard/state')}"
    assert "no kernel image is available for execution on the device ('<text>')" in report


def test_a_prompt_in_a_record_of_the_first_release_reaches_no_report(comfy):
    (old,) = (PACK / "tests/runtime/in_the_cache/jobs").iterdir()
    assert "1girl" in old.read_text()
    (comfy.home / "jobs").mkdir(parents=True, exist_ok=True)
    (last := comfy.home / "jobs/009999999999999-0.json").write_text(old.read_text())
    try:
        report, records = comfy.get("/accelguard/report")["markdown"], comfy.get("/accelguard/jobs")
    finally:
        last.unlink()
    assert "model-failed" in report and records["jobs"][-1]["job"] == "earlier"
    assert "1girl" not in f"{report} {records}"


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder as Linux does")
def test_switches_and_records_move_to_the_user_data_and_outlast_the_cache(tmp_path):
    cache = tmp_path / "cache/accelguard"
    shutil.copytree(PACK / "tests/runtime/in_the_cache", cache)
    env = {"ACCELGUARD_HOME": "", "XDG_CACHE_HOME": str(cache.parent)}
    with Comfy(tmp_path / "base", env=env) as server:
        assert "the shield is on" not in server.log
        server.post("/accelguard/settings", {"attention": False, "vae": True})
        job = server.finish(sampling("wan", {"guard": EXACT}, **TINY))
        shutil.rmtree(cache)
        switches = server.restart().get("/accelguard/state")["settings"]["on"]
        assert (
            switches.items() >= {"shield": False, "attention": False, "compile": False, "vae": True}.items()
        )
        assert [record["job"] for record in server.get("/accelguard/jobs")["jobs"]] == ["earlier", job.id]
    listed = subprocess.run(
        [sys.executable, str(PACK), "jobs"], env=env, text=True, capture_output=True
    ).stdout
    assert "job earlier" in listed and job.id in listed
    assert not any("1girl" in path.read_text() for path in server.base.glob("user/**/*.json"))


def test_the_record_holds_no_prompt_and_outlasts_a_restart(comfy):
    secret = "a portrait of my neighbour Ann in her garden"
    graph = sampling("wan", {"quote": node("TestQuotingError", text=secret), "guard": EXACT}, **TINY)
    failed = comfy.run(graph)
    assert secret in failed.error["exception_message"]
    assert "cannot draw <text>" in failed.guard("guard")["summary"]
    assert comfy.finish(sampling("wan", **TINY)).guards == []  # no guard took part
    last = comfy.finish(sampling("wan", {"compile": node("AccelGuardCompile")}, **TINY))
    assert "Last run, compile node compile" in comfy.get("/accelguard/report")["markdown"]
    assert not any("neighbour" in path.read_text() for path in comfy.home.glob("jobs/*"))

    before = comfy.get("/accelguard/jobs")
    assert [record["job"] for record in before["jobs"][-3::2]] == [failed.id, last.id]
    assert comfy.restart().get("/accelguard/jobs") == before
    command = [sys.executable, str(PACK), "jobs"]
    listed = subprocess.run(command, env={"ACCELGUARD_HOME": str(comfy.home)}, capture_output=True, text=True)
    assert last.id in listed.stdout.splitlines()[-2] and "[cxx-compiler-missing]" in listed.stdout

"""The routes under /accelguard/, and the pack as ComfyUI serves it."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import browser
from support.comfy import PACK, Comfy, find_old_comfy
from support.graphs import node, sampling

pytestmark = pytest.mark.host

JSON, BYTES = {"Content-Type": "application/json"}, {"Content-Type": "application/octet-stream"}
LIMIT = 2 * 2**20
CHANGES = ("check", "cancel", "forget", "settings", "explain")
NODES = ("AccelGuardAttention", "AccelGuardCompile", "AccelGuardVAE", "AccelGuardDiagnostics")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("comfy")
    with Comfy(base, env={"CXX": "/nonexistent"}, packs=[browser.PAGE_NODES]) as started:
        yield started


def send(server, method, route, body=None, headers=()):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    try:
        connection.request(method, route, body, dict(headers))
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


def state(server):
    return server.get("/accelguard/state")


def until(condition):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def queue(server, graph, **workflow):
    """As the pack's page does. Returns the job's id."""
    extra = {"extra_pnginfo": {"workflow": workflow}}
    return server.post("/prompt", {"prompt": graph, "client_id": "page", "extra_data": extra})["prompt_id"]


def finish(server, graph, **workflow):
    job = queue(server, graph, **workflow)
    until(lambda: server.get(f"/history/{job}"))
    return job


def exact(guard="guard", model="wan", **options):
    patch = node("AccelGuardAttention", kernel="pytorch")
    return sampling(model, {guard: patch}, **{"width": 64, "height": 64, "steps": 1, **options})


@pytest.mark.parametrize("route", CHANGES)
def test_a_get_or_a_post_that_another_site_could_send_is_refused(server, route):
    assert send(server, "GET", f"/accelguard/{route}")[0] in (404, 405)
    for kind in ("application/x-www-form-urlencoded", "multipart/form-data; boundary=x", "text/plain", None):
        headers = {"Content-Type": kind} if kind else {}
        assert send(server, "POST", f"/accelguard/{route}", b"{}", headers)[0] == 415


@pytest.mark.parametrize("route", CHANGES)
@pytest.mark.parametrize("body", [b'{"python": "python3"}', b'{"probes": 1, "text": 1}', b"[]", b"\xff{"])
def test_a_body_with_anything_but_the_stated_fields_is_refused(server, route, body):
    status, reply = send(server, "POST", f"/accelguard/{route}", body, JSON)
    assert status == 400 and "JSON object" in json.loads(reply)["error"]


def test_a_body_over_the_limit_is_refused_before_it_is_sent_or_as_it_passes_the_limit(server):
    announced = {**BYTES, "Content-Length": str(LIMIT + 1)}
    status, reply = send(server, "POST", "/accelguard/explain", None, announced)
    assert status == 413 and str(LIMIT) in json.loads(reply)["error"]
    assert send(server, "POST", "/accelguard/check", iter([b" " * 600, b" " * 600]), JSON)[0] == 413


def test_a_picture_is_refused_as_a_log(server):
    status, reply = send(server, "POST", "/accelguard/explain", b"\x89PNG\r\n", BYTES)
    assert status == 400 and "picture" in json.loads(reply)["error"]


def test_the_server_answers_while_the_largest_logs_are_explained(server):
    log = (b"RuntimeError: CUDA error: out of memory, exit code 1\n" * LIMIT)[:LIMIT]
    with ThreadPoolExecutor(5) as clients:
        explaining = [
            clients.submit(send, server, "POST", "/accelguard/explain", log, BYTES) for _ in range(5)
        ]
        until(lambda: any(reply.done() for reply in explaining))
        assert state(server)["schema"] == 1
        assert not all(reply.done() for reply in explaining)
    assert [reply.result()[0] for reply in explaining] == [200] * 5


def test_an_explanation_is_redacted(server):
    log = (
        'File "C:\\Users\\maria\\ComfyUI\\main.py", line 1\n'
        f"ModuleNotFoundError: No module named 'sageattention' C:\\Users\\maria\\x hf_{'a' * 30}"
    )
    reply = server.post("/accelguard/explain", {"text": log})
    assert reply["findings"][0]["id"] == "sage-missing"
    assert "maria" not in str(reply) and "hf_a" not in str(reply)


@pytest.mark.skipif(os.name == "nt", reason="runs the fix in a POSIX shell")
def test_a_failed_job_gives_a_redacted_fix_that_still_runs(server):
    assert server.run({"other": node("OtherPackNode", action="import absent triton")}).outcome == "error"
    (failure,) = state(server)["failures"]
    (found,) = failure["findings"]
    assert (failure["node_type"], found["id"]) == ("OtherPackNode", "triton-missing")
    report = server.get("/accelguard/report")["markdown"]
    assert "triton-missing" in report
    assert f"{Path.home()}/" not in report + json.dumps(state(server))

    command = next(line for line in found["fix"].splitlines() if line.startswith("    "))
    python = command.partition(" -m pip ")[0]
    assert subprocess.run(f"{python} -c 'import aiohttp'", shell=True).returncode == 0


def test_one_check_runs_at_a_time_and_its_gpu_trials_wait_for_the_job(server):
    def check():
        return state(server)["check"]

    def waiting():
        return (progress := check()["progress"]) and progress["waiting"] and progress

    hold = {"other": node("OtherPackNode", action="hold")}
    queue(server, hold)
    assert server.post("/accelguard/check", {"probes": False}) == {"started": True}
    assert server.post("/accelguard/check") == {"started": True}
    assert server.post("/accelguard/check") == {"started": False}
    held, quick = until(waiting), check()["result"]
    assert quick["probes"] is False

    # The trial begins once the queue is empty, and gives way again to the next job.
    (server.base / "release").touch()
    until(lambda: not waiting())
    queue(server, hold)
    assert until(waiting)["step"] == held["step"]

    server.post("/accelguard/cancel")
    until(lambda: not check()["progress"])
    (server.base / "release").touch()
    assert check() == {"progress": None, "result": quick, "error": "", "cancelled": True}


def test_a_cached_guard_reports_under_the_id_that_it_has_in_the_running_workflow(server):
    finish(server, exact("7"), id="one", accelguard_tab="a")
    job = finish(server, exact("12:3", steps=2), id="two", accelguard_tab="b")
    shown = {(s["workflow"], s["tab"], s["node"]): s["figures"]["calls"] for s in state(server)["nodes"]}
    assert (shown["one", "a", "7"], shown["two", "b", "12:3"]) == (16, 32)
    assert ("two", "b", "7") not in shown
    assert server.get(f"/history/{job}")[job]["prompt"][3]["extra_pnginfo"] == {"workflow": {"id": "two"}}


def test_a_client_without_the_page_gets_the_status_as_text(server):
    assert "16 exact" in server.finish(exact()).text("guard")


def test_the_statuses_on_show_stay_bounded(server):
    graph = exact()
    finish(server, graph)
    for _ in range(6):
        for _ in range(40):
            job = queue(server, graph, id=(last := uuid.uuid4().hex))
        until(lambda job=job: server.get(f"/history/{job}"))
        nodes = state(server)["nodes"]
    assert len(nodes) == 64 and nodes[-1]["workflow"] == last


@pytest.mark.parametrize("name", NODES)
def test_every_input_has_a_tooltip_a_translation_and_a_line_of_help(server, name):
    groups = server.get(f"/object_info/{name}")[name]["input"]
    inputs = groups.get("required", {}) | groups.get("optional", {})
    assert all(options["tooltip"] for _, options in inputs.values())
    chinese = server.get("/i18n")["zh"]["nodeDefs"][name]["inputs"]
    assert set(chinese) == set(inputs) and all(
        set(words) == {"name", "tooltip"} for words in chinese.values()
    )
    for page in (f"{name}.md", f"{name}/zh.md"):
        text = send(server, "GET", f"/extensions/accelguard/docs/{page}")[1].decode()
        assert [key for key in inputs if f"`{key}`" not in text] == []


def test_a_clone_and_a_wheel_together_in_the_oldest_comfyui(tmp_path):
    comfy = find_old_comfy()
    left_out = shutil.ignore_patterns(".*", "tests", "build", "node_modules", "*.egg-info", "__pycache__")
    source = shutil.copytree(PACK, tmp_path / "source", ignore=left_out)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-I", "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    unpacked = (tmp_path / "accelguard").rename(tmp_path / "from_wheel")
    for folder in ("web", "locales", "example_workflows"):
        wanted, got = (
            {f.relative_to(root) for f in (root / folder).rglob("*")} for root in (source, unpacked)
        )
        assert wanted and got == wanted

    server = Comfy(tmp_path / "comfy", comfy=comfy, packs=[unpacked], args=["--use-sage-attention"])
    browser.crash_once(server.home)
    with server:
        assert "IMPORT FAILED" not in server.log.partition("Import times for custom nodes")[2]
        assert server.log.count("[native-crash]") == 1
        finish(server, exact(model="wan_old"), id="one", accelguard_tab="a")
        reply = state(server)
        assert [(s["workflow"], s["tab"], s["node"]) for s in reply["nodes"]] == [("one", "a", "guard")]
        assert [found["id"] for found in reply["crashes"]] == ["native-crash"]
        assert [found["id"] for found in reply["startup"]] == ["sage-missing"]
        assert server.post("/accelguard/forget") == {"forgotten": 1}
        assert state(server)["crashes"] == []

"""The diagnostics node in a real ComfyUI."""

import re

import pytest

from support.comfy import Comfy, sage_release
from support.graphs import node, sampling

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnostics")
    env = {"TRITON_INTERPRET": "1", "CXX": "/nowhere/g++", "PYTHONPROFILEIMPORTTIME": "1"}
    with Comfy(folder / "base", env=env, path=[folder / "extra", sage_release("1.0.6")]) as server:
        server.extra = folder / "extra"
        yield server


def report(job):
    return job.outputs["check"]["text"][0]


def test_comfyuis_start_loads_no_guard_and_no_diagnostics(comfy):
    start = comfy.log.partition("To see the GUI")[0]
    loaded = set(re.findall(r"custom_nodes.accelguard\.(\S+)$", start, re.MULTILINE))
    assert "nodes.attention" in loaded
    # The kernels are loaded, since the trials of an installed Sage start while the card is idle.
    # So is what watches a job and notes the set-up, since every job needs it.
    diagnostics = r"diagnostics\.(doctor|explain|collect|setup)"
    late = rf"attention\.(guard|dispatch)|compile\.(?!settings)|vae\.|{diagnostics}|shield\.(sage|compile)"
    assert [name for name in loaded if re.match(late, name)] == []
    importing, found, _ = start.partition("Import times for custom nodes")  # A trial may end after that.
    assert found and "faults.entries._shared" not in importing


def test_with_no_inputs_it_reports_versions_and_is_never_cached(comfy):
    graph = {"check": node("AccelGuardDiagnostics")}
    first, second = comfy.finish(graph), comfy.finish(graph)
    assert "torch" in report(first) and "Python" in report(first)
    assert "check" in second.texts


def test_it_says_what_each_guard_would_do_with_a_model(comfy):
    graph = {
        "loader": sampling("cogvideox15")["loader"],
        "check": node("AccelGuardDiagnostics", model=["loader", 0]),
    }
    text = report(comfy.finish(graph))
    assert (
        "Attention would: try Sage 1.0.6, verified against exact attention; known trouble with CogVideoX"
        in text
    )
    assert "Compile would: run it uncompiled" in text and "[cxx-compiler-missing]" in text


def test_after_a_sampler_it_reports_what_the_guards_did(comfy):
    guards = {"guard": node("AccelGuardAttention", kernel="sage"), "compile": node("AccelGuardCompile")}
    graph = sampling("wan_old", guards, width=128, height=128, tokens=77)
    job = comfy.finish(graph | {"check": node("AccelGuardDiagnostics", after=["sampler", 0])})
    assert "Last run, attention: Sage 1.0.6 on 4 of 8 calls" in report(job)
    assert "cxx-compiler-missing" in [found["id"] for found in job.outputs["check"]["findings"]]


def test_an_error_stops_the_workflow_before_the_sampler_if_asked(comfy):
    # From now on a child process finds a torch that cannot be imported, as after a bad update.
    (comfy.extra / "torch").mkdir(parents=True)
    (comfy.extra / "torch/__init__.py").write_text("import ctypes; ctypes.string_at(0)")
    graph = sampling("wan_old") | {"check": node("AccelGuardDiagnostics", check="full", stop_on_error=True)}
    job = comfy.run(graph)
    assert (job.outcome, job.error["node_id"]) == ("error", "check")
    assert "sampler" not in job.error["executed"]
    assert "Fix:" in job.error["exception_message"]
    graph["check"]["inputs"]["stop_on_error"] = False
    assert "ERROR" in report(comfy.finish(graph))

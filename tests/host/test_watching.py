"""The record of every job, the slow and the stuck job, and what has changed, in a real ComfyUI."""

import getpass
import json
import subprocess
import sys
import time
import urllib.error
import zipfile
from pathlib import Path

import psutil
import pytest
from PIL import Image

from support.comfy import PACK, python_of, sage_release
from support.graphs import node
from support.recovery import Work, finished, fragile

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    env = {"ACCELGUARD_STUCK_SECONDS": "2", "TRITON_INTERPRET": "1"}
    with fragile(tmp_path_factory.mktemp("watch"), env, path=[sage_release("1.0.6")]) as made:
        yield made


def on_nodes(comfy, job):
    return [
        found
        for one in comfy.get("/accelguard/state")["nodes"]
        if one["job"] == job and one["part"] == "ran"
        for found in one["findings"]
    ]


def command(comfy, *arguments, **options):
    env = {"ACCELGUARD_HOME": str(comfy.home)}
    return subprocess.run(
        [sys.executable, PACK, *arguments], env=env, capture_output=True, text=True, **options
    )


def test_a_healthy_job_is_on_record_and_raises_nothing(comfy):
    work = finished(comfy, seconds=0.25, steps=24)
    record = comfy.get(f"/accelguard/jobs/{work.id}")
    assert (record["outcome"], record["state"], record["guards"], record["findings"]) == (
        "finished",
        "off",
        [],
        [],
    )
    assert record["models"] == ["wan_old.safetensors"] and record["outputs"][0]["files"][0][
        "filename"
    ].startswith(work.name)
    assert record["samplers"] == [
        {"node": "sampler", "node_type": "KSampler", "accelerated": [], "cached_from": None}
    ]
    assert len(record["steps"]) == 23 and all(
        0.25 <= seconds < 2 and held > 100 for seconds, held in record["steps"]
    )
    assert 6 <= record["phases"]["sampling"] <= sum(record["phases"].values()) <= record["seconds"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        comfy.get("/accelguard/jobs/nothing")


def test_a_cached_result_names_its_job_and_a_picture_says_how_it_was_made(comfy):
    def saved(work, name):
        work.graph["vae"] = node("VAELoader", vae_name="wan_vae.safetensors")
        work.graph["decode"] = node("VAEDecode", vae=["vae", 0], samples=["sampler", 0])
        work.graph["save"] = node("SaveImage", images=["decode", 0], filename_prefix=name)
        job = comfy.finish(work.graph)
        return job, Image.open(comfy.base / f"output/{name}_00001_.png").info

    work = Work(comfy, patches={"sage": node("AccelGuardAttention", kernel="sage")}, steps=1)
    (first, _), (second, info) = saved(work, "first"), saved(work, "second")
    (sampler,) = second.record["samplers"]
    assert (sampler["accelerated"], sampler["cached_from"]) == (["Sage 1.0.6"], first.id)
    assert json.loads(info["accelguard"])["samplers"][0]["accelerated"] == ["Sage 1.0.6"]
    assert comfy.finish(work.graph).record["outputs"][0]["cached_from"] == second.id
    assert "accelguard" not in saved(Work(comfy, steps=1), "plain")[1]


def test_an_unknown_failure_names_its_node_and_pack_and_is_counted(comfy):
    job = comfy.run({"7": node("TestNeedsLibrary", code="os nothing")})
    (found,) = job.record["findings"]
    assert (job.record["outcome"], job.record["place"]["node"], found["id"]) == (
        "failed",
        "7",
        "unknown-failure",
    )
    assert "recovery_nodes" in found["impact"] and "no attribute '<text>'" in job.record["error"]
    assert [one["job"] for one in comfy.get("/accelguard/jobs?outcome=failed&limit=1")["jobs"]] == [job.id]
    listed = command(comfy, "jobs", "--limit", "1")
    assert (
        listed.returncode == 1 and "in TestNeedsLibrary #7" in listed.stdout and "failed: 1." in listed.stdout
    )
    assert command(comfy, "jobs", "--outcome", "finished").returncode == 0
    for query in ("limit=0", "outcome=x", "other=1"):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            comfy.get(f"/accelguard/jobs?{query}")


def test_an_api_node_may_wait_for_its_server_for_any_time(comfy):
    work = Work(comfy)
    work.then("TestPaidFault", fault="block", file=str(work.file)).queue()
    comfy.wait_until(lambda: work.count("runs"))
    time.sleep(6)
    told = on_nodes(comfy, work.id)
    work.file.touch()
    comfy.wait_for_queue()
    assert told == []


def test_a_node_that_blocks_is_told_with_its_stack_while_it_blocks(comfy):
    work = Work(comfy)
    work.then("TestLatentFault", fault="block", file=str(work.file)).queue()
    (found,) = comfy.wait_until(lambda: on_nodes(comfy, work.id))
    assert found["id"] == "job-stuck" and "CPU idle, disk idle" in found["evidence"]
    assert "TestLatentFault #after" in found["evidence"] and "in recovery_nodes" in found["evidence"]
    assert (
        "FAULTS[fault](file)" in found["evidence"] and "[job-stuck]" in command(comfy, "jobs", work.id).stdout
    )
    work.file.touch()
    comfy.wait_for_queue()
    assert not on_nodes(comfy, work.id) and comfy.record(work.id)["outcome"] == "finished"


def test_the_console_has_the_stack_when_the_server_cannot_answer(comfy):
    work, before = Work(comfy), len(comfy.log)
    work.then("TestLatentFault", fault="keep the lock", file=str(work.file)).queue()
    comfy.wait_until(lambda: "recovery_nodes/__init__.py" in comfy.log[before:].partition("Timeout (")[2])
    assert not list((comfy.base / "output").glob(f"{work.name}*"))
    comfy.wait_for_queue()


def test_a_job_that_is_slowed_by_streaming_is_named_so(comfy):
    work = finished(comfy, patches={"little": node("TestLittleVram")}, seconds=0.25, steps=24)
    assert [found["id"] for found in on_nodes(comfy, work.id)] == ["weights-from-ram"]


def test_quantised_layers_whose_kernels_are_off_are_named(tmp_path):
    with fragile(tmp_path) as comfy:
        work = finished(comfy, patches={"old": node("TestInt8OnOldCuda")}, seconds=0.25, steps=24)
        (found,) = on_nodes(comfy, work.id)
    assert found["id"] == "kitchen-backend-disabled" and "int8_tensorwise layers" in found["evidence"]


def wheel(folder, version, source):
    with zipfile.ZipFile(folder / f"tinylib-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr("tiny_lib/__init__.py", source)
        record = f"tinylib-{version}.dist-info"
        archive.writestr(f"{record}/METADATA", f"Metadata-Version: 2.1\nName: tinylib\nVersion: {version}\n")
        archive.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{record}/RECORD", "")


def test_an_upgrade_that_breaks_a_pack_is_named_first_with_the_command_that_cures_it(tmp_path):
    wheel(tmp_path, "1.0", "pad = 1")
    wheel(tmp_path, "2.0", "")
    (pack := tmp_path / "padding_pack").mkdir()
    (pack / "__init__.py").write_text("from tiny_lib import pad\nNODE_CLASS_MAPPINGS = {}")
    comfy = fragile(tmp_path / "base", packs=[pack])
    # An environment of its own over ComfyUI's, so that pip really installs.
    subprocess.run([python_of(comfy.comfy), "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,), (theirs,) = (
        [*root.glob("lib/*/site-packages")] for root in (tmp_path / "venv", comfy.comfy / ".venv")
    )
    (site / "comfy.pth").write_text(str(theirs))
    comfy.python, pip = (
        str(tmp_path / "venv/bin/python"),
        {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)},
    )
    graph = {"1": node("TestNeedsLibrary", code="tiny_lib pad")}

    def install(version):
        subprocess.run([comfy.python, "-m", "pip", "install", f"tinylib=={version}"], env=pip, check=True)

    install("1.0")
    with comfy:
        comfy.finish(graph)
        install("2.0")
        (site / "aardvark-3.0.dist-info").mkdir()
        comfy.restart()
        (at_start,) = comfy.get("/accelguard/state")["startup"]
        found = comfy.run(graph).record["findings"][0]
        (tmp_path / "log").write_text(comfy.log)
        listed = json.loads(command(comfy, "changes", tmp_path / "log", "--json").stdout)["findings"][0]
        for one in (at_start, found, listed):
            assert one["id"] == "changed-since-it-worked" and "aardvark is new" in one["fix"]
            assert one["fix"].split("\n")[1] == "tinylib was 1.0, and is now 2.0."
        subprocess.run(
            found["fix"].split("\n")[3],
            shell=True,
            env=pip | {"HOME": str(Path.home()), "USER": getpass.getuser()},
            check=True,
        )
        comfy.restart().finish(graph)
        assert comfy.get("/accelguard/state")["startup"] == []


def test_a_job_that_is_much_slower_than_before_at_the_same_size_is_told(comfy):
    work, process = Work(comfy, seconds=0.2, steps=7, width=96), psutil.Process(comfy.process.pid)
    assert comfy.finish(work.graph).record["findings"] == []
    work.graph["sampler"]["inputs"]["seed"] += 1
    passes = work.count()
    work.queue()
    for done in range(passes + 1, 2 * passes + 1):
        comfy.wait_until(lambda done=done: work.count() >= done)
        process.suspend()
        time.sleep(2)
        process.resume()
    comfy.wait_for_queue()
    (found,) = comfy.record(work.id)["findings"]
    assert found["id"] == "slower-than-before" and "it used to take" in found["evidence"]


def test_a_hook_whose_target_has_moved_stays_off_and_says_so(tmp_path):
    (pack := tmp_path / "mover").mkdir()
    (pack / "__init__.py").write_text("NODE_CLASS_MAPPINGS = {}")
    (pack / "prestartup_script.py").write_text("import folder_paths\ndel folder_paths.get_save_image_path")
    with fragile(tmp_path / "base", packs=[pack]) as comfy:
        job = comfy.finish({"other": node("TestNeedsLibrary", code="json")})
        assert job.record["outcome"] == "finished"
        report = comfy.get("/accelguard/report")["markdown"]
    assert "hook-moved" in report and "folder_paths.get_save_image_path" in report

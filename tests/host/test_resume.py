"""Kill a real ComfyUI, start it again, and resume."""

import shutil
import urllib.error

import psutil
import pytest
import torch

from support import soak
from support.comfy import PACK, sage_release
from support.graphs import node
from support.recovery import Work, die_and_restart, finished, fragile, offered, resume

pytestmark = pytest.mark.host

SECRET = "s3cr3t-0123456789"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with fragile(tmp_path_factory.mktemp("resume")) as made:
        yield made


@pytest.fixture
def comfy(server):
    yield server
    if not server.alive:
        server.start()
    server.post("/accelguard/discard")


def stored(comfy, pattern="*"):
    return [path for path in comfy.home.glob(f"queue/*/*/**/{pattern}") if path.is_file()]


def test_the_queue_comes_back_in_order_and_at_the_step_where_it_died(comfy):
    right = finished(comfy)
    gate = Work(comfy, "block").queue()
    first = Work(comfy, "kill once").queue(api_key_comfy_org=SECRET, extra_pnginfo={"workflow": {"id": "w"}})
    deleted, second, third = (Work(comfy).queue() for _ in range(3))
    keyed = (
        Work(comfy).then("TestKeyed", api_key=SECRET).queue(extra_pnginfo={"workflow": {"values": [SECRET]}})
    )
    comfy.post("/queue", {"delete": [deleted.id]})
    gate.file.touch()
    die_and_restart(comfy)
    assert not any(SECRET.encode() in path.read_bytes() for path in stored(comfy))
    assert [one["job"] for one in offered(comfy)] == [first.id, second.id, third.id, keyed.id]
    assert offered(comfy)[0]["place"] == {"node": "sampler", "node_type": "KSampler", "step": 3, "steps": 6}
    assert (comfy.record(first.id)["outcome"], comfy.get("/queue")["queue_pending"], second.count()) == (
        "died",
        [],
        0,
    )
    assert comfy.post("/accelguard/resume") == {
        "resumed": [first.id, second.id, third.id],
        "set_aside": [keyed.id],
    }
    assert resume(comfy)["resumed"] == []
    assert list(comfy.get("/history")) == [first.id, second.id, third.id]
    assert all(torch.equal(work.latent, right.latent) for work in (first, second, third))
    assert first.count() == right.count() + 1 and "done again: 3" in first.told()
    assert comfy.record(first.id)["workflow"] == "w"
    assert comfy.post("/accelguard/discard") == {"discarded": [keyed.id]}
    comfy.wait_until(lambda: not stored(comfy))


def test_every_sampler_resumes_bit_for_bit_and_redoes_no_sampling(comfy):
    """One death serves them all: each has a job of its own, which loses the GPU half way."""
    names = comfy.get("/object_info/KSampler")["KSampler"]["input"]["required"]["sampler_name"][0]
    right = {name: Work(comfy, sampler=name) for name in names}
    right = {name: work for name, work in right.items() if comfy.run(work.graph).outcome == "success"}
    assert len(right) > 35 and {"dpm_adaptive", "dpmpp_3m_sde", "euler_ancestral_cfg_pp"} <= right.keys()
    works = {name: Work(comfy, "lost once", sampler=name).queue() for name in right}
    late = Work(comfy)
    late.then("TestLatentFault", fault="lost once", file=str(late.file)).queue()
    comfy.wait_for_queue()
    with pytest.raises(urllib.error.HTTPError, match="400"):
        resume(comfy)
    comfy.restart()
    assert len(resume(comfy)["resumed"]) == len(works) + 1
    assert [name for name in right if not torch.equal(works[name].latent, right[name].latent)] == []
    assert [name for name in right if works[name].count() != right[name].count() + 1] == []
    assert late.count() == 6 and torch.equal(late.latent, right["euler"].latent)


def test_a_job_is_kept_though_it_was_half_written_or_unreadable_when_the_queue_was_swept(comfy):
    comfy.finish(Work(comfy).then("TestLatentFault", fault="slow disk", file=str(comfy.base / "slow")).graph)
    works = [Work(comfy, "lost once").queue() for _ in range(4)]
    comfy.wait_for_queue()
    file = stored(comfy, "job.json")[0]
    held = file.rename(comfy.base / "held")
    file.mkdir()
    assert len(offered(comfy.restart())) == 3
    (file,) = comfy.home.glob(f"queue/*/{file.parent.name}/job.json")  # A new port renames the folder above.
    file.rmdir()
    held.rename(file)
    assert resume(comfy.restart())["resumed"] == [work.id for work in works]


def test_what_has_changed_or_is_damaged_costs_only_time(comfy):
    loras = comfy.base / "models/loras"
    lora = shutil.copy(loras / "wan_4.safetensors", loras / "changing.safetensors")
    patches = {"lora": node("LoraLoaderModelOnly", lora_name="changing.safetensors", strength_model=1.0)}
    right, torn = finished(comfy), Work(comfy, "lost once").queue()
    comfy.wait_for_queue()
    (second,) = stored(comfy, "00001.pass")
    changed = Work(comfy, "lost once", patches=patches).queue()
    comfy.wait_for_queue()
    second.write_bytes(second.read_bytes()[:-9] + b"different")
    with open(second.parents[2] / "progress.log", "ab") as log:
        log.write(b'{"place": {"no\x00\xff')
    data = lora.read_bytes()
    lora.write_bytes(data[:-64] + bytes(64))
    comfy.restart()
    resume(comfy)
    assert torch.equal(torn.latent, right.latent) and torn.count() == 4 + 5
    assert torch.equal(changed.latent, finished(comfy, patches=patches).latent)
    assert "started afresh" in changed.told() and changed.count() == 4 + 6
    lora.unlink()


def test_a_job_that_dies_twice_is_set_aside_and_a_cancelled_one_stays_away(comfy):
    gate = Work(comfy, "block").queue()
    doomed, other = Work(comfy, "segfault").queue(), Work(comfy).queue()
    gate.file.touch()
    die_and_restart(comfy)
    assert "Segmentation fault" in comfy.record(doomed.id)["findings"][0]["evidence"]
    comfy.post("/accelguard/resume")
    die_and_restart(comfy)
    assert resume(comfy) == {"resumed": [other.id], "set_aside": [doomed.id]}
    assert other.latent.isfinite().all() and "twice" in offered(comfy)[0]["set_aside"]
    stuck = Work(comfy, "block").queue()
    comfy.wait_until(lambda: stuck.count() == 4)
    comfy.post("/interrupt")
    comfy.restart()
    assert [one["job"] for one in offered(comfy)] == [doomed.id]


def test_two_comfyuis_with_one_folder_keep_their_own_jobs(comfy, tmp_path):
    work = Work(comfy, "block").queue()
    comfy.wait_until(lambda: work.count() == 4)
    comfy.stop()
    with fragile(tmp_path, {"ACCELGUARD_HOME": str(comfy.home)}) as other:
        assert offered(other) == [] and resume(other)["resumed"] == []
        assert [one["job"] for one in offered(comfy.start())] == [work.id]


def test_a_short_job_stores_no_steps_a_full_disk_is_told_and_the_switch_stores_nothing(tmp_path):
    with fragile(tmp_path, {"ACCELGUARD_KEEP_AFTER": ""}) as comfy:
        work = Work(comfy, "block").queue()
        comfy.wait_until(lambda: work.count() == 4)
        assert stored(comfy, "job.json") and not stored(comfy, "*.pass")
        comfy.post("/accelguard/settings", {"resume": False})
        Work(comfy).queue()
        assert not stored(comfy, "job.json")
        work.file.touch()
        comfy.wait_for_queue()
        comfy.post("/accelguard/settings", {"resume": True})
        comfy.env["ACCELGUARD_KEEP_AFTER"] = "0"
        comfy.restart()
        full = Work(comfy, "block", seconds=0.05).queue()
        comfy.wait_until(lambda: stored(comfy, "00002.pass"))
        stored(comfy, "00002.pass")[0].with_name("00003.pass").symlink_to("/dev/full")
        full.file.touch()
        comfy.wait_for_queue()
        assert torch.equal(full.latent, work.latent)
        (found,) = comfy.record(full.id)["guards"][0]["findings"]
        assert found["id"] == "steps-not-kept" and "No space left" in found["evidence"]


def test_the_suspect_of_a_lost_gpu_is_left_out_after_an_unattended_restart(tmp_path):
    env = {"ACCELGUARD_RESTART": "1", "TRITON_INTERPRET": "1"}
    with fragile(tmp_path, env, path=[sage_release("1.0.6")]) as comfy:
        comfy.stop()
        comfy.launcher = ["-s"]
        sage = {"sage": node("AccelGuardAttention", kernel="sage")}
        gate = Work(comfy.start(), "block").queue()
        work, lost = Work(comfy, "lost once", patches=sage, steps=4).queue(), Work(comfy, "lost").queue()
        gate.file.touch()
        comfy.wait_until(
            lambda: comfy.log.count("ComfyUI restarts") == 3 and comfy.log.count("Starting server") == 5, 300
        )
        comfy.wait_until(lambda: comfy.log.count("To see the GUI") == 5)
        assert psutil.Process(comfy.process.pid).cmdline()[1] == "-s" and work.latent.isfinite().all()
        assert "resumed with no fast attention" in work.told()
        assert [one["job"] for one in offered(comfy) if one["set_aside"]] == [lost.id]


def test_the_supervisor_restarts_after_a_native_crash_and_has_a_limit(tmp_path):
    comfy = fragile(tmp_path)
    comfy.launcher = [str(PACK), "supervise", "--restarts", "1"]
    with comfy:
        try:
            work = Work(comfy, "segfault once", seconds=0.05).queue()
            comfy.wait_until(lambda: list((comfy.base / "output").glob(f"{work.name}*")))
            comfy.wait_for_queue()
            assert work.count() <= 6 + 2
            Work(comfy, "segfault").queue()
            assert comfy.process.wait(60) == 1 and "limit of restarts" in comfy.log
        finally:
            for child in psutil.Process(comfy.process.pid).children() if comfy.alive else ():
                child.kill()


def test_soak(tmp_path):
    result = soak.run(tmp_path, jobs=6, kills=8)
    assert result["wrong, missing or doubled outputs"] == 0 and result["kills"] == 8
    assert result["steps redone"] <= 2 * result["kills"] and result["kills while saving"]

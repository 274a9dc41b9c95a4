"""The switches and the records of jobs, in ComfyUI's user directory."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from accelguard import store
from accelguard.store import jobs, settings, state, user_data
from support.comfy import PACK

IN_THE_CACHE = Path(__file__).parent / "in_the_cache"  # as the pack wrote them when it kept them there
SWITCHES = {"shield": False, "attention": True, "compile": False, "vae": False}
SWITCHES |= {"enabled": True, "resume": True, "restart": False}  # which those files do not hold


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.delenv("ACCELGUARD_HOME")
    for variable in ("XDG_CACHE_HOME", "LOCALAPPDATA", "HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    return Path(shutil.copytree(IN_THE_CACHE, state.home()))


@pytest.fixture
def start_comfyui(monkeypatch):
    def start(user_directory):
        own = user_data.UserData()
        monkeypatch.setattr(user_data, "join", own.join)
        monkeypatch.setattr(user_data, "folder", own.folder)
        store.join(str(user_directory))

    return start


def listed(pack, *arguments):
    command = [sys.executable, "-I", "-S", pack, "jobs", "--json", *arguments]
    printed = subprocess.run(command, stdout=subprocess.PIPE).stdout
    return [record["job"] for record in json.loads(printed)["jobs"]]


def add_job(name):
    jobs.save(jobs.read()[0] | {"job": name, "time": 4e9})


def test_each_comfyui_that_shared_the_cache_gets_its_own_copy_once(cache, start_comfyui, tmp_path):
    start_comfyui(tmp_path / "first")
    assert (settings.read(), [record["job"] for record in jobs.read()]) == (SWITCHES, ["earlier"])
    settings.change(shield=True)
    (record,) = (tmp_path / "first").rglob("jobs/*.json")
    record.unlink()

    start_comfyui(tmp_path / "second")
    assert (settings.read(), len(jobs.read())) == (SWITCHES, 1)
    start_comfyui(tmp_path / "first")
    assert (settings.read(), jobs.read()) == (SWITCHES | {"shield": True}, [])

    shutil.rmtree(cache)
    start_comfyui(tmp_path / "second")
    assert (settings.read(), len(jobs.read())) == (SWITCHES, 1)


def test_a_user_directory_that_cannot_be_written_loses_no_switch(cache, start_comfyui, tmp_path):
    (tmp_path / "user").write_text("in the way")
    start_comfyui(tmp_path / "user")
    assert (settings.read(), len(jobs.read())) == (SWITCHES, 1)
    assert not settings.change(vae=True) and settings.read()["vae"]


def test_a_chosen_home_still_holds_everything(home, start_comfyui, tmp_path):
    shutil.copytree(IN_THE_CACHE, home)
    start_comfyui(tmp_path / "user")
    assert settings.read() == SWITCHES and listed(PACK) == ["earlier"]
    assert settings.change(vae=True) and not (tmp_path / "user").exists()


@pytest.mark.skipif(os.name == "nt", reason="needs a link")
def test_the_command_finds_the_records_without_comfyui(cache, start_comfyui, tmp_path):
    (pack := tmp_path / "ComfyUI/custom_nodes/AccelGuard").parent.mkdir(parents=True)
    pack.symlink_to(PACK)
    assert listed(pack) == ["earlier"]
    for folder, name in (("ComfyUI/user", "usual"), ("elsewhere", "moved")):
        start_comfyui(tmp_path / folder)
        add_job(name)
    assert sorted(listed(pack)) == sorted(listed(PACK)) == ["earlier", "moved", "usual"]
    shutil.rmtree(cache)
    assert listed(pack) == ["earlier", "usual"]
    assert listed(PACK, "--user-directory", tmp_path / "elsewhere") == ["earlier", "moved"]

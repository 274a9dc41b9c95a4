"""The records of jobs on disk, and `accelguard jobs`."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from accelguard import cli
from accelguard.faults import finding
from accelguard.store import jobs, scratch
from support.comfy import PACK


def record(number, *findings, guards=1, job=None):
    guard = {"guard": "compile", "node": "7", "state": "off", "summary": "It ran.", "figures": {}}
    guard["findings"] = [found.to_json() for found in findings]
    head = {"job": job or f"job-{number}", "time": 1.7e9 + number, "state": "off", "outcome": "finished"}
    return head | {"guards": [guard] * guards}


def test_the_oldest_go_when_the_store_is_full(monkeypatch):
    monkeypatch.setattr(jobs, "KEPT", 5)
    for number in (*range(8), 7):
        jobs.save(record(number))
    assert jobs.read() == [record(number) for number in range(3, 8)]


def test_a_record_that_cannot_be_written_is_read_back_with_its_messages(home):
    home.write_text("in the way")
    saved = record(0, finding("compile-failed", "why"))
    assert not jobs.save(saved) and jobs.read() == [saved]


def test_a_huge_record_is_cut_to_size_and_keeps_its_cause(home):
    jobs.save(record(0, *[finding("compile-failed", "x" * 9000)] * 30, guards=200))
    (path,) = (home / "jobs").iterdir()
    assert path.stat().st_size < jobs.LARGEST + 20
    assert jobs.read()[0]["guards"][0]["findings"][0]["id"] == "compile-failed"


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1, "job": "a", "guards": [7]}'])
def test_a_damaged_record_costs_only_itself(home, damage):
    for number in range(2):
        jobs.save(record(number))
    min((home / "jobs").iterdir()).write_bytes(damage)
    assert jobs.read() == [record(1)]


def test_the_command_says_which_fell_back_and_a_clients_id_stays_text(home, capsys):
    saved = [record(0, job="../\x1b[2J"), record(1, finding("compile-failed", "why"))]
    for one in saved:
        jobs.save(one)
    assert cli.main(["jobs"]) == 0
    first, second, total = capsys.readouterr().out.splitlines()
    assert "\x1b" not in first and "[compile-failed]" not in first and "[compile-failed]" in second
    assert total.endswith("2. Fell back or failed: 1.")
    assert cli.main(["jobs", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"jobs": saved}
    assert [path.name for path in home.iterdir()] == ["jobs"]


def test_a_reader_that_has_seen_enough_causes_no_traceback():
    jobs.save(
        *(
            {"job": "x" * 200 + str(n), "time": n, "state": "off", "outcome": "died", "guards": []}
            for n in range(900)
        )
    )
    done = subprocess.run(
        f"{sys.executable} {PACK} jobs | head -1", shell=True, capture_output=True, text=True
    )
    assert " died, off." in done.stdout and done.stderr == ""


def test_a_temporary_folder_goes_at_the_start_after_a_kill(tmp_path, monkeypatch):
    code = "from accelguard.store import scratch; print(scratch.folder(), flush=True); input()"
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=-1, stdout=-1, text=True, cwd=tmp_path
    ) as child:
        folder = Path(child.stdout.readline().strip())
        time.sleep(1.1)
        scratch.sweep()
        assert folder.is_dir()
        child.kill()
    scratch.sweep()
    assert not folder.parent.exists()

"""The records of jobs on disk, and `accelguard jobs`."""

import json

import pytest

from accelguard import cli
from accelguard.faults import finding
from accelguard.store import jobs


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

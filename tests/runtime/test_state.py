"""The state folder: shared, missing, read-only, damaged, and written by other releases."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from accelguard.runtime.guard import Guard
from accelguard.store import forget_all, journal, verdicts
from accelguard.store.verdicts import Subject, Verdict

KERNEL = Subject("test/kernel", "here", "The kernel")
GRAPH = Subject("test/graph", "here", "The graph")
BROKEN = Verdict("attention-kernel-failed", "It failed.", {"seconds": 0.5})
DAMAGE = [
    b"",
    b'{"format": 1, "fau',
    b"\0" * 99,
    b"\xff\xfe\x01",
    b"[]",
    b"[" * 10**5,
    b'{"format": 1, "fault": 7}',
]


def test_reading_a_missing_folder_does_not_make_it(home):
    assert Guard().recall(KERNEL) is None
    assert journal.earlier_crashes() == []
    assert forget_all() == 0
    assert not home.exists()


@pytest.mark.parametrize("blocked", ["", "verdicts", "journal", "crashes"])
def test_a_file_in_a_folders_place_costs_nothing(home, blocked):
    (home / blocked).parent.mkdir(exist_ok=True)
    (home / blocked).write_text("in the way")
    with journal.risky(KERNEL):
        verdicts.remember(KERNEL, BROKEN)
    assert Guard().recall(KERNEL) == BROKEN
    assert forget_all() == 1
    assert Guard().recall(KERNEL) is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_read_only_folder_still_tells_its_crash(start, home):
    start("with journal.risky(KERNEL): os.abort()").wait()
    for path in (home, *home.rglob("*")):
        path.chmod(0o555)
    # Permissions do not bind root, so the process gives up being root, inside the folder.
    # It reads the catalogue first, since the checkout may be closed to other users.
    process = start("""
        from pathlib import Path
        from accelguard.faults.catalogue import CATALOGUE
        list(CATALOGUE)
        os.chdir(state.home())
        state.home = Path
        if os.getuid() == 0:
            os.setuid(65534)
        with journal.risky(GRAPH):
            verdicts.remember(GRAPH, Verdict("compile-failed"))
        print(journal.recall(KERNEL).fault, verdicts.recall(GRAPH).fault, os.listdir())
    """)
    output, errors = process.communicate()
    assert output == "native-crash compile-failed ['journal']\n", errors


@pytest.mark.parametrize(
    "content", [*DAMAGE, b'{"format": 2, "fault": "", "evidence": "", "expires": 0}'], ids=len
)
def test_damaged_and_newer_files_are_set_aside(home, content):
    paths = [home / "verdicts" / f"{KERNEL.key}.json", home / "crashes" / f"{KERNEL.key}-0.json"]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    assert Guard().recall(KERNEL) is None
    assert [path.with_suffix(".aside").read_bytes() for path in paths] == [content, content]
    verdicts.remember(KERNEL, BROKEN)
    assert Guard().recall(KERNEL) == BROKEN


def test_a_fault_of_a_later_release_is_tried_again():
    verdicts.remember(KERNEL, Verdict("not-yet-invented"))
    assert Guard().recall(KERNEL) is None


def test_a_saved_format_1_folder_is_still_understood(home):
    shutil.copytree(Path(__file__).parent / "format_1", home)
    life = Guard()
    assert life.recall(Subject("test/probed", "here", "")) == BROKEN
    assert (life.recall(GRAPH).fault, life.recall(GRAPH).facts) == ("native-crash", [1, 16, 3, 60, 104])
    assert "Aborted" in life.recall(KERNEL).evidence
    assert not list(home.rglob("*.aside"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_kill_in_the_middle_of_a_write_keeps_the_old_verdict(start, home):
    verdicts.remember(KERNEL, BROKEN)
    # The system ends the process at the moment the file passes 1000 bytes.
    process = start("""
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        verdicts.remember(KERNEL, Verdict("", "x" * 5000))
    """)
    assert process.wait() < 0
    assert [path.stat().st_size for path in home.rglob("*.partial")] == [1000]
    assert verdicts.recall(KERNEL) == BROKEN
    forget_all()
    assert list((home / "verdicts").iterdir()) == []


def test_a_verdict_can_expire(monkeypatch):
    verdicts.remember(KERNEL, BROKEN, 60)
    assert verdicts.recall(KERNEL) == BROKEN
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert verdicts.recall(KERNEL) is None


def test_eight_processes_share_the_folder(start, home):
    start("with journal.risky(KERNEL): os.abort()").wait()
    source = """
        me = sys.argv[1]
        print("ready", flush=True)
        sys.stdin.readline()
        for turn in range(40):
            assert journal.recall(KERNEL).fault == "native-crash"
            with journal.risky(GRAPH):
                verdicts.remember(GRAPH, Verdict("", me * 20000))
                verdicts.remember(Subject(me, "here", ""), Verdict(facts=turn))
                seen = verdicts.recall(GRAPH).evidence
                assert seen == seen[0] * 20000
                assert journal.recall(GRAPH) is None
    """
    processes = [start(source, number) for number in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    assert [(process.stderr.read(), process.wait()) for process in processes] == [("", 0)] * 8
    assert [verdicts.recall(Subject(str(number), "here", "")).facts for number in range(8)] == [39] * 8
    assert [json.loads(path.read_text())["fault"] for path in home.glob("crashes/*")] == ["native-crash"]
    assert {path.suffix for path in home.rglob("*") if path.is_file()} == {".json"}


@pytest.mark.parametrize(
    ("trial", "again"),
    [
        ("'tests.runtime.trials:fail', {'message': '[Errno 28] No space left on device'}", True),
        (
            "'tests.runtime.trials:fail', {'message': 'g++: fatal error: Killed signal terminated program'}",
            True,
        ),
        (
            "'tests.runtime.trials:fail', {'message': 'fatal error: Python.h: No such file or directory'}",
            False,
        ),
    ],
    ids=["full disk", "killed compiler", "no headers"],
)
def test_a_failure_that_may_pass_is_tried_again_at_the_next_start(start, trial, again):
    source = f"""
        from accelguard.runtime.guard import Guard
        from accelguard.runtime.path import FastPath, TrialPlan
        for _ in range(2):
            verdict = Guard().admit(FastPath(GRAPH, "compile-failed"), TrialPlan({trial}, 60))
            print(bool(verdict.fault), bool(verdict.remembered), end=" ")
    """
    assert start(source).communicate() == ("True False True True ", "")
    assert start(source).communicate() == (f"True {not again} True True ", "")


def test_forgetting_keeps_the_timings_unless_they_are_asked_for():
    timings = Subject(f"{verdicts.TIMINGS}(1, 2)", "here", "")
    verdicts.remember(timings, Verdict(facts={"sage1": 0.5}))
    verdicts.remember(KERNEL, BROKEN)
    assert (forget_all(), verdicts.recall(KERNEL), verdicts.recall(timings).facts) == (
        1,
        None,
        {"sage1": 0.5},
    )
    assert (forget_all(timings=True), verdicts.recall(timings)) == (1, None)

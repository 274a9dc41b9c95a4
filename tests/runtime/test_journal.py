"""The crash journal, with processes that really die."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from accelguard.runtime.guard import Guard
from accelguard.store import exit_evidence, forget_all, journal
from accelguard.store.verdicts import Subject, Verdict, remember

KERNEL = Subject("test/kernel", "here", "The kernel")
GRAPH = Subject("test/graph", "here", "The graph")
DAY = 24 * 3600
SEGFAULT = "with journal.risky(KERNEL): faulthandler._sigsegv()"
# As in ComfyUI: the work is in a daemon thread, and the main thread returns on Ctrl+C.
WORKER = """
def work():
    with journal.risky(KERNEL):
        wait()
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=work, daemon=True).start()
try:
    time.sleep(120)
except KeyboardInterrupt:
    pass
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def recall(subject=KERNEL):
    return Guard().recall(subject)


def at_work(start):
    process = start(WORKER)
    assert process.stdout.readline() == "ready\n"
    return process


def kill(process):
    process.kill()
    process.wait()


@pytest.fixture
def days_pass(monkeypatch):
    def advance(days):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + days * DAY)

    return advance


@pytest.mark.parametrize(
    ("death", "words"), [("faulthandler._sigsegv()", "Segmentation fault"), ("os.abort()", "Aborted")]
)
def test_a_native_crash_is_explained_and_outweighs_a_passed_probe(start, death, words):
    remember(KERNEL, Verdict())
    start(f"def launch(): {death}\nwith journal.risky(KERNEL, [4, 2]): launch()").wait()
    (found,) = journal.earlier_crashes()
    assert (found.id, found.severity) == ("native-crash", "error")
    assert all(part in found.evidence for part in ("The kernel", words, "in launch"))
    assert "Forget remembered failures" in found.fix
    assert (recall().fault, recall().facts) == ("native-crash", [4, 2])
    assert recall(GRAPH) is None
    assert recall(Subject(KERNEL.name, "a new driver", KERNEL.label)) is None


def test_a_crash_is_announced_for_a_while_and_avoided_until_forgotten(start, days_pass):
    start(SEGFAULT).wait()
    days_pass(100)
    assert len(journal.earlier_crashes()) == 1
    assert recall().fault
    assert [found.severity for found in journal.earlier_crashes()] == ["warning"]
    days_pass(2)
    assert journal.earlier_crashes() == []
    days_pass(1000)
    assert recall().fault
    assert forget_all() == 1
    assert recall() is None


def test_a_block_that_ends_leaves_nothing_and_gives_the_hosts_trace_back(start, home, tmp_path):
    start("""
        faulthandler.enable(open("host.log", "w"))
        with journal.risky(KERNEL):
            pass
        try:
            with journal.risky(KERNEL):
                raise ValueError
        except ValueError:
            faulthandler._sigsegv()
    """).wait()
    assert "Segmentation fault" in (tmp_path / "host.log").read_text()
    assert list((home / "journal").iterdir()) == []
    assert journal.earlier_crashes() == []


def test_a_host_with_no_fault_handler_is_left_with_none(start):
    process = start("with journal.risky(KERNEL): pass\nprint(faulthandler.is_enabled())")
    assert process.communicate()[0] == "False\n"


@pytest.mark.parametrize(("indent", "guilty", "innocent"), [(2, KERNEL, GRAPH), (1, GRAPH, KERNEL)])
def test_of_nested_notes_the_innermost_is_blamed(start, indent, guilty, innocent):
    start(
        f"with journal.risky(GRAPH):\n with journal.risky(KERNEL):\n  pass\n{' ' * indent}os.abort()"
    ).wait()
    assert recall(guilty).fault == "native-crash"
    assert recall(innocent) is None


def test_a_running_process_is_no_crash_and_keeps_its_note_through_a_reset(start):
    process = at_work(start)
    assert journal.earlier_crashes() == []
    assert recall() is None
    assert forget_all() == 0
    kill(process)
    assert recall().fault == "ended-without-trace"


@posix
@pytest.mark.parametrize(
    ("name", "words", "status"),
    [("SIGINT", "Ctrl+C", 0), ("SIGHUP", "window", -1), ("SIGTERM", "SIGTERM", -15)],
)
def test_a_stop_is_named_and_bans_nothing(start, days_pass, name, words, status):
    process = start("signal.signal(signal.SIGHUP, signal.SIG_DFL)" + WORKER)
    process.stdout.readline()
    process.send_signal(getattr(signal, name))
    assert process.wait() == status
    (found,) = journal.earlier_crashes()
    assert found.severity == "info" and words in found.evidence
    assert recall() is None
    days_pass(2)
    assert journal.earlier_crashes() == []


def test_a_death_with_no_trace_is_avoided_next_time_and_never_for_good(start, days_pass):
    for days in (1, 7, 30, 30):
        kill(at_work(start))
        days_pass(50)  # However late the next run is.
        assert "left no trace" in recall().evidence
        days_pass(days - 0.1)
        assert recall().fault == "ended-without-trace"
        days_pass(0.2)
        assert recall() is None
    with journal.risky(KERNEL):
        pass
    assert forget_all() == 0


@pytest.mark.parametrize(
    ("then", "words"),
    [({"boot_id": "another boot"}, "power cut"), ({"memory_kills": -1}, "out-of-memory killer")],
)
def test_what_the_machine_did_since_is_told(start, home, then, words):
    """A test cannot cut the power or fill the RAM, so the note's record of the machine is set back."""
    kill(at_work(start))
    (path,) = home.glob("journal/*/note.json")
    note = json.loads(path.read_text())
    path.write_text(json.dumps({**note, "machine": {**note["machine"], **then}}))
    assert recall().fault == "ended-without-trace" and words in recall().evidence


def test_an_exception_that_windows_went_on_to_handle_is_not_the_crash():
    left = {**exit_evidence.marks(Path("missing")), "trace": "Windows fatal exception: code 0x8001010d\n"}
    assert exit_evidence.judge(left, exit_evidence.boot_now()).fault == "ended-without-trace"


@posix
def test_a_forked_worker_neither_hides_nor_excuses_its_parents_crash(start):
    process = start("""
        with journal.risky(KERNEL):
            workers = []
            for _ in range(2):
                if (pid := os.fork()) == 0:
                    time.sleep(60)
                    os._exit(0)
                workers.append(pid)
            time.sleep(0.5)
            os.kill(workers[0], signal.SIGTERM)
            os.waitpid(workers[0], 0)
            print(workers[1], flush=True)
            os.abort()
    """)
    survivor = int(process.stdout.readline())
    try:
        process.wait()
        assert recall().fault == "native-crash"
    finally:
        os.kill(survivor, signal.SIGKILL)


@pytest.mark.parametrize(
    "text",
    ['{"format": 1, "ti', '{"format": 2}', '{"format": 1, "time": 1, "machine": 3, "running": [{}]}', ""],
)
def test_a_damaged_or_newer_note_is_set_aside(start, home, text):
    kill(at_work(start))
    (path,) = home.glob("journal/*/note.json")
    path.write_text(text)
    assert journal.earlier_crashes() == []
    assert path.with_suffix(".aside").read_text() == text


def test_announcing_needs_no_torch(start):
    start(SEGFAULT).wait()
    process = start("print(len(journal.earlier_crashes()), 'torch' in sys.modules)")
    assert process.communicate()[0] == "1 False\n"

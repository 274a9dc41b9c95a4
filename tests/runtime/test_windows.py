"""Exit codes, file locks and the journal in a Windows Python."""

import json
import textwrap

import pytest

from support.wine import PACK, windows_path, wine  # noqa: F401

pytestmark = pytest.mark.wine

PRELUDE = f"""
import ctypes, faulthandler, json, os, runpy, subprocess, sys, time
runpy.run_path({windows_path(PACK / "__main__.py")!r})["load_pack"]()
from accelguard.runtime import background, causes
from accelguard.store import forget_all, journal
from accelguard.store.verdicts import Subject
KERNEL = Subject("test/kernel", "here", "The kernel")
"""
START = f"""
def start(body):
    no_dialog = "ctypes.windll.kernel32.SetErrorMode(0x8003)"
    source = {PRELUDE!r} + no_dialog + "\\nwith journal.risky(KERNEL): " + body
    return subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE)

def running(pid):
    handle, code = ctypes.windll.kernel32.OpenProcess(0x1000, False, pid), ctypes.c_ulong()
    ctypes.windll.kernel32.GetExitCodeProcess(handle, ctypes.byref(code))
    return code.value == 259
"""


@pytest.fixture
def windows(wine):  # noqa: F811
    def run(source):
        done = wine.run("-c", PRELUDE + START + textwrap.dedent(source))
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_exit_codes_are_decoded(windows):
    overflow, violation, fast_fail, real = windows("""
        trials = [("leave", {"code": code - 2**32}) for code in (0xC00000FD, 0xC0000005, 0xC0000409)]
        for trial, arguments in [*trials, ("violate", {})]:
            outcome = background.run("tests.runtime.trials:" + trial, arguments, timeout=60)
            verdict = causes.of_outcome(outcome, "vae-failed")
            print(json.dumps([verdict.fault, verdict.evidence]))
    """)
    assert overflow[0] == "stack-overflow-crash" and "3221225725 is 0xC00000FD" in overflow[1]
    assert fast_fail[0] == "native-crash" and "0xC0000409" in fast_fail[1]
    for fault, evidence in (violation, real):
        assert fault == "native-crash" and "access violation" in evidence


def test_the_journal_tells_a_crash_a_kill_and_a_living_process_apart(windows):
    clean, crashed, living, killed = windows("""
        def tell():
            print(json.dumps([f"{found.id} {found.evidence}" for found in journal.earlier_crashes()]))
            forget_all()

        start("pass").wait()
        tell()
        start("faulthandler._read_null()").wait()
        tell()
        process = start("print(flush=True); time.sleep(60)")
        process.stdout.readline()
        tell()
        process.kill()
        process.wait()
        tell()
    """)
    assert clean == living == []
    assert crashed[0].startswith("native-crash The kernel") and "access violation" in crashed[0]
    assert killed[0].startswith("ended-without-trace") and "cannot be told apart" in killed[0]


def test_a_child_that_hangs_or_crashes_leaves_no_process_behind(windows):
    assert windows("""
        os.makedirs(os.environ["ACCELGUARD_HOME"])
        pids = os.path.join(os.environ["ACCELGUARD_HOME"], "pids")
        for crash in (False, True):
            arguments = {"pids": pids, "then_crash": crash}
            outcome = background.run("tests.runtime.trials:hang", arguments, timeout=6)
            time.sleep(0.5)
            with open(pids) as file:
                print(json.dumps([outcome.status, *(running(int(pid)) for pid in file.read().split())]))
    """) == [["hung", False, False], ["crashed", False, False]]


def test_a_closed_window_is_a_stop(windows):
    """Wine has no window to close. This calls what Windows calls, in a new thread, when one is closed."""
    ((found,),) = windows("""
        close = "threading.Thread(target=ctypes.windll.kernelbase.CtrlRoutine, args=[2]).start()"
        start(f"import threading; {close}; time.sleep(20)").wait()
        print(json.dumps([f"{found.id} {found.evidence}" for found in journal.earlier_crashes()]))
    """)
    assert found.startswith("stopped-during-first-run") and "window" in found


def test_a_cache_with_a_space_gets_its_short_name_and_loses_a_library_cut_short(windows, tmp_path):
    ((alias, same, left),) = windows(f"""
        import _ssl, pathlib
        from accelguard.compile import cache
        folder = pathlib.Path({windows_path(tmp_path / "Ann Lee")!r})
        alias = os.environ[cache.VARIABLE] = cache.alias(str(folder))
        whole = pathlib.Path(_ssl.__file__).read_bytes()
        for name, length in (("whole", len(whole)), ("half", len(whole) // 2), ("head", 200)):
            (folder / f"{{name}}.pyd").write_bytes(whole[:length])
        cache.remove_damaged()
        print(json.dumps([alias, os.path.samefile(alias, folder), os.listdir(folder)]))
    """)
    assert " " not in alias and same and left == ["whole.pyd"]


def test_a_child_has_its_tasks_priority_loads_libraries_and_ends_with_its_parent(windows):
    priorities, echoed, left = windows("""
        from accelguard.runtime.path import TrialPlan
        plan = TrialPlan("tests.runtime.trials:identity", {}, 60, lane="a", shares="a")
        tasks = [background.Task(str(on), plan._replace(awaited=on)) for on in (False, True)]
        print(json.dumps([background.start(t).done.wait(60) and t.outcome.value[1] for t in tasks]))

        value = "\\u00e9\\r\\n\\x1a" * 10**5
        outcome = background.run("tests.runtime.trials:noisy", {"value": value}, timeout=60)
        print(json.dumps(outcome.value == value))

        os.makedirs(os.environ["ACCELGUARD_HOME"], exist_ok=True)
        pids = os.path.join(os.environ["ACCELGUARD_HOME"], "pids")
        parent = start(f"background.run('tests.runtime.trials:hang', dict(pids={pids!r}), timeout=90)")
        while parent.poll() is None and not os.path.exists(pids):
            time.sleep(0.1)
        parent.kill()
        time.sleep(2)
        with open(pids) as file:
            print(json.dumps([running(int(pid)) for pid in file.read().split()]))
    """)
    assert (priorities, echoed, left) == ([True, False], True, [False, False])

"""The supervisor and the restart in a portable build on Windows. A script stands in for ComfyUI's main.py."""

import json
import re

import pytest

from support.wine import PACK, wine  # noqa: F401

pytestmark = pytest.mark.wine

ARGUMENTS = ["--windows-standalone-build", "--output-directory", "my pictures\\\u56fe", "--x="]
# Each start notes how it was made, and then does the next thing of its plan.
MAIN = """
import ctypes, faulthandler, json, os, runpy, sys
runpy.run_path("ComfyUI/custom_nodes/AccelGuard/__main__.py")["load_pack"]()
from accelguard.runtime import supervisor
ctypes.windll.kernel32.SetErrorMode(0x8003)
with open("starts", "a+") as starts:
    print(json.dumps([sys.orig_argv[1:], supervisor.RESUME in os.environ]), file=starts)
    starts.seek(0)
    count = len(starts.readlines())
[{plan}][count - 1]()
"""


@pytest.fixture
def portable(wine, tmp_path):  # noqa: F811
    """A function that starts it, and gives its output and each start."""
    folder = tmp_path / "ComfyUI portable"
    windows = wine.embedded(folder)
    (folder / "ComfyUI/custom_nodes").mkdir(parents=True)
    (folder / "ComfyUI/custom_nodes/AccelGuard").symlink_to(PACK)

    def run(start, *plan):
        (folder / "ComfyUI/main.py").write_text(MAIN.format(plan=", ".join(plan)))
        done = start(windows, folder)
        return done, [json.loads(line) for line in (folder / "starts").read_text().splitlines()]

    return run


def as_documented(windows, folder):
    (line,) = re.findall(r"python_embeded.* supervise .*", (PACK / "docs/recovery.md").read_text("utf-8"))
    (folder / "run_nvidia_gpu.bat").write_bytes(f"{line}\r\n".encode())
    return windows.batch(folder / "run_nvidia_gpu.bat")


def test_the_documented_line_restarts_after_a_crash_an_abort_and_a_lost_gpu_but_not_after_an_error(portable):
    plan = "faulthandler._read_null", "os.abort", "supervisor.start_again", "lambda: sys.exit(1)"
    done, starts = portable(as_documented, *plan)
    command = ["-s", "ComfyUI\\main.py", "--windows-standalone-build"]
    assert starts == [[command, False], *[[command, True]] * 3], done.stdout + done.stderr
    assert "0xC0000005" in done.stdout and "Restarts left: 2." in done.stdout


def test_the_supervisor_stops_at_its_limit(portable):
    done, starts = portable(as_documented, *["faulthandler._read_null"] * 9)
    assert len(starts) == 6 and "limit of restarts" in done.stdout


def test_a_restart_with_no_supervisor_keeps_the_flags_and_the_arguments(portable):
    command = ["-s", "-X", "utf8", "ComfyUI\\main.py", *ARGUMENTS]
    _, starts = portable(
        lambda windows, folder: windows.run(*command, cwd=folder), "supervisor.start_again", "int"
    )
    assert starts == [[command, False]] * 2

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from accelguard.cli import main
from accelguard.diagnostics.explain import MAX_BYTES
from support.logs import LOGS

# Isolated and without site-packages: explain must work where nothing is installed.
COMMAND = [sys.executable, "-I", "-S", str(Path(__file__).resolve().parents[2]), "explain"]


def test_json_from_standard_input():
    ran = subprocess.run(
        [*COMMAND, "-", "--json"], input=LOGS["triton-key"].encode("utf-16"), capture_output=True
    )
    data = json.loads(ran.stdout)
    assert (ran.returncode, data["schema"], data["findings"][0]["id"]) == (1, 1, "triton-torch-mismatch")
    assert list(data["findings"][0]) == ["id", "severity", "title", "evidence", "impact", "fix"]


@pytest.mark.parametrize(
    ("log", "options", "status", "said"),
    [
        (LOGS["missing-cv2"], [], 0, "knows no fault"),
        ("", [], 0, "empty"),
        (LOGS["cache-size-limit"], [], 0, "WARNING: "),
        (LOGS["gcc-python-h"], [], 1, "sudo apt install python3.10-dev"),
        (LOGS["gcc-python-h"], ["--markdown"], 1, "### Error: "),
    ],
)
def test_a_file(tmp_path, capsys, log, options, status, said):
    (tmp_path / "log").write_text(log, encoding="utf-8")
    assert main(["explain", str(tmp_path / "log"), *options]) == status
    assert said in capsys.readouterr().out


@pytest.mark.parametrize(("name", "said"), [("absent", "Could not read"), (".", "folder"), ("big", "32 MB")])
def test_unreadable_input(tmp_path, capsys, name, said):
    with open(tmp_path / "big", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert main(["explain", str(tmp_path / name), "--json"]) == 2
    printed = capsys.readouterr()
    assert said in printed.err and not printed.out


def test_a_pipe_that_stays_open_is_refused_at_the_limit():
    with subprocess.Popen(
        [*COMMAND, "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as process:
        with contextlib.suppress(OSError):
            process.stdin.write(b"a" * (MAX_BYTES + 1))
        assert process.wait(60) == 2
        assert b"32 MB" in process.stderr.read()

"""A real Windows Python and triton-windows, under Wine. docs/wine.md says how to set them up."""

import json
import re
import shutil

import pytest

from support.doctor import Result
from support.wine import windows_path

pytestmark = [pytest.mark.wine, pytest.mark.slow]

# What Triton does before its first kernel: build its own cuda_utils.c. No GPU is needed to fail at that.
FIRST_KERNEL = """
import os, triton.backends.nvidia.driver as driver
from triton.runtime.build import compile_module_from_src
source = open(os.path.join(driver.dirname, "driver.c"), encoding="utf-8").read()
compile_module_from_src(source, "cuda_utils", include_dirs=driver.include_dirs)
"""
LAUNCHER = """
from accelguard.runtime import background
print(background.run("compile.triton_trials:launcher", timeout=120).status)
"""


@pytest.fixture
def portable(wine, tmp_path):
    return wine.embedded(tmp_path / "AI Tools")


def test_the_embedded_python_fails_is_diagnosed_and_is_cured_by_the_fix(wine, portable, tmp_path):
    failed = portable.run("-c", FIRST_KERNEL)
    shown = failed.stderr.strip().splitlines()[-1]
    assert "tcc.exe" in shown and "cuda_utils.c" in shown and "Python.h" not in shown

    (tmp_path / "error.txt").write_text(shown, encoding="utf-16")
    explained = portable.command("explain", windows_path(tmp_path / "error.txt"), "--json")
    assert json.loads(explained.stdout)["findings"][0]["id"] == "python-headers-missing"

    result = Result(portable.command("doctor", "--json"))
    assert (result.status, result.ids) == (1, ["python-headers-missing"])
    found = result.findings["python-headers-missing"]
    assert "include file 'Python.h' not found" in found["evidence"]
    assert "3.12" in found["fix"] and r"AI Tools\python_embeded" in found["fix"]
    assert "portable" in result.facts["Python"]
    assert result.checks["assemble through ptxas"] == "ok"
    assert result.checks["compile with Inductor on cpu"] == "skipped"

    shutil.copytree(wine.python.parent / "include", portable.python.parent / "include")
    half = Result(portable.command("doctor", "--quick", "--json")).findings["python-headers-missing"]
    assert "python312.lib" in half["evidence"] and "Python.h" not in half["evidence"]
    shutil.copytree(wine.python.parent / "libs", portable.python.parent / "libs")
    assert portable.script(LAUNCHER).stdout.strip() == "ok"
    assert Result(portable.command("doctor", "--quick", "--json")).status == 0


def test_one_windows_python_examines_another(wine, portable):
    folder = windows_path(portable.python.parent.parent)
    result = Result(wine.command("doctor", "--quick", "--json", "--python", folder))
    assert result.ids == ["python-headers-missing"]


def test_the_printed_command_runs_in_the_command_prompt(portable):
    source = (
        "import subprocess; from accelguard.faults import Machine, shell\n"
        "subprocess.run(shell.python(Machine.here()) + ' -V', shell=True)"
    )
    assert re.match(r"Python 3\.", portable.script(source, env={"PROMPT": "$P$G"}).stdout)


def test_a_stack_overflow_on_import_is_named_by_its_exit_code(wine, tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text(
        "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC00000FD)"
    )
    result = Result(wine.command("doctor", "--json", env={"PYTHONPATH": windows_path(tmp_path)}))
    assert result.ids == ["stack-overflow-crash"]
    assert result.checks["build Triton's launcher"] == "ok"


def test_gpus_and_the_watchdog_are_read_from_the_registry(wine):
    """Values in Wine's own registry stand in for a driver's, and are removed again."""
    source = r"""
import json, winreg
from accelguard.diagnostics import collect
def key(path):
    return winreg.CreateKeyEx(winreg.HKEY_LOCAL_MACHINE, path, 0, winreg.KEY_ALL_ACCESS)
card = r"SOFTWARE\AccelGuardTest\0000"
values = [
    (card, "DriverDesc", winreg.REG_SZ, "NVIDIA GeForce RTX 5090"),
    (card, "DriverVersion", winreg.REG_SZ, "32.0.15.7602"),
    (card, "MatchingDeviceId", winreg.REG_SZ, r"PCI\VEN_10DE&DEV_2B85"),
    (r"HARDWARE\DEVICEMAP\VIDEO", r"\Device\Video9", winreg.REG_SZ, "\\Registry\\Machine\\" + card),
    (r"SYSTEM\CurrentControlSet\Control\GraphicsDrivers", "TdrDelay", winreg.REG_DWORD, 60),
]
try:
    for path, name, kind, value in values:
        winreg.SetValueEx(key(path), name, 0, kind, value)
    facts = collect.facts_as_json(quick=False)
finally:
    for path, name, *_ in values:
        winreg.DeleteValue(key(path), name)
print(json.dumps(facts))
"""
    done = wine.script(source)
    assert done.returncode == 0, done.stderr
    facts = json.loads(done.stdout)
    assert [(gpu["arch"], gpu["driver"]) for gpu in facts["gpus"]] == [("sm120", "576.02")]
    assert (facts["watchdog"]["seconds"], facts["gaps"]) == (60, {})
    assert 0 < facts["memory"]["available"] <= facts["memory"]["total"]


def test_reset_runs_on_the_embedded_python(portable):
    assert portable.command("reset").stdout.startswith("Forgot 0 ")

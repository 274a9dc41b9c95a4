import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from accelguard.faults import CATALOGUE, Machine, decode_exit, finding
from support.logs import CASES

ROOT = Path(__file__).resolve().parents[2]
MACHINES = [
    Machine(),
    Machine("windows", r"C:\My AI\python.exe", "portable", "3.13.1", "powershell", torch="2.6.0+cu126"),
    Machine("linux", "/v/bin/python", "venv", "3.12.1", "posix", True, "2.9.1", "3.5.1", "1.0.5", "nvidia"),
    Machine("windows", gpu_vendor="amd", gpu_arch="gfx1151", torch="2.10.0a0+rocm7.10"),
    Machine("macos", gpu_vendor="apple"),
    Machine("linux", gpu_vendor="intel"),
    Machine(torch="unknown", triton="?", gpu_arch="sm", driver="n/a", python_version="3"),
]


def test_every_labelled_id_is_in_the_catalogue_with_its_own_title():
    assert {case["fault"] for case in CASES} - {"none"} <= set(CATALOGUE)
    titles = [fault.title for fault in CATALOGUE.values()]
    assert len(set(titles)) == len(titles)


def test_no_id_is_in_the_catalogue_twice():
    files = (ROOT / "faults/entries").glob("[a-z]*.py")
    modules = [importlib.import_module(f"accelguard.faults.entries.{file.stem}") for file in files]
    assert sorted(fault.id for module in modules for fault in module.FAULTS) == sorted(CATALOGUE)


def test_signs_are_written_for_folded_text():
    for fault in CATALOGUE.values():
        assert set(fault.follows) <= set(CATALOGUE), fault.id
        for sign in fault.signs:
            assert sign.words, fault.id
            for words in sign.words:
                assert (words == words.lower() or not words.isascii()) and "\\" not in words
            for pattern in (sign.line, sign.frames, sign.near, sign.unless, sign.unless_near, sign.setup):
                re.compile(pattern)
                assert not re.search(r"(?<!\\)[A-Z]|\\\\", pattern), (fault.id, pattern)


@pytest.mark.parametrize("machine", MACHINES)
def test_every_fault_has_a_fix_on_every_machine(machine):
    for fault_id in CATALOGUE:
        fix = finding(fault_id, "", machine).fix
        assert fix.strip() and "None" not in fix, fault_id
        assert all(line.startswith("    ") for line in fix.split("\n") if " -m pip " in line), fault_id


def test_the_page_of_faults_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "faults_doc.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "run scripts/faults_doc.py"


def test_the_catalogue_and_this_machine_need_no_heavy_library():
    code = (
        "import sys; from accelguard.faults import Machine; here = Machine.here();"
        "print(here.python == sys.executable, {'torch', 'triton', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True set()"


def test_this_machine_survives_a_half_imported_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", object())
    assert Machine.here().python == sys.executable


@pytest.mark.parametrize(
    ("status", "fault"),
    [
        *((status, "stack-overflow-crash") for status in (3221225725, -1073741571, "0xc00000fd", "C00000FD")),
        *((status, "native-crash") for status in (3221225477, "-1073741819", -11, 139, 245, -6, 134)),
        *((status, "ram-exhausted") for status in (-9, 137, 0xC0000017)),
        *((status, None) for status in (0, 1, 9, 11, 255, -1, 4294967295, -15, 130, 0xC000013A, 2**40, "x")),
    ],
)
def test_exit_statuses(status, fault):
    ended = decode_exit(status)
    assert (ended and ended.fault) == fault

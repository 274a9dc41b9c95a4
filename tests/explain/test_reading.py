"""Advice reads the log: its flags, its versions and its card. And its commands outlast redaction."""

import re
import subprocess
from dataclasses import replace

import pytest

from accelguard.diagnostics.explain import explain
from accelguard.diagnostics.report import findings_as_data
from accelguard.faults import CATALOGUE, Machine, finding
from support.logs import LOGS

LINUX = Machine("linux", "/v/bin/python", "venv", "3.12.1", "posix", torch="2.9.1+cu128", gpu_vendor="nvidia")
PROPOSED = r"(?i)(?<!without )start (?:comfyui|it) with `(--[\w-]+)"


def commands(fix):
    return [line.strip() for line in fix.split("\n") if line.startswith("    ")]


def test_no_flag_that_is_set_is_proposed():
    seen = set()
    for fault in CATALOGUE:
        for flag in set(re.findall(PROPOSED, finding(fault, "", LINUX).fix)) - {"--cpu"}:
            seen.add(flag)
            assert flag not in re.findall(PROPOSED, finding(fault, "", replace(LINUX, flags=(flag,))).fix), (
                fault
            )
    assert len(seen) > 5
    log = "python main.py --disable-pinned-memory --listen\n" + LOGS["wan22-read-file-slice"]
    assert re.findall(PROPOSED, explain(log).findings[0].fix) == ["--disable-async-offload"]


@pytest.mark.parametrize("vendor", ["amd", "intel", "apple"])
def test_no_cuda_build_is_installed_for_another_card(vendor):
    machine = replace(
        LINUX, gpu_vendor=vendor, torch="2.9.1", system="macos" if vendor == "apple" else "linux"
    )
    lines = [line for fault in CATALOGUE for line in commands(finding(fault, "", machine).fix)]
    assert len(lines) > 10 and [line for line in lines if re.search(r"\bcu1\d\d|SageAttention", line)] == []


def test_no_version_that_is_installed_is_proposed():
    log = "pytorch version: 2.9.1+cu128\ntriton version: 3.5.1\n/v/lib/python3.12/site-packages\n"
    fix = explain(log + "ModuleNotFoundError: No module named 'triton'").findings[0].fix
    assert "installed already" in fix and not commands(fix)


def test_an_unknown_failure_names_its_pack():
    assert "belongs to ComfyUI-QwenImageLoraLoader" in explain(LOGS["ctl-pack-nameerror"]).note


@pytest.mark.parametrize(
    "machine",
    [LINUX, Machine("windows", r"D:\AI\python.exe", shell="cmd"), Machine("windows", shell="powershell")],
)
def test_redaction_changes_none_of_the_packs_own_commands(machine):
    for fault in CATALOGUE:
        found = finding(fault, "", machine)
        assert commands(findings_as_data([found])[0]["fix"]) == commands(found.fix), fault
        if machine is LINUX:
            subprocess.run(["sh", "-n"], input="\n".join(commands(found.fix)), text=True, check=True)

"""A machine with no C++ compiler is told how to get one, and CXX is blamed only where it is set."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from accelguard.diagnostics.explain import explain
from accelguard.faults import Machine, finding
from support.doctor import posix_only, run

COMPILE = "import torch; torch.compile(lambda x: x.sin() + 1)(torch.ones(4))"


def advice(fix):
    return {"blames CXX": "CXX names a compiler" in fix, "installs": "g++" in fix or "BuildTools" in fix}


@posix_only
@pytest.mark.slow
def test_the_check_with_no_cxx_compiler_on_the_path_and_no_cxx(tmp_path):
    for tool in ("gcc", "as", "ld"):  # With no C compiler either, the check stops at that.
        (tmp_path / tool).symlink_to(shutil.which(tool))
    findings = json.loads(run(sys.executable, "--json", PATH=tmp_path).stdout)["findings"]
    (found,) = (found for found in findings if found["id"] == "cxx-compiler-missing")
    assert advice(found["fix"]) == {"blames CXX": False, "installs": True}


@posix_only
@pytest.mark.slow
def test_explain_of_a_real_failure_with_no_compiler_on_the_path_and_no_cxx(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "CXX"}
    env |= {"PATH": str(tmp_path), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    log = subprocess.run([sys.executable, "-c", COMPILE], env=env, capture_output=True, text=True).stderr
    found = explain(log).findings[0]
    assert found.id == "cxx-compiler-missing"
    assert advice(found.fix) == {"blames CXX": False, "installs": True}


SEARCHED = "InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx: "


@pytest.mark.parametrize("system", ["linux", "windows"])
@pytest.mark.parametrize(
    ("evidence", "named"),
    [
        (f"{SEARCHED}(None, 'g++')", False),
        (f"{SEARCHED}(None, 'g++-12', 'g++-11', 'g++-10', 'clang++', 'g++', 'g++.par')", False),  # torch 2.0
        (f"{SEARCHED}(None, 'g", False),  # cut short
        ("InvalidCxxCompiler: Compiler: cl is not found.", False),
        ("RuntimeError: Compiler: icx is not found.", False),  # Inductor's own choice for Intel's GPUs
        ("no C++ compiler was found (tried cl.exe)", False),
        (f"{SEARCHED}(None, '/nowhere/g++')", True),
        (f"{SEARCHED}('g++-13',)", True),
        (r"InvalidCxxCompiler: Compiler: C:\Program Files (x86)\VC\cl.exe is not found.", True),
        ("no C++ compiler was found (tried ./g++)", True),
    ],
)
def test_cxx_is_blamed_only_for_a_name_that_torch_would_not_choose(evidence, named, system):
    fix = finding("cxx-compiler-missing", evidence, Machine(system)).fix
    assert advice(fix) == {"blames CXX": named, "installs": not named}

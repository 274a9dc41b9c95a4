"""Faults made for real, in environments of the tests' own, and found through the command line."""

import os
import re
import signal
import sys
from importlib.metadata import version

import pytest

from accelguard.runtime import background
from accelguard.store import verdicts
from accelguard.store.verdicts import Subject, Verdict
from support.comfy import sage_release
from support.doctor import OWN_SITE, posix_only, run, script

pytestmark = posix_only

SILENT_PTXAS = 'if [ "$1" = --version ]; then echo "Cuda compilation tools, release 12.8"; else exit 255; fi'
SEGFAULT = "import ctypes; ctypes.string_at(0)"
LAUNCHER, PTXAS = "build Triton's launcher", "assemble through ptxas"


@pytest.fixture
def with_triton(environment):
    """The real Triton. With no torch beside it, the slow probes are skipped."""
    environment.borrow("triton", "triton-*.dist-info")
    return environment


@pytest.fixture
def with_torch(environment):
    """The real torch, as on a CPU-only machine with no Triton and no Sage."""
    environment.borrow("*", but=("triton", "sageattention", "__editable__", "accelguard"))
    return environment


def test_no_torch_is_one_finding_with_this_python_in_its_fix(environment):
    result = environment.doctor()
    assert (result.status, result.ids) == (1, ["torch-missing"])
    assert re.search("/Comfy UI/bin/python['\"] -m pip install", result.findings["torch-missing"]["fix"])
    assert result.checks["run a 3D convolution on cpu"] == "skipped"


def test_a_torch_that_crashes_on_import_is_a_finding_and_the_rest_go_on(with_triton):
    # The release that suits the real Triton.
    with_triton.plant_torch(f"{version('torch').partition('+')[0]}+cpu", source=SEGFAULT)
    result = with_triton.doctor()
    assert (result.status, result.ids) == (1, ["native-crash"])
    found = result.findings["native-crash"]
    assert "import torch" in found["evidence"] and f"signal {int(signal.SIGSEGV)}" in found["evidence"]
    assert "pip install --force-reinstall torch" in found["fix"]
    assert (result.checks["import torch"], result.checks[LAUNCHER], result.checks[PTXAS]) == (
        "crashed",
        "ok",
        "ok",
    )
    assert "[1/" in result.progress


def test_a_torch_that_hangs_is_ended(environment):
    environment.plant_torch("2.14.1+cpu", source="import time; time.sleep(600)")
    result = environment.doctor(ACCELGUARD_PROBE_TIMEOUT=2)
    assert (result.status, result.ids) == (1, ["probe-hung"])


def test_a_torch_that_raises(environment):
    environment.plant_torch("2.14.1+cpu", source="raise ValueError('half installed')")
    assert "half installed" in environment.doctor().findings["torch-broken"]["evidence"]


def test_a_ptxas_that_fails_in_silence(with_triton, tmp_path):
    result = with_triton.doctor(TRITON_PTXAS_PATH=script(tmp_path / "ptxas", SILENT_PTXAS))
    assert result.ids == ["torch-missing", "ptxas-failed"]
    assert (result.checks[LAUNCHER], result.checks[PTXAS]) == ("ok", "failed")


@pytest.mark.parametrize("setting", [{"PATH": "/nonexistent"}, {"CC": "/nonexistent/gcc"}])
def test_no_c_compiler_is_foreseen_and_confirmed(with_triton, setting):
    for mode in (["--quick"], []):
        assert with_triton.doctor(*mode, **setting).ids == ["torch-missing", "c-compiler-missing"]


def test_a_compiler_that_cannot_find_the_headers(with_triton, tmp_path):
    without_includes = 'for a; do shift; case "$a" in -I*) ;; *) set -- "$@" "$a";; esac; done; exec gcc "$@"'
    result = with_triton.doctor(CC=script(tmp_path / "cc", without_includes))
    assert result.ids == ["torch-missing", "launcher-failed"]
    assert "Python.h" in result.findings["launcher-failed"]["evidence"]


def test_fp8_is_refused_by_the_real_triton_before_sm89():
    def assemble(capability):
        arguments = {"capability": capability, "dtype": "fp8e4nv"}
        return background.run("compile.triton_trials:assemble", arguments, timeout=120)

    assert "fp8e4nv" in assemble(86).output
    assert assemble(120).value["target"] == "sm120"


def test_sage_without_triton(environment):
    environment.plant_torch("2.7.1+cu128", "12.8")
    environment.borrow("sageattention*")
    result = environment.doctor("--quick")
    assert result.ids == ["triton-missing"] and "triton==3.3.*" in result.findings["triton-missing"]["fix"]
    assert result.checks["import sageattention"] == "skipped"


def test_the_real_sage_1_0_5_is_warned_of(with_torch):
    with_torch.borrow("triton", "triton-*.dist-info")
    assert with_torch.doctor("--quick", PYTHONPATH=sage_release("1.0.5")).ids == ["sage-dtype"]


def test_two_tritons_in_one_folder(with_triton):
    with_triton.record("triton-windows", "3.3.1.post19")
    found = with_triton.doctor("--quick").findings["install-doubled"]
    assert "3.3.1.post19" in found["evidence"] and "uninstall -y triton triton-windows" in found["fix"]


def test_a_copy_that_hides_the_installed_one_takes_the_blame(with_triton, tmp_path):
    (tmp_path / "stray").mkdir()
    (tmp_path / "stray/triton.py").write_text("raise ValueError('a script of the same name')")
    result = with_triton.doctor(PYTHONPATH=tmp_path / "stray")
    assert result.ids == ["torch-missing", "install-shadowed"]
    assert "stray/triton.py" in result.findings["install-shadowed"]["fix"]
    assert result.checks[LAUNCHER] == "skipped"


def test_the_same_folder_twice_on_the_path_is_not_a_second_install(with_triton, tmp_path):
    (tmp_path / "link").symlink_to(with_triton.site)
    assert with_triton.doctor("--quick", PYTHONPATH=tmp_path / "link").ids == ["torch-missing"]


def test_what_a_broken_removal_leaves(environment):
    environment.plant_torch("2.7.1+cpu")
    (environment.site / "triton/runtime").mkdir(parents=True)
    environment.record("xformers", "0.0.31")
    result = environment.doctor("--quick")
    assert result.ids == ["install-incomplete"] * 2


def test_a_torchvision_of_another_release_is_found_from_its_record(environment):
    environment.plant_torch("2.7.1+cu128", "12.8")
    environment.plant("torchvision", "0.21.0", "", "Requires-Dist: numpy", "Requires-Dist: torch (==2.6.0)")
    assert "torchvision==0.22.1" in environment.doctor("--quick").findings["torch-family-mismatch"]["fix"]


def test_cache_folders_that_cannot_be_used(with_triton, tmp_path):
    (tmp_path / "file").write_text("")
    result = with_triton.doctor("--quick", TRITON_CACHE_DIR=tmp_path / "file/cache")
    assert "file/cache" in result.findings["cache-not-writable"]["evidence"]
    result = with_triton.doctor("--quick", ACCELGUARD_HOME=tmp_path / "file")
    assert result.ids == ["torch-missing", "state-not-writable"]


def test_an_empty_library_in_the_cache(with_triton, tmp_path):
    empty = tmp_path / "triton/ABC/cuda_utils.so"
    empty.parent.mkdir(parents=True)
    empty.touch()
    assert with_triton.doctor("--quick").ids == ["torch-missing"], "another process may still be writing it"
    os.utime(empty, (0, 0))
    assert "cuda_utils.so" in with_triton.doctor("--quick").findings["compile-cache-corrupt"]["evidence"]


def test_an_earlier_crash_from_the_journal_is_shown(environment):
    source = (
        "from accelguard.store import journal, verdicts\n"
        f"with journal.risky(verdicts.Subject('vae', 'here', 'WanVAE encode')):\n    {SEGFAULT}"
    )
    os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-I", "-c", source])
    assert "WanVAE encode" in environment.doctor("--quick").findings["native-crash"]["evidence"]


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("echo 'NVIDIA GeForce RTX 5090, 576.02, 32607, 12.0'", "torch-arch-missing"),
        ('case "$1" in *compute_cap*) exit 2;; esac; echo "Tesla T4, 470.57.02, [N/A]"', "driver-too-old"),
    ],
)
def test_gpus_are_read_from_nvidia_smi(environment, tmp_path, answer, fault):
    """A script stands in for the driver's program, on a machine with no such GPU."""
    environment.plant_torch("2.6.0+cu126", "12.6")
    script(tmp_path / "bin/nvidia-smi", answer)
    assert environment.doctor("--quick", PATH=tmp_path / "bin", CUDA_VISIBLE_DEVICES=None).ids == [fault]


def test_another_python_is_examined_and_not_this_one(with_triton):
    done = run(sys.executable, "--python", with_triton.folder, "--verbose")
    assert done.returncode == 1 and "[torch-missing]" in done.stdout
    assert f"ok      {LAUNCHER}" in done.stdout and str(OWN_SITE) not in done.stdout


@pytest.mark.slow
def test_a_missing_cxx_compiler_and_a_broken_library_with_the_real_torch(with_torch):
    with_torch.plant("flash_attn", "2.8.0", "import os; os.abort()")
    result = with_torch.doctor(CXX="/nonexistent/g++")
    assert result.ids == ["native-crash", "cxx-compiler-missing"]
    assert "uninstall -y flash-attn" in result.findings["native-crash"]["fix"]
    assert result.checks["run a 3D convolution on cpu"] == "ok"


def test_a_cpu_only_machine_gets_no_noise(with_torch):
    result = with_torch.doctor("--quick", PATH="/nonexistent")
    assert (result.status, result.ids, set(result.checks.values())) == (0, [], {"ok"})


@pytest.mark.slow
def test_every_trial_passes_on_a_healthy_machine_and_clears_what_it_disproves(cache):
    # Kept between runs for Inductor's own set-up. The probe's function is new each time, and is always built.
    warm = cache.mkdir("doctor-inductor")
    stale, standing = (Subject(name, "here", "") for name in ("compile/toolchain", "compile/SomeBlock"))
    for subject in (stale, standing):
        verdicts.remember(subject, Verdict("python-headers-missing", "from before the user's repair"))
    done = run(sys.executable, "--verbose", TRITON_INTERPRET=1, TORCHINDUCTOR_CACHE_DIR=warm)
    assert (verdicts.recall(stale), bool(verdicts.recall(standing))) == (None, True)
    assert done.returncode == 0 and "No problem found" in done.stdout, done.stdout
    for name in (
        "import sageattention",
        LAUNCHER,
        PTXAS,
        "compile with Inductor",
        "run the attention kernel",
    ):
        assert f"ok      {name}" in done.stdout

import shlex

import pytest

from accelguard.faults import Machine, builds, finding, shell


@pytest.mark.parametrize(
    ("arch", "driver", "tag"),
    [
        ("sm120", "", "cu130"),
        ("sm120", "576.02", "cu128"),
        ("sm120", "560.94", "cu130"),
        ("sm121", "576.02", "cu130"),
        ("sm86", "560.94", "cu126"),
        ("sm86", "581.15", "cu130"),
        ("sm61", "581.15", "cu126"),
    ],
)
def test_torch_fits_the_gpu_and_the_driver(arch, driver, tag):
    fix = finding("torch-arch-missing", "", Machine("linux", gpu_arch=arch, driver=driver)).fix
    assert f"/whl/{tag}" in fix
    assert ("driver 580" in fix) == (tag == "cu130" and driver < "580")


@pytest.mark.parametrize(
    ("system", "torch", "wanted"),
    [
        ("windows", "2.7.1+cu128", '"triton-windows==3.3.*"'),
        ("windows", "2.11.0+cu130", '"triton-windows==3.6.*"'),
        ("linux", "2.8.0.dev20250405+cu128", '"triton==3.4.*"'),
        ("windows", "2.3.1+cu121", "Update torch first"),
        ("macos", "2.9.0", "does not exist for macOS"),
    ],
)
def test_triton_fits_the_torch(system, torch, wanted):
    assert wanted in finding("triton-torch-mismatch", "", Machine(system, torch=torch)).fix


def test_the_triton_table_agrees_with_the_installed_torch():
    from importlib import metadata

    pytest.importorskip("triton")
    pins = [need for need in metadata.requires("torch") if need.startswith("triton")]
    if not pins:
        pytest.skip("only torch for Linux names its Triton")
    assert f"={builds.triton_for(metadata.version('torch'))}." in pins[0]


def test_companions_fit_the_torch_and_leave_it_alone():
    fix = finding("torch-family-mismatch", "", Machine("linux", torch="2.7.1+cu128")).fix
    assert "--no-deps torchvision==0.22.1 torchaudio==2.7.1 --index-url" in fix and "/cu128" in fix


def test_the_python_is_quoted_for_its_shell():
    path = r"D:\Ann's AI\python.exe"
    assert shell.python(Machine(python=path, shell="cmd", python_kind="portable")) == f'"{path}" -s'
    assert shell.python(Machine(python=path, shell="powershell")) == r"& 'D:\Ann''s AI\python.exe'"
    path = "/srv/Ann's $AI/bin/python"
    assert shlex.split(shell.python(Machine(python=path, shell="posix"))) == [path]


def test_a_card_that_sage_cannot_serve_is_not_told_to_install_it():
    fix = finding("sage-arch-unsupported", "", Machine("windows", gpu_name="NVIDIA GeForce GTX 1080")).fix
    assert "sdpa" in fix and "pip" not in fix


def test_the_watchdog_under_wsl_is_windows_own():
    assert "TdrDelay" in finding("gpu-watchdog-timeout", "", Machine("linux", wsl=True)).fix
    assert "TdrDelay" not in finding("gpu-watchdog-timeout", "", Machine("linux")).fix


@pytest.mark.parametrize(
    ("torch", "pins"),
    [
        ("2.0.1", "torchvision==0.15.2 torchaudio==2.0.2"),
        ("2.12.1", "torchvision==0.27.1 torchaudio"),
        ("2.15.0", '"torchvision==0.29.*" torchaudio'),
    ],
)
def test_companions_that_do_not_follow_the_numbers_of_torch(torch, pins):
    assert pins in builds.install_companions(Machine("linux", torch=torch))


def test_only_the_sage_wheels_for_windows_serve_turing():
    assert "woct0rdho" in builds.install_sage(Machine("windows", gpu_arch="sm75"))
    assert "pip" not in builds.install_sage(Machine("linux", gpu_arch="sm75"))


@pytest.mark.parametrize(
    ("system", "variable"), [("windows", "TRITON_PTXAS.EXE_PATH"), ("linux", "TRITON_PTXAS_BLACKWELL_PATH")]
)
def test_ptxas_is_set_through_the_variable_that_this_triton_reads(system, variable):
    assert variable in finding("ptxas-too-old", "", Machine(system, triton="3.6.0", gpu_arch="sm121")).fix

"""One change at a time to a healthy machine's snapshot. Snapshots stand in for GPUs that are not at hand."""

import sys

import pytest

from accelguard.diagnostics.rules import judge
from accelguard.diagnostics.snapshot import (
    Answer,
    Folder,
    Gpu,
    Library,
    Model,
    Tool,
    TorchBuild,
    Trial,
)
from accelguard.faults import Verdict
from support.doctor import load, skipped, verdicts

GB = 2**30
RX_7900 = Gpu("amd", "AMD Radeon RX 7900 XTX", "gfx1100", 24 * GB, "32.0")
OFFICE = Gpu("intel", "Intel(R) UHD Graphics 770", driver="31.0")


@pytest.fixture
def tried():
    """An RTX 3090 with torch 2.6.0+cu126 and Triton 3.2, on which every probe passed."""
    snapshot = load("wsl-3090")
    snapshot.watchdog.resets = 0
    return snapshot


@pytest.fixture
def quick(tried):
    tried.trials.clear()
    return tried


def add(snapshot, module, version, **facts):
    snapshot.libraries[module] = Library(version, module, "/site", f"/site/{module}/__init__.py", **facts)


def rebuild(snapshot, version, **build):
    snapshot.libraries["torch"].version, snapshot.torch_build = version, TorchBuild(**build)
    del snapshot.libraries["triton"]


def failure(line):
    return Trial("error", line, line)


def test_a_healthy_machine_has_no_finding_and_nothing_skipped(tried):
    assert verdicts(tried) == [] and {row[1] for row in judge.report(tried).checks} == {"ok"}
    tried.trials.clear()
    assert verdicts(tried) == [] and {row[1] for row in judge.report(tried).checks} == {"ok"}


@pytest.mark.parametrize(
    ("gpus", "build", "expected"),
    [
        (None, {}, [("torch-cpu-build", "error")]),
        ([RX_7900], {}, [("torch-cpu-build", "warning")]),
        ([RX_7900], {"cuda": "12.6"}, [("torch-wrong-vendor", "warning")]),
        ([RX_7900], {"hip": "6.4"}, []),
        (
            [Gpu("intel", "Intel(R) Arc(TM) B580 Graphics", driver="32.0")],
            {},
            [("torch-cpu-build", "warning")],
        ),
        ([Gpu("intel", "Intel(R) Arc(TM) B580 Graphics", driver="32.0")], {"xpu": "2025"}, []),
        ([OFFICE], {}, []),
        ([OFFICE], {"cuda": "12.6"}, []),
        ([], {"cuda": "13.0"}, []),
    ],
)
def test_the_build_of_torch_against_the_gpus(quick, gpus, build, expected):
    rebuild(quick, "2.6.0", **build)
    quick.gpus = quick.gpus if gpus is None else gpus
    assert verdicts(quick) == expected


def test_an_amd_card_beside_office_graphics_gets_the_rocm_build(quick):
    rebuild(quick, "2.6.0+cpu")
    quick.gpus = [OFFICE, RX_7900]
    assert "/whl/rocm" in judge.report(quick).findings[0].fix


def test_a_torch_replaced_by_the_cpu_build_is_one_finding(quick):
    rebuild(quick, "2.9.0+cpu")
    add(quick, "torchvision", "0.21.0+cu126", requires_torch="==2.6.0")
    add(quick, "xformers", "0.0.29", requires_torch="==2.6.0")
    assert verdicts(quick) == [("torch-cpu-build", "error")]
    assert skipped(quick) == ["import torchvision", "import xformers"]


def test_a_gpu_hidden_on_purpose_is_no_fault(quick):
    rebuild(quick, "2.6.0+cpu")
    quick.system.variables["CUDA_VISIBLE_DEVICES"] = "-1"
    assert verdicts(quick) == []


@pytest.mark.parametrize(("driver", "expected"), [("572.16", ["driver-too-old"]), ("580.65", [])])
def test_the_driver_against_the_cuda_of_torch(quick, driver, expected):
    rebuild(quick, "2.9.0+cu130", cuda="13.0")
    quick.gpus[0].driver = driver
    assert [fault for fault, _ in verdicts(quick)] == expected


def test_a_pascal_card_with_cuda_13_is_sent_back_to_cu126(quick):
    rebuild(quick, "2.9.0+cu130", cuda="13.0")
    quick.gpus = [Gpu("nvidia", "NVIDIA GeForce GTX 1080", "sm61", 8 * GB, "581.29")]
    (found,) = judge.report(quick).findings
    assert found.id == "torch-arch-missing" and "/whl/cu126" in found.fix


@pytest.mark.parametrize(
    ("archs", "arch", "served"),
    [
        ("sm_80 sm_86", "sm89", True),
        ("sm_86 sm_90", "sm80", False),
        ("sm_90 compute_90", "sm120", True),
        ("sm_100", "sm120", False),
        ("gfx1100 gfx1101", "gfx1031", False),
    ],
)
def test_the_kernels_in_torch_against_the_gpu(tried, archs, arch, served):
    tried.trials["import torch"].answer.archs = archs.split()
    tried.trials["devices"].answer.devices[0].arch = arch
    del tried.trials["kernel cuda:0"]
    assert verdicts(tried) == ([] if served else [("torch-arch-missing", "error")])


def test_a_probe_that_passes_clears_what_was_foreseen(tried):
    tried.python.headers = ""
    assert verdicts(tried) == []
    del tried.trials["launcher"]
    assert verdicts(tried) == [("python-headers-missing", "error")]


def test_every_gpu_is_tried_and_a_spare_one_only_warns(tried):
    spare = Gpu("nvidia", "NVIDIA GeForce GT 710", "sm35", GB, device="cuda:1")
    tried.trials["devices"].answer.devices.append(spare)
    assert [step.key for step, _ in judge.judge(tried).untried] == ["kernel cuda:1", "convolution cuda:1"]
    tried.trials["kernel cuda:1"] = failure("RuntimeError: CUDA error: no kernel image is available")
    assert verdicts(tried) == [("torch-arch-missing", "warning")]
    assert skipped(tried) == ["run a 3D convolution on cuda:1"]


@pytest.mark.parametrize(
    ("module", "version", "needs", "fault"),
    [
        ("torchvision", "0.22.0+cu126", "==2.7.0", "torch-family-mismatch"),
        ("torchvision", "0.21.0+cu118", "==2.6.0", "torch-family-mismatch"),
        ("torchvision", "0.21.0+cu126", "==2.6.0+cu126", None),
        ("torchaudio", "2.5.1", "==2.5.1", "torch-family-mismatch"),
        ("xformers", "0.0.30", "==2.7.0", "xformers-mismatch"),
        ("flash_attn", "2.7.4+cu124torch2.5.1cxx11abiFALSE", "", "flash-attn-mismatch"),
        ("flash_attn", "2.7.4+cu12torch2.6cxx11abiTRUE", "", None),
        ("sageattention", "2.2.0+cu128torch2.8.0.post3", "", "sage-abi-mismatch"),
        ("sageattention", "2.2.0+cu128torch2.9.0andhigher.post4", "", "sage-abi-mismatch"),
        ("sageattention", "2.2.0+cu128torch2.5.0andhigher.post4", "", None),
        ("sageattention", "1.0.3", "", "sage-api-mismatch"),
        ("sageattention", "1.0.6", "", None),
        ("triton", "3.5.0", "", "triton-torch-mismatch"),
    ],
)
@pytest.mark.parametrize("has_packaging", [True, False])
def test_each_library_against_torch(quick, monkeypatch, module, version, needs, fault, has_packaging):
    if not has_packaging:
        monkeypatch.setitem(sys.modules, "packaging.specifiers", None)
    add(quick, module, version, requires_torch=needs)
    assert [found for found, _ in verdicts(quick)] == ([fault] if fault else [])


def test_the_wrong_triton_becomes_an_error_when_inductor_fails(tried):
    add(tried, "triton", "3.5.0")
    assert verdicts(tried) == [("triton-torch-mismatch", "warning")]
    tried.trials["inductor"] = failure("TypeError: unexpected keyword")
    (found,) = judge.report(tried).findings
    assert (found.id, found.severity) == ("triton-torch-mismatch", "error") and "triton==3.2.*" in found.fix


def test_headers_of_another_python_are_not_taken_for_the_right_ones(quick):
    quick.python.headers = "3.11.9"
    (found,) = judge.report(quick).findings
    assert found.id == "python-headers-missing" and "3.11.9" in found.evidence


def test_a_failed_compiler_command_is_not_blamed_on_headers_that_are_there():
    snapshot = load("embedded-5090")
    snapshot.python.headers, snapshot.python.import_libraries = "3.12.10", ["python312.lib"]
    assert verdicts(snapshot)[0] == ("launcher-failed", "error")


def test_a_cpu_only_machine_with_no_triton_needs_no_compiler(quick):
    rebuild(quick, "2.6.0+cpu")
    quick.gpus, quick.tools = [], {"c": Tool(), "c++": Tool()}
    assert verdicts(quick) == [] and skipped(quick) == []
    assert [step.key for step, _ in judge.judge(quick).untried] == ["import torch", "convolution cpu"]


def test_attention_results_become_findings(tried):
    add(tried, "sageattention", "2.2.0")
    tried.trials |= {"import sageattention": Trial(), "attention": Trial(answer=Answer(kernels=[]))}
    assert verdicts(tried) == [("sage-arch-unsupported", "warning")]
    failures = {"float16": Verdict("attention-kernel-failed", "an error of 0.9")}
    tried.trials["attention"].answer.kernels = ["sage2_fp8_cuda"]
    tried.trials["attention sage2_fp8_cuda"] = Trial(answer=Answer(label="Sage 2 fp8", failures=failures))
    assert judge.report(tried).findings[0].evidence == "Sage 2 fp8, float16: an error of 0.9"


def test_a_shortage_of_memory_in_a_probe_is_not_a_broken_machine(tried):
    tried.trials["convolution cuda:0"] = Trial("out-of-memory", "OutOfMemoryError: CUDA out of memory")
    assert verdicts(tried) == [] and skipped(tried) == ["run a 3D convolution on cuda:0"]


def test_facts_that_could_not_be_collected_are_said_and_not_guessed(quick):
    quick.libraries, quick.gaps = None, {"libraries": "OSError: no"}
    assert verdicts(quick) == [("check-failed", "warning")]
    assert judge.report(quick).checks[0][1] == "crashed"


def test_one_full_disk_is_one_finding(quick):
    quick.folders = {key: Folder(f"/{key}", free=GB // 5) for key in ("temporary", "triton", "inductor")}
    (found,) = judge.report(quick).findings
    assert found.id == "disk-low" and len(found.evidence.splitlines()) == 3


def test_windows_limits():
    snapshot = load("rocm-windows")
    snapshot.trials.clear()
    snapshot.folders = {"inductor": Folder("C:\\deep", length=120)}
    snapshot.memory.swap = 0
    assert verdicts(snapshot) == [("path-too-long", "warning"), ("page-file-missing", "warning")]
    snapshot.system.long_paths, snapshot.memory.swap = True, 4 * GB
    assert verdicts(snapshot) == []


def test_earlier_crashes_are_told_once_beside_the_probe_that_repeats_them():
    snapshot = load("rocm-windows")
    snapshot.crashes = [Verdict("stack-overflow-crash", "WanVAE encode", severity="warning")]
    (found,) = judge.report(snapshot).findings
    assert found.severity == "error" and "WanVAE encode" in found.evidence


@pytest.mark.parametrize(
    ("arch", "triton", "dtype", "fault"),
    [
        ("sm86", ("triton", "3.2.0"), "F8_E4M3", "fp8-unsupported-arch"),
        ("sm86", ("triton-windows", "3.5.0.post21"), "F8_E4M3", None),
        ("sm86", ("triton", "3.2.0"), "F8_E5M2", None),
        ("sm89", ("triton", "3.2.0"), "F8_E4M3", None),
        ("sm75", ("triton", "3.2.0"), "BF16", "model-dtype-unsupported"),
        ("sm89", ("triton", "3.2.0"), "F4", "model-dtype-unsupported"),
    ],
)
def test_a_models_types_against_the_gpu_and_triton(quick, arch, triton, dtype, fault):
    quick.gpus[0].arch = arch
    quick.libraries["triton"].project, quick.libraries["triton"].version = triton
    quick.models = [Model("/models/wan.safetensors", GB, tensors=1, dtypes={dtype: GB})]
    about = [found for found in judge.report(quick).findings if "wan.safetensors" in found.evidence]
    assert [found.id for found in about] == ([fault] if fault else [])


def test_a_mac_needs_no_triton_and_cannot_hold_fp8(quick):
    rebuild(quick, "2.9.0")
    quick.system.name, quick.gpus = "macos", [Gpu("apple", "Apple M3")]
    assert verdicts(quick) == [] and "kernel mps" in [step.key for step, _ in judge.judge(quick).untried]
    quick.models = [Model("/flux.safetensors", GB, dtypes={"F8_E4M3": GB})]
    assert verdicts(quick) == [("model-dtype-unsupported", "warning")]

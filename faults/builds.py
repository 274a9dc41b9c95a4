"""Which builds of torch and its companions fit a machine, and how to install them."""

import re
from dataclasses import replace

from .machine import Machine
from .messages import Message, join, say
from .packs import without_sage
from .shell import pip

INDEX = "https://download.pytorch.org/whl/"
# Where Triton looks for another ptxas. From 3.4 it names the variable after the file, also on Windows.
PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_PTXAS.EXE_PATH")
REINSTALL_TORCH = "install --force-reinstall torch torchvision torchaudio"
HEADERS_PAGE = "https://github.com/woct0rdho/triton-windows/releases/v3.0.0-windows.post1"
DRIVERS = "https://www.nvidia.com/drivers"

# The minor version of Triton 3 for each minor version of torch 2.
_TRITON = {4: 1, 5: 1, 6: 2, 7: 3, 8: 4, 9: 5, 10: 6, 11: 6, 12: 7, 13: 7, 14: 8, 15: 9, 16: 9}
_ROCM_NIGHTLIES = "https://rocm.nightlies.amd.com/v2/"
_SAGE_RELEASES = "https://github.com/woct0rdho/SageAttention/releases"
# The first and last torch, CUDA's major version, and the wheel. tests/setup/wheels.txt has their source.
_SAGE_WHEELS = (
    ((2, 10), (2, 99), 13, 6, "cu130torch2.10.0andhigher"),
    ((2, 10), (2, 99), 12, 6, "cu128torch2.10.0andhigher"),
    ((2, 9, 1), (2, 9, 1), 13, 6, "cu130torch2.9.1"),
    ((2, 9, 1), (2, 9, 1), 12, 6, "cu128torch2.9.1"),
    ((2, 9, 0), (2, 9, 0), 13, 4, "cu130torch2.9.0andhigher"),
    ((2, 9, 0), (2, 9, 0), 12, 4, "cu128torch2.9.0andhigher"),
    ((2, 8, 0), (2, 8, 0), 12, 3, "cu128torch2.8.0"),
    ((2, 7, 1), (2, 7, 1), 12, 3, "cu128torch2.7.1"),
    ((2, 6, 0), (2, 6, 0), 12, 3, "cu126torch2.6.0"),
    ((2, 5, 1), (2, 5, 1), 12, 3, "cu124torch2.5.1"),
)
# Python's `include` and `libs` for an embedded Python, by minor version. Any release of that version will do.
_HEADERS = {10: "3.10.11", 11: "3.11.9", 12: "3.12.7", 13: "3.13.2"}
# The first driver of each CUDA release, newest first.
_DRIVER_CUDA = ((580, (13, 0)), (570, (12, 8)), (525, (12, 0)), (0, (11, 0)))
_CARDS = (
    (r"\bGB10\b|DGX Spark", "sm121"),
    (r"\bG?B300\b", "sm103"),
    (r"\bG?B[12]00\b", "sm100"),
    (r"RTX ?50[5-9]0|RTX PRO \d|Blackwell", "sm120"),
    (r"\bG?H[128]00?\b", "sm90"),
    (r"RTX ?40[5-9]0|\bAda\b|\bL(4|20|40S?)\b", "sm89"),
    (r"RTX ?(30[5-9]0|2050)|RTX A\d|\bA(10G?|16|40)\b", "sm86"),
    (r"\bA(30|100|800)\b", "sm80"),
    (r"RTX ?20[6-8]0|GTX ?16\d0|Quadro RTX|TITAN RTX|\bT4\b", "sm75"),
    (r"V100|TITAN V\b", "sm70"),
    (r"P100\b", "sm60"),
    (r"GTX? ?10[3-8]0|TITAN Xp|\bP40?\b|Quadro P\d", "sm61"),
    (r"GTX ?9[5-8]0|\bM[46]0\b", "sm52"),
    (r"RX ?9070|R9700", "gfx1201"),
    (r"RX ?9060", "gfx1200"),
    (r"80[456]0S", "gfx1151"),
    (r"RX ?7900|W7[89]00", "gfx1100"),
    (r"RX ?7[78]00", "gfx1101"),
    (r"RX ?7600", "gfx1102"),
    (r"RX ?6(800|9[05]0)", "gfx1030"),
)


def numbers(version: str) -> tuple[int, ...]:
    """(2, 6, 0) for "2.6.0+cu126"; empty for what is not a version."""
    found = re.match(r"\d{1,9}(\.\d{1,9}){0,3}", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def arch_of(gpu_name: str) -> str:
    return next((arch for pattern, arch in _CARDS if re.search(pattern, gpu_name, re.I)), "")


def capability(arch: str) -> int:
    """An NVIDIA GPU's compute capability, such as 89; 0 if unknown."""
    found = re.match(r"sm_?(\d{2,3})", arch)
    return int(found[1]) if found else 0


def sm(machine: Machine) -> int:
    return capability(machine.gpu_arch or arch_of(machine.gpu_name))


def driver_cuda(machine: Machine) -> tuple[int, ...]:
    """The newest CUDA that the driver serves; empty if unknown."""
    if machine.driver_cuda or not (driver := numbers(machine.driver)):
        return numbers(machine.driver_cuda)
    return next(cuda for first, cuda in _DRIVER_CUDA if driver[0] >= first)


def triton_for(torch_version: str) -> str:
    """Triton's series for this torch, such as "3.2"; empty if unknown."""
    version = numbers(torch_version)
    minor = _TRITON.get(version[1]) if len(version) > 1 and version[0] == 2 else None
    return f"3.{minor}" if minor else ""


def torch_tag(machine: Machine) -> str:
    """The build of torch for this GPU and driver: cu126, cu128, cu130, rocm7.2 or xpu."""
    if machine.gpu_vendor in ("amd", "intel"):
        return "rocm7.2" if machine.gpu_vendor == "amd" else "xpu"
    capability, served = sm(machine), driver_cuda(machine)
    if 0 < capability < 75:
        return "cu126"
    if served >= (13,) or not served:
        return "cu130"
    if capability >= 100:
        return "cu128" if served >= (12, 8) and capability in (100, 120) else "cu130"
    return "cu126" if served >= (12,) else "cu130"


def headers_zip(python_version: str) -> str:
    """Its address; empty if none is known."""
    release = _HEADERS.get((*numbers(python_version), 0, 0)[1])
    folder = HEADERS_PAGE.replace("/releases/", "/releases/download/")
    return f"{folder}/python_{release}_include_libs.zip" if release else ""


def install_torch(machine: Machine) -> Message:
    if machine.bridge:
        return say("torch.through-bridge", bridge=machine.bridge)
    if machine.system == "macos" or machine.gpu_vendor == "apple":
        return pip(machine, REINSTALL_TORCH)
    if machine.gpu_vendor == "amd" and machine.system == "windows":
        return _install_amd_on_windows(machine)
    if 0 < sm(machine) < 50:
        return say("torch.none-for-gpu")
    tag, served = torch_tag(machine), driver_cuda(machine)
    lines = [pip(machine, f"{REINSTALL_TORCH} --index-url {INDEX}{tag}")]
    if (tag == "cu130" and served < (13,)) or (served and served < (12,)):
        lines.append(say("torch.needs-driver", driver=580 if tag == "cu130" else 525, address=DRIVERS))
    elif tag in ("cu126", "cu128") and sm(machine) >= 75:
        lines.append(say("torch.suits-driver"))
    if tag == "cu130" and not sm(machine):
        lines.append(say("torch.for-old-cards"))
    text = join("\n", lines)
    return text if machine.gpu_vendor or sm(machine) else say("torch.only-nvidia", install=text)


def install_torch_for_cuda_13(machine: Machine) -> Message:
    """With a driver that is too old for it, the advice names the one that is needed."""
    return install_torch(replace(machine, driver="", driver_cuda=""))


def _install_amd_on_windows(machine: Machine) -> Message:
    arch = machine.gpu_arch or arch_of(machine.gpu_name)
    for start, family in (("gfx110", "gfx110X-all"), ("gfx1151", "gfx1151"), ("gfx120", "gfx120X-all")):
        if arch.startswith(start):
            return pip(machine, f"{REINSTALL_TORCH} --pre --index-url {_ROCM_NIGHTLIES}{family}/")
    return say("torch.rocm-listed")


def install_companions(machine: Machine) -> Message:
    """torchvision and torchaudio of this very torch, which stays as it is."""
    release = re.fullmatch(r"2\.(\d+)\.(\d+)(?:\+(cu\d+|rocm\d\.\d|xpu|cpu))?", machine.torch)
    if not release:
        return install_torch(machine)
    minor, patch, tag = int(release[1]), int(release[2]), release[3]
    patch += minor == 0  # torch 2.0.1 goes with torchvision 0.15.2 and torchaudio 2.0.2
    # torchaudio 2.11 and torchvision 0.29 are built on torch's stable interface and serve every later torch.
    audio = f"torchaudio==2.{minor}.{patch}" if minor < 11 else "torchaudio"
    vision = f"torchvision==0.{minor + 15}.{patch}" if minor < 14 else '"torchvision==0.29.*"'
    index = f" --index-url {INDEX}{tag}" if tag else ""
    return pip(machine, f"install --force-reinstall --no-deps {vision} {audio}{index}")


def install_triton(machine: Machine) -> Message:
    if machine.system == "macos" or machine.gpu_vendor == "apple":
        return say("triton.not-on-mac")
    if machine.gpu_vendor == "intel" or (machine.gpu_vendor == "amd" and machine.system != "windows"):
        return say("triton.comes-with-torch", install_torch=install_torch(machine))
    series = triton_for(machine.torch)
    if series == "3.1" or (0,) < numbers(machine.torch) < (2, 4):
        return say("triton.update-torch-first", torch=machine.torch, install_torch=install_torch(machine))
    if machine.is_from_a_log and series and machine.triton.startswith(f"{series}."):
        return say(
            "advice.installed", library="Triton", version=machine.triton, otherwise=say("advice.check")
        )
    package = "triton-windows" if machine.system == "windows" else "triton"
    wanted = f'"{package}=={series}.*"' if series else f"--upgrade {package}"
    lines = [pip(machine, f"install --force-reinstall --no-deps {wanted}")]
    if not machine.system:
        lines.append(say("triton.name-on-windows"))
    if not series:
        lines.append(say("triton.newest"))
    return join("\n", lines)


def sage_wheel(machine: Machine) -> str:
    """The address of SageAttention 2 for Windows, this torch and this GPU. Empty if none is known."""
    release, cuda = numbers(machine.torch), re.search(r"\+cu(1\d)\d", machine.torch)
    if not (machine.system == "windows" and cuda and sm(machine) in (0, 75, 80, 86, 87, 89, 90, 120)):
        return ""
    for first, last, major, post, build in _SAGE_WHEELS:
        if first <= release <= last and major == int(cuda[1]):
            python = "cp310" if post >= 5 else "cp39"
            name = f"sageattention-2.2.0+{build}.post{post}-{python}-abi3-win_amd64.whl"
            return f"{_SAGE_RELEASES}/download/v2.2.0-windows.post{post}/{name}"
    return ""


def install_sage(machine: Machine) -> Message:
    if machine.no_gpu:
        return say("sage.needs-gpu", without_sage=without_sage(machine))
    # Only the builds for Windows serve the GTX 16 and RTX 20 series.
    oldest = 75 if machine.system == "windows" else 80
    if 0 < sm(machine) < oldest or machine.gpu_vendor in ("intel", "apple") or machine.system == "macos":
        return say("sage.not-for-gpu", without_sage=without_sage(machine))
    wanted = "-1.0.6-" if machine.gpu_vendor == "amd" else sage_wheel(machine)
    if machine.is_from_a_log and f"-{machine.sage}-" in wanted:
        return say(
            "advice.installed", library="SageAttention", version=machine.sage, otherwise=without_sage(machine)
        )
    if machine.gpu_vendor == "amd":
        return pip(machine, "install --force-reinstall --no-deps sageattention==1.0.6")
    torch = this_torch(machine)
    if wheel := sage_wheel(machine):
        return pip(machine, f"install --force-reinstall --no-deps {wheel}")
    if machine.system != "linux":
        if machine.torch and machine.system:
            return say("sage.no-wheel", torch=torch, without_sage=without_sage(machine))
        return say("sage.use-script", address=_SAGE_RELEASES)
    source = "git+https://github.com/thu-ml/SageAttention"
    install = f"install --force-reinstall --no-deps --no-cache-dir --no-build-isolation {source}"
    return say("sage.build", torch=torch, install=pip(machine, install, "run.with-toolkit"))


def this_torch(machine: Machine) -> str:
    return f"torch {machine.torch}" if machine.torch else say("torch.yours")

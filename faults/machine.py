"""What is known of the machine that a fix is written for. An unknown fact is empty."""

import contextlib
import importlib.metadata
import os
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    system: str = ""  # windows, linux or macos
    python: str = ""  # the full path of the interpreter
    python_kind: str = ""  # portable, desktop, venv, conda or system
    python_version: str = ""  # 3.12.7
    shell: str = ""  # cmd, powershell or posix
    wsl: bool = False
    torch: str = ""  # 2.6.0+cu126
    triton: str = ""
    sage: str = ""
    gpu_vendor: str = ""  # nvidia, amd, intel or apple
    gpu_name: str = ""
    gpu_arch: str = ""  # sm120 or gfx1100
    driver: str = ""  # 576.02
    driver_cuda: str = ""  # the newest CUDA that the driver serves: 12.8
    bridge: str = ""  # ZLUDA or DirectML, through which a torch for other hardware runs this GPU
    pack: str = ""  # the node pack in which the fault was met
    comfyui: str = ""  # its folder
    no_gpu: bool = False  # known to have none
    is_from_a_log: bool = False  # which cannot show that an install is damaged, as a trial can
    flags: tuple[str, ...] | None = None  # that ComfyUI was started with, or that its log implies

    @classmethod
    def here(cls) -> "Machine":
        """This process, as far as it is known without importing or starting anything."""
        facts: dict = {}
        for collect in (_platform, _libraries, _gpu):
            # A half-imported torch or a lost GPU must not hide the fault that is being reported.
            with contextlib.suppress(Exception):
                facts.update(collect())
        return cls(**facts)


def _platform() -> dict:
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    # cmd sets PROMPT, also for what a .bat file starts; PowerShell does not.
    windows_shell = "cmd" if "PROMPT" in os.environ else "powershell"
    return {
        "system": system,
        "python": sys.executable or "",
        "python_kind": _python_kind(),
        "python_version": "{}.{}.{}".format(*sys.version_info),
        "shell": windows_shell if system == "windows" else "posix",
        **_comfyui(),
        "wsl": sys.platform == "linux" and "microsoft" in os.uname().release.lower(),
    }


def _comfyui() -> dict:
    file = getattr(sys.modules.get("folder_paths"), "__file__", None)
    flags = tuple(word.partition("=")[0] for word in sys.argv if word.startswith("--"))
    return {"comfyui": os.path.dirname(file), "flags": flags} if file else {}


def _python_kind() -> str:
    if os.path.exists(os.path.join(sys.prefix, "python{}{}._pth".format(*sys.version_info))):
        return "portable"
    if any(mark in " ".join(sys.argv).lower() for mark in ("comfyui-electron", "desktop_app")):
        return "desktop"
    if sys.prefix != sys.base_prefix:
        return "venv"
    return "conda" if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else "system"


def _libraries() -> dict:
    tritons = ("triton_windows", "triton", "pytorch_triton", "triton_rocm", "pytorch_triton_rocm")
    torch = str(getattr(sys.modules.get("torch"), "__version__", "")) or version_of("torch")
    return {"torch": torch, "triton": version_of(*tritons), "sage": version_of("sageattention")}


def version_of(*projects: str) -> str:
    return next((one.version for name in projects for one in importlib.metadata.distributions(name=name)), "")


def _gpu() -> dict:
    torch = sys.modules.get("torch")
    if torch is None:
        return {}
    if torch.cuda.is_initialized():
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        if "ZLUDA" in card.name:
            return {"gpu_vendor": "amd", "gpu_name": card.name, "bridge": "ZLUDA"}
        if torch.version.hip:
            return {"gpu_vendor": "amd", "gpu_name": card.name, "gpu_arch": card.gcnArchName.split(":")[0]}
        return {"gpu_vendor": "nvidia", "gpu_name": card.name, "gpu_arch": f"sm{card.major}{card.minor}"}
    if torch.xpu.is_initialized():
        return {"gpu_vendor": "intel", "gpu_name": torch.xpu.get_device_name()}
    if "torch_directml" in sys.modules:
        return {"bridge": "DirectML"}
    management = sys.modules.get("comfy.model_management")  # which has already asked torch for devices
    return {"no_gpu": bool(management and management.get_torch_device().type == "cpu")}

"""The GPUs and the watchdog as the system sees them, whatever state torch is in."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

from ...faults import builds
from ...store.state import text_of
from ..snapshot import Gpu, Snapshot, Vendor, Watchdog
from .system import output, registry_values

_VENDORS: dict[str, Vendor] = {"10de": "nvidia", "1002": "amd", "8086": "intel"}
_SMI_PLACES = ("/usr/lib/wsl/lib/nvidia-smi", r"%ProgramFiles%\NVIDIA Corporation\NVSMI\nvidia-smi.exe")
_SMI_ROW = r"(?m)^(.+), (\d+\.[\d.]+), (?:(\d+)|[^,\r\n]+)(?:, (\d+\.\d))?"
_WATCHDOG_KEY = r"HKLM\SYSTEM\CurrentControlSet\Control\GraphicsDrivers"
_RESETS = (
    "*[System[Provider[@Name='Display'] and (EventID=4101) "
    "and TimeCreated[timediff(@SystemTime) <= 604800000]]]"
)


def gpus() -> list[Gpu]:
    if sys.platform == "darwin":
        if platform.machine() != "arm64":
            return []
        return [Gpu("apple", output("sysctl", "-n", "machdep.cpu.brand_string").strip() or "Apple GPU")]
    nvidia = _from_nvidia_smi()
    listed = _from_registry() if sys.platform == "win32" else from_sysfs(Path("/sys"))
    return nvidia + [gpu for gpu in listed if not (nvidia and gpu.vendor == "nvidia")]


def watchdog(snapshot: Snapshot, events: bool) -> Watchdog:
    """WSL is under its host's watchdog, and can run the host's programs."""
    if not (snapshot.gpus and (snapshot.system.name == "windows" or snapshot.system.wsl)):
        return Watchdog()
    found = Watchdog()
    if settings := output(_windows_program("reg.exe"), "query", _WATCHDOG_KEY):
        values = {name.lower(): int(n, 16) for name, n in re.findall(r"(\w+) +REG_DWORD +(0x\w+)", settings)}
        found.seconds = 0 if values.get("tdrlevel") == 0 else values.get("tdrdelay", 2)
    if events:
        log = output(_windows_program("wevtutil.exe"), "qe", "System", f"/q:{_RESETS}", "/c:99", "/f:xml")
        found.resets = len(re.findall(r"<Event[ >]", log))
    return found


def _windows_program(name: str) -> str:
    if sys.platform == "win32":
        return os.path.expandvars(rf"%SystemRoot%\System32\{name}")
    return shutil.which(name) or f"/mnt/c/Windows/System32/{name}"


def _from_nvidia_smi() -> list[Gpu]:
    places = ("nvidia-smi", *map(os.path.expandvars, _SMI_PLACES))
    program, text = next(filter(None, map(shutil.which, places)), None), ""
    # Drivers before 510 refuse the whole query if it asks for compute_cap.
    for fields in ("name,driver_version,memory.total,compute_cap", "name,driver_version,memory.total"):
        if program and not text:
            text = output(program, f"--query-gpu={fields}", "--format=csv,noheader,nounits")
    found = []
    for name, driver, megabytes, capability in re.findall(_SMI_ROW, text):
        arch = f"sm{capability.replace('.', '')}" if capability else builds.arch_of(name)
        found.append(Gpu("nvidia", name, arch, int(megabytes or 0) * 2**20, driver))
    return found


def from_sysfs(root: Path) -> list[Gpu]:
    found, amd_archs = [], _amd_archs(root)
    for device in sorted(root.glob("bus/pci/devices/*")):
        files = ("vendor", "class", "device", "product_name", "mem_info_vram_total")
        maker, kind, model, name, memory = (text_of(device / file).strip() for file in files)
        vendor = _VENDORS.get(maker[2:])
        if vendor and (kind.startswith("0x03") or (vendor == "amd" and kind.startswith("0x12"))):
            module = (device / "driver").resolve().name if (device / "driver").exists() else ""
            version = text_of(root / "module" / module / "version").strip()
            # An NVIDIA card comes from here only if nvidia-smi is silent; nouveau is no driver for CUDA.
            driver = version if vendor == "nvidia" else version or module
            arch = amd_archs.get(model, "") if vendor == "amd" else ""
            found.append(Gpu(vendor, name or f"{vendor.upper()} GPU {model}", arch, int(memory or 0), driver))
    return found


def _amd_archs(root: Path) -> dict[str, str]:
    """The architecture for each PCI model. The kernel writes gfx1151 as 110501, and gfx90a as 90010."""
    archs = {}
    for file in root.glob("class/kfd/kfd/topology/nodes/*/properties"):
        values = {name: int(number) for name, number in re.findall(r"^(\w+) (\d+)$", text_of(file), re.M)}
        if target := values.get("gfx_target_version"):
            arch = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            archs[f"0x{values.get('device_id', 0):04x}"] = arch
    return archs


def _from_registry() -> list[Gpu]:
    # The device map lists only adapters that are present; the driver class keeps every card ever fitted.
    outputs = registry_values(r"HARDWARE\DEVICEMAP\VIDEO").values()
    keys = {str(key).lower().removeprefix("\\registry\\machine\\").rpartition("\\")[0] for key in outputs}
    found = []
    for key in sorted(filter(None, keys)):
        values = registry_values(rf"{key}\0000")
        maker = re.search(r"ven_(\w{4})", str(values.get("MatchingDeviceId")).lower())
        if vendor := maker and _VENDORS.get(maker[1]):
            name, driver = str(values.get("DriverDesc", "")), str(values.get("DriverVersion", ""))
            if vendor == "nvidia" and len(digits := driver.replace(".", "")) >= 5:
                driver = f"{digits[-5:-2]}.{digits[-2:]}"  # 32.0.15.7602 is driver 576.02
            memory = values.get("HardwareInformation.qwMemorySize")
            found.append(
                Gpu(vendor, name, builds.arch_of(name), memory if type(memory) is int else 0, driver)
            )
    return found

"""The machine that a log came from, as far as the log says. Nothing here looks at this computer."""

import re

from ...faults import Machine
from ...faults.builds import arch_of

_VERSION = r"(\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:[.a-z][\w.]{0,24}\w)?(?:\+[\w.]{0,30}\w)?)"
_IS = r"[ *:=]{1,6}"
_HAS_VERSION = rf"(?: version{_IS}|==|: | {{1,40}}|-)(?=\d\.\d\.){_VERSION}"
# A path from a log ends up in a command, so it may hold nothing that a shell would act on.
_LETTER = (
    r"\w~\u0300-\u036f\u0900-\u0e7f\u3000-\u303f\u3099\u309a\uff08\uff09"  # with accents and CJK brackets
)
_FOLDER = rf"(?:[{_LETTER} .+@#,()\[\]-]|(?<=\w)['\u2019](?=\w)){{1,80}}"
_WINDOWS = rf"(?<!\w)[A-Za-z]:(?:[\\/]{{1,2}}{_FOLDER}){{1,14}}?"
_POSIX = rf"(?<![^\s\"'(])(?:/[\w.+@-][{_LETTER} .+@()-]{{0,80}}){{1,14}}?"
_CARD = (
    r"\b((?:NVIDIA (?:GeForce |Tesla |Quadro )?|GeForce |Tesla |Quadro )?(?:[RG]TX ?(?:PRO |A)?\d{3,4}"
    r"(?: ?(?:Ti|SUPER|Ada|Laptop GPU|Blackwell)){0,2})|(?:NVIDIA|Tesla) G?[ABHLMPTV]\d{1,3}S?"
    r"|(?:AMD )?Radeon(?:\(TM\))? (?:RX |PRO |AI PRO )?[WR]?\d{3,4}[MS]?(?: XTX?| GRE)?)\b"
)
_IMPLIED = {
    "Using sage attention": "--use-sage-attention",
    "Using Flash Attention": "--use-flash-attention",
    "Using Comfy Kitchen attention": "--use-ck-attention",
    "vram state to: LOW_VRAM": "--lowvram",
    "vram state to: NO_VRAM": "--novram",
    "VAE load device: cpu": "--cpu-vae",
    "offload device: cpu, dtype: torch.float32": "--fp32-vae",
}
_NAMES = {
    "system": "System",
    "python": "Python",
    "python_kind": "Python kind",
    "python_version": "Python version",
    "torch": "torch",
    "triton": "Triton",
    "sage": "SageAttention",
    "gpu_name": "GPU",
    "gpu_arch": "GPU architecture",
    "driver": "Driver",
    "driver_cuda": "Driver's CUDA",
}


def machine_of(text: str) -> Machine:
    """Where a log states a fact twice, as after an update and a restart, the later one counts."""
    python, kind = _python(text)
    wsl = bool(re.search(r"/usr/lib/wsl|\bWSL2?\b|\bwsl2\b|/mnt/[c-h]/", text))
    system = _system(text, python, wsl)
    torch = _last(text, rf"(?i)\b(?:py)?torch(?: version{_IS}|==|: | )(?=\d\.\d+\.\d){_VERSION}(?!, but)")
    name = _last(
        text,
        r"(?:Device|Name):\** (?:cuda|xpu):\d+ ([\w ()-]{2,60}\w\)?)",
        r"Found GPU\d+ ([\w -]{2,60}?) which",
        r"Found ([\w -]{2,60}?) which is too old",
        _CARD,
    )
    arch = _arch(text) or arch_of(name)
    found_cuda = _last(text, r"too old \(found version (\d{4,5})\)")
    return Machine(
        system=system,
        python=python,
        python_kind=kind,
        python_version=_python_version(text),
        shell=_shell(text, system, kind),
        wsl=wsl and system != "windows",
        torch=_last(text, rf"(?i)torch version{_IS}{_VERSION}") or torch,
        triton=_last(text, rf"(?i)(?<!requires )\btriton(?:[-_]windows)?{_HAS_VERSION}"),
        sage=_last(text, rf"(?i)\bsageattention{_HAS_VERSION}"),
        gpu_vendor=_vendor(text, name, arch, torch),
        gpu_name=name,
        bridge="ZLUDA" if "zluda" in text.lower() else "DirectML" * ("directml" in text.lower()),
        gpu_arch=arch,
        comfyui=_comfyui(text),
        is_from_a_log=True,
        flags=_flags(text),
        driver=_last(
            text, r"(?i)\b(?:driver version|nvidia driver)[ :*]{1,4}(\d{3}\.\d{1,3}(?:\.\d{1,2})?)\b"
        ),
        driver_cuda=(
            f"{int(found_cuda) // 1000}.{int(found_cuda) % 1000 // 10}"
            if found_cuda
            else _last(text, r"Driver Version: [\d.]{1,12} {1,12}CUDA Version: (\d\d\.\d)")
        ),
    )


def facts_of(machine: Machine) -> dict[str, str]:
    facts = {label: getattr(machine, field) for field, label in _NAMES.items() if getattr(machine, field)}
    return {**facts, "System": "linux (WSL)"} if machine.wsl else facts


def _last(text: str, *patterns: str) -> str:
    """The last match of the first pattern that has one."""
    return next((found[-1] for pattern in patterns if (found := re.findall(pattern, text))), "")


def _comfyui(text: str) -> str:
    lines = "\n".join(re.findall(r"(?m)^.{0,600}(?:main|execution|nodes)\.py\"", text)[-50:])
    return _last(lines, rf"({_WINDOWS}|{_POSIX})[\\/](?:main|execution)\.py\"")


def _flags(text: str) -> tuple[str, ...] | None:
    """From the command line in ComfyUI's report or a console's first line, or from their effects."""
    line = _last(text, r"(?m)main\.py\"?((?: +[^\s]+){1,60}) *$", r"Arguments:\W{0,3}(.{1,1000})")
    stated = re.findall(r"(?<!\S)--[a-z][\w-]+", line)
    implied = [flag for words, flag in _IMPLIED.items() if words in text]
    return (*stated, *implied) if stated or implied else None


def _python(text: str) -> tuple[str, str]:
    lines = [line[:600] for line in text.split("\n") if re.search(r"-packages|(?i:python)", line)]
    paths = "\n".join(lines[:150] + lines[150:][-150:])
    path = _last(
        paths,
        rf"Python executable: +({_WINDOWS}[\\/]{{1,2}}python\.exe|{_POSIX}/python[\d.]{{0,5}})(?![\w/\\])",
        rf"({_WINDOWS}[\\/]{{1,2}}python\.exe|{_POSIX}/python[\d.]{{0,5}}) -m pip install (?:sage|flash)",
    ) or _beside_packages(paths)
    if path[1:2] == ":":
        path = re.sub(r"[\\/]+", r"\\", path)
    where = path.lower()
    if "python_embed" in where or (not path and re.search(r"python_embed|Embedded Python:\W*true", text)):
        return path, "portable"
    if re.search(r"comfyui-electron|desktop_app|ComfyUI.resources.ComfyUI", text):
        return path, "desktop"
    if re.search(r"conda|mamba|miniforge", where):
        return path, "conda"
    return path, "venv" if re.search(r"env\w*[\\/](?:scripts|bin)[\\/]", where) else ""


def _beside_packages(text: str) -> str:
    if root := _last(text, rf"({_WINDOWS})[\\/]{{1,2}}[Ll]ib[\\/]{{1,2}}site-packages"):
        folder = re.split(r"[\\/]", root)[-1].lower()
        if folder.startswith("python") or re.search(r"(?i)conda|miniforge|[\\/]envs[\\/]", root):
            return f"{root}\\python.exe"
        return f"{root}\\Scripts\\python.exe" if "env" in folder else ""
    found = re.findall(rf"({_POSIX})/lib(?:64)?/(python3\.\d\d?)/(site|dist)-packages", text)
    if not found or found[-1][0].endswith("/.local"):
        return ""
    root, versioned, site = found[-1]
    if root in ("/usr", "/usr/local"):
        return f"{'/usr' if site == 'dist' else root}/bin/{versioned}"
    return f"{root}/bin/python"


def _python_version(text: str) -> str:
    stated = _last(text, rf"(?i)python version{_IS}(3\.\d\d?\.\d\d?)", r"\bPython (3\.\d\d?(?:\.\d\d?)?)\b")
    minor = _last(text, r"(?:\.cp|-lpython|cpython-)3(\d\d?)", r"[/\\][Pp]ython3\.?(\d\d?)\b")
    return stated or (f"3.{minor}" if minor else "")


def _system(text: str, python: str, wsl: bool) -> str:
    if re.search(
        r"Platform: Darwin|OS:\W*darwin|Device: mps|MPS backend|/opt/homebrew|\"/(?:Users|Applications)/",
        text,
    ):
        return "macos"
    if python:
        return "windows" if python[1] == ":" else "linux"
    if re.search(r"Platform: Linux|OS:\W*(?:posix|linux)|File \"/", text):
        return "linux"
    windows = r"\b[A-Za-z]:[\\/]{1,2}\w|OS:\W*(?:nt|win32)|WinError|DLL load|\.(?:exe|dll|pyd)\b"
    windows += r"|4294967295|322122\d"
    if re.search(rf"{windows}|Windows fatal|Platform: Windows|python_embed|os error 145", text):
        return "linux" if wsl else "windows"
    return "linux" if wsl or re.search(r"/(?:usr|home|tmp|opt|srv|root)/|\.so\b", text) else ""


def _shell(text: str, system: str, kind: str) -> str:
    if system != "windows":
        return "posix" if system else ""
    return "powershell" if kind == "desktop" or re.search(r"\bPS [A-Z]:\\|CategoryInfo", text) else "cmd"


def _arch(text: str) -> str:
    if amd := _last(text, r"AMD arch: (gfx[0-9a-f]{3,4})", r"\b(gfx[0-9a-f]{3,4})\b"):
        return amd
    capability = _last(
        text,
        r"with CUDA capability sm_(\d{2,3})",
        r"(?i)is of (?:cuda|compute) capability (?:\(CC\) )?(\d{1,2}\.\d)",
        r"CUDA architecture: sm(\d{2,3})",
        r"--gpu-name[= ]sm_(\d{2,3})",
        r"'sm_(\d{2,3})a?' is not (?:defined|a recog)",
    )
    return f"sm{capability.replace('.', '')}" if capability else ""


def _vendor(text: str, name: str, arch: str, torch: str) -> str:
    if arch.startswith("sm") or re.search(r"NVIDIA|TX|Tesla|Quadro", name.replace("XTX", "")):
        return "nvidia"
    if arch or "Radeon" in name or "rocm" in torch or re.search(r"HIP (?:error|out)|MIOpen|with ROCM", text):
        return "amd"
    if "Intel" in name or "xpu" in torch or re.search("with XPU enabled|level_zero|UR_RESULT", text):
        return "intel"
    if re.search(r"Device: mps|MPS (?:backend|device)|on MPS", text):
        return "apple"
    return "nvidia" if "+cu" in torch else ""

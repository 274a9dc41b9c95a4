"""The facts of one machine, with no judgement in them. An unknown fact is empty, zero or None.

These records are the snapshot file's format: add fields with defaults, and never change one's meaning.
"""

from dataclasses import dataclass, field
from typing import Literal

from ..faults import Verdict
from ..faults.builds import capability
from ..runtime.memory import Memory

Vendor = Literal["", "nvidia", "amd", "intel", "apple"]


@dataclass
class System:
    name: Literal["", "windows", "linux", "macos"] = ""
    release: str = ""
    shell: Literal["", "cmd", "powershell", "posix"] = ""
    wsl: bool = False
    long_paths: bool | None = None
    variables: dict[str, str] = field(default_factory=dict)  # only those that steer these libraries


@dataclass
class Python:
    path: str = ""
    version: str = ""
    kind: str = ""
    include: str = ""  # where Python.h belongs
    headers: str | None = None  # the version in the headers there; empty if there are none
    import_libraries: list[str] | None = None  # the files in `libs`, on Windows
    of_comfyui: str = ""  # the Python of the ComfyUI that holds the pack, if that is another
    has_pip: bool | None = None


@dataclass
class Copy:
    """One of pip's records of a library."""

    project: str = ""
    version: str = ""
    folder: str = ""
    has_files: bool = True


@dataclass
class Library:
    version: str = ""
    project: str = ""  # its name for pip
    folder: str = ""  # where an import finds it
    origin: str = ""  # the file that an import runs; empty for a folder with no __init__.py
    requires_torch: str = ""  # ==2.6.0
    copies: list[Copy] = field(default_factory=list)


@dataclass
class TorchBuild:
    cuda: str = ""
    hip: str = ""
    xpu: str = ""


@dataclass
class Gpu:
    vendor: Vendor = ""
    name: str = ""
    arch: str = ""  # sm120 or gfx1100
    memory: int = 0  # bytes, like every size here
    driver: str = ""
    device: str = ""  # torch's name for it, such as cuda:0

    @property
    def capability(self) -> int:
        return capability(self.arch)


@dataclass
class Watchdog:
    seconds: int | None = None  # Windows' limit on one piece of GPU work; 0 if it is switched off
    resets: int | None = None  # in the last seven days


@dataclass
class Tool:
    path: str = ""  # empty if none was found
    version: str = ""
    chosen_by: str = ""  # the variable that names it


@dataclass
class Folder:
    path: str = ""
    length: int = 0  # of the path before the user's name is removed
    refusal: str = ""  # why it cannot be used
    free: int | None = None
    empty_files: list[str] = field(default_factory=list)


@dataclass
class Model:
    path: str = ""
    size: int = 0
    damage: str = ""
    other_format: str = ""
    tensors: int = 0
    dtypes: dict[str, int] = field(default_factory=dict)  # bytes of each


@dataclass
class Answer:
    """What the trials return. Each fills in its own few fields."""

    archs: list[str] = field(default_factory=list)
    devices: list[Gpu] = field(default_factory=list)
    reason: str = ""
    target: str = ""
    kernels: list[str] = field(default_factory=list)
    label: str = ""
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, Verdict] = field(default_factory=dict)


@dataclass
class Trial:
    status: str = "ok"  # as in `runtime.child.Outcome`
    error: str = ""
    output: str = ""
    exit_code: int | None = None
    seconds: float = 0.0
    answer: Answer = field(default_factory=Answer)


@dataclass
class Snapshot:
    accelguard: str = ""
    taken: str = ""
    comment: str = ""
    system: System = field(default_factory=System)
    python: Python = field(default_factory=Python)
    libraries: dict[str, Library] | None = None  # by module name
    torch_build: TorchBuild | None = None
    gpus: list[Gpu] = field(default_factory=list)  # as the system lists them
    watchdog: Watchdog = field(default_factory=Watchdog)
    tools: dict[str, Tool] = field(default_factory=dict)  # c, c++, ptxas
    folders: dict[str, Folder] = field(default_factory=dict)  # temporary, triton, inductor, compiled
    memory: Memory = field(default_factory=Memory)
    models: list[Model] = field(default_factory=list)
    crashes: list[Verdict] = field(default_factory=list)
    trials: dict[str, Trial] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)  # facts that could not be collected, and why
    pack: str = ""  # AccelGuard's folder

    def library(self, module: str) -> Library | None:
        return (self.libraries or {}).get(module)

    def version(self, module: str) -> str:
        return (self.library(module) or Library()).version

    def answer(self, key: str) -> Answer | None:
        trial = self.trials.get(key)
        return trial.answer if trial and trial.status == "ok" else None

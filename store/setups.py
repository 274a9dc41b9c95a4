"""What jobs ran on. A set-up is stored once, and each workflow points to the last on which it worked."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import state, typed, user_data

_WORKFLOWS_KEPT, _SIZES_KEPT = 500, 20


@dataclass
class Source:
    """ComfyUI, or a node pack."""

    folder: str
    version: str = ""
    commit: str = ""
    loaded: bool = True


@dataclass
class Setup:
    python: str
    python_version: str
    comfyui: Source
    packs: dict[str, Source]
    packages: dict[str, str]
    driver: str
    flags: list[str]
    package_folders: list[str]
    pack_folders: list[str]

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Speed:
    step_seconds: float
    time: typed.Time
    setup: str


@dataclass
class Success:
    job: str
    time: typed.Time
    setup: str
    models: dict[str, list[int]]  # by name, each with its size and time
    speeds: dict[str, Speed] = field(default_factory=dict)  # by the job's size


def keep(setup: Setup) -> str:
    if not (path := _folder() / "setups" / f"{(name := setup.id)}.json").exists():
        state.keep(path, asdict(setup))
    return name


def load(name: str, home: Path | None = None) -> Setup | None:
    return state.load(_folder(home) / "setups" / f"{Path(name).name}.json", Setup)


def last_success(workflow: str = "any", home: Path | None = None) -> Success | None:
    return state.load(_folder(home) / f"{workflow}.json", Success)


def note_success(workflow: str, success: Success) -> None:
    success.speeds = dict([*success.speeds.items()][-_SIZES_KEPT:])
    for name in (workflow, "any"):
        state.keep(_folder() / f"{name}.json", asdict(success))


def trim() -> None:
    """The workflows that were run longest ago go, and then each set-up that none points to."""
    known = {path: one for path in state.listing(_folder()) if (one := state.load(path, Success))}
    for path in sorted(known, key=lambda path: known[path].time)[:-_WORKFLOWS_KEPT]:
        state.discard(path)
        del known[path]
    used = {name for one in known.values() for name in (one.setup, *(x.setup for x in one.speeds.values()))}
    for path in state.listing(_folder() / "setups"):
        if path.stem not in used:
            state.discard(path)


def _folder(home: Path | None = None) -> Path:
    return (home or user_data.folder()) / "worked"

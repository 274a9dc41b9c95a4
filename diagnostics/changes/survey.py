"""Read the versions of ComfyUI, its packs and their packages from the disk. Nothing is imported or run."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

from ...store.setups import Setup, Source
from ...store.state import text_of
from ..watch import nvml


def again(setup: Setup) -> Setup:
    """The same places, as they are now."""
    packs = {
        entry.name: source(entry)
        for folder in setup.pack_folders
        for entry in _entries(folder)
        if (entry / "__init__.py").is_file() and not entry.name.endswith(".disabled")
    }
    comfyui = source(Path(setup.comfyui.folder))
    return replace(
        setup, comfyui=comfyui, packs=packs, packages=packages(setup.package_folders), driver=nvml.driver()
    )


def packages(folders: list[str]) -> dict[str, str]:
    """Of two copies, the one that Python would import."""
    names = (entry.name for folder in reversed(folders) for entry in _entries(folder))
    found = (re.fullmatch(r"([^-]+)-([^-]+)\.dist-info", name) for name in names)
    return {canonical(one[1]): one[2] for one in found if one}


def canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def modules_of(package: str, folders: list[str]) -> set[str]:
    """What it is imported as, such as `cv2` for opencv-python."""
    records = (one for folder in folders for one in _entries(folder) if one.suffix == ".dist-info")
    listed = (text_of(one / "RECORD") for one in records if canonical(one.name.split("-")[0]) == package)
    return {package.replace("-", "_"), *re.findall(r"(?m)^(\w+)(?:/|\.py,)", "".join(listed))} - {
        "__pycache__",
        "tests",
    }


def source(folder: Path) -> Source:
    version = re.search(r"(?m)^version ?= ?[\"']([\w.+-]{1,40})", text_of(folder / "pyproject.toml"))
    return Source(str(folder), version[1] if version else "", _commit(folder / ".git"))


def issues_of(folder: Path) -> str:
    """Where a pack's bugs are reported, by its project file or its clone, with no login in it."""
    text = text_of(folder / "pyproject.toml")
    stated = re.search(r"(?im)^\"?(?:bug ?tracker|issues)\"? ?= ?[\"'](https://[\w./-]+)", text)
    home = re.search(r"(?im)^repository ?= ?(.*)", text) or re.search(
        r"url = (.*)", text_of(folder / ".git/config")
    )
    place = home and re.search(r"\b((?:github|gitlab)\.com|codeberg\.org)[:/]([\w.-]+/[\w.-]+)", home[1])
    return (
        stated[1] if stated else f"https://{place[1]}/{place[2].removesuffix('.git')}/issues" if place else ""
    )


def _commit(git: Path) -> str:
    head = text_of(git / "HEAD").strip()
    if head.startswith("ref: "):
        packed = re.search(rf"(?m)^(\w+) {re.escape(head[5:])}$", text_of(git / "packed-refs"))
        head = text_of(git / head[5:]).strip() or (packed[1] if packed else "")
    return head if re.fullmatch(r"[0-9a-f]{40,64}", head) else ""


def _entries(folder: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return [Path(folder, name) for name in sorted(os.listdir(folder))]
    return []

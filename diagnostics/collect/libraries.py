"""Which libraries an import would find, and every record that pip has of them. None is imported."""

import contextlib
import importlib.metadata
import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ...store.state import text_of
from ...store.typed import decode
from ..snapshot import Copy, Library, TorchBuild

# Each module, and the projects that install it.
PROJECTS = {
    "torch": ("torch",),
    "torchvision": ("torchvision",),
    "torchaudio": ("torchaudio",),
    "triton": (
        *("triton", "triton-windows", "triton-nightly", "triton-rocm", "triton-xpu"),
        *("pytorch-triton", "pytorch-triton-rocm", "pytorch-triton-xpu"),
    ),
    "sageattention": ("sageattention",),
    "sageattn3": ("sageattn3",),
    "xformers": ("xformers",),
    "flash_attn": ("flash-attn",),
    "comfy_kitchen": ("comfy-kitchen",),
}
_REQUIRES_TORCH = re.compile(r"torch *\(?([<>=!~][^;)]*)\)?")


def libraries() -> dict[str, Library]:
    # A folder that is on the search path twice, or through a link, counts once.
    folders: dict[str, str] = {}
    for entry in sys.path:
        folders.setdefault(os.path.normcase(os.path.realpath(entry)), os.path.abspath(entry))
    found = {module: _library(module, folders.values()) for module in PROJECTS}
    return {module: library for module, library in found.items() if library.folder or library.copies}


def torch_build(torch: Library | None) -> TorchBuild | None:
    values = _torch_version_file(torch.origin) if torch else {}
    return decode(TorchBuild, values) if "__version__" in values else None


def _library(module: str, folders: Iterable[str]) -> Library:
    library, records = Library(), []
    with contextlib.suppress(ImportError, ValueError):  # ValueError: another pack put a fake in its place
        if spec := importlib.util.find_spec(module):
            library.origin = os.path.abspath(spec.origin) if spec.has_location and spec.origin else ""
            place = next(iter(spec.submodule_search_locations or ()), library.origin)
            library.folder = os.path.dirname(os.path.abspath(place)) if place else ""
    for folder, project in itertools.product(folders, PROJECTS[module]):
        has_files = os.path.isfile(os.path.join(folder, module, "__init__.py"))
        for record in importlib.metadata.distributions(name=project, path=[folder]):
            library.copies.append(Copy(project, record.version or "", folder, has_files))
            records.append((library.copies[-1], record))
    # An editable install's record is not beside its files.
    for copy, record in sorted(records, key=lambda pair: pair[0].folder != library.folder)[:1]:
        if copy.folder == library.folder or not copy.has_files:
            library.project, library.version = copy.project, copy.version
            needs = filter(None, map(_REQUIRES_TORCH.fullmatch, record.requires or ()))
            library.requires_torch = next((need[1].strip() for need in needs), "")
    if module == "torch":  # pip's record may lack the +cu126
        library.version = _torch_version_file(library.origin).get("__version__", library.version)
    return library


def _torch_version_file(origin: str) -> dict[str, str]:
    text = text_of(Path(origin).with_name("version.py")) if origin else ""
    return dict(re.findall(r"^(\w+)(?::[^=\n]+)? *= *['\"]([^'\"\n]*)", text, re.M))

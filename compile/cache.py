"""Where compiled code is kept. It imports no torch, so that `doctor` can share the folder."""

import contextlib
import ctypes
import functools
import os
import re
import struct
import sys
import tempfile
import uuid
from pathlib import Path

from ..faults import builds
from ..faults.machine import version_of
from ..store import scratch, state

VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
_CAP_MB = 2048
# Triton adds up to about 170 characters, and Windows allows 260.
_LONGEST = 85 if sys.platform == "win32" else 800
_UNQUOTED = re.compile(r"[\s'\"]")


def folder() -> str:
    """The user's own choice, else the pack's folder for this torch. Torch's default is emptied with Temp."""
    chosen = os.environ.get(VARIABLE, "")
    # Importing torch's compiler sets the variable to that default, which is no choice of the user's.
    default = Path(chosen).name.startswith("torchinductor_") and Path(chosen).parent == Path(
        tempfile.gettempdir()
    )
    return os.path.abspath(chosen) if chosen and not default else str(root() / _torch_release())


def problem(path: str) -> str | None:
    """The fault id that makes this folder unusable, if any. A missing one is made."""
    if len(path) > _LONGEST:
        return "path-too-long"
    try:
        os.makedirs(path, exist_ok=True)
        # Not tempfile, which tries for minutes in a Windows folder that denies writing.
        trial = Path(path, uuid.uuid4().hex[:8])
        trial.write_bytes(b"x")
        trial.unlink()
    except OSError:
        return "cache-not-writable"
    return None


def fresh() -> str | None:
    """A new, short, writable folder: one that lasts if possible."""
    lasting = str(root() / uuid.uuid4().hex[:4])
    return _temporary() if problem(lasting) else lasting


@functools.cache
def alias(path: str) -> str:
    """Another name for the folder, if it has a space or a quote. Inductor's command lines quote nothing."""
    if not _UNQUOTED.search(path) or problem(path):
        return path
    if sys.platform == "win32":
        short = ctypes.create_unicode_buffer(32768)
        return short.value if ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short)) else path
    with contextlib.suppress(OSError, TypeError):
        link = Path(_temporary(), "c")  # type: ignore[arg-type]
        link.symlink_to(path)
        return str(link)
    return path


def trim(in_use: str, within: str = "") -> None:
    """Keep the pack's folders under the cap: other folders go first, and then what was used longest ago."""
    try:
        cap = float(os.environ.get("ACCELGUARD_CACHE_MB", "")) * 2**20
    except ValueError:
        cap = _CAP_MB * 2**20
    # All the files of one directory, or none: those of a kernel depend on each other.
    units = []
    for parent, _, names in os.walk(within or root()):
        with contextlib.suppress(OSError):
            found = [os.lstat(Path(parent, name)) for name in names]
            if size := sum(one.st_size for one in found):
                used = max(one.st_mtime for one in found)
                units.append((Path(parent).is_relative_to(in_use), used, size, parent, names))
    total = sum(unit[2] for unit in units)
    for _, _, size, parent, names in sorted(units):
        if total > cap:
            total -= size
            with contextlib.suppress(OSError):
                for name in names:
                    os.unlink(Path(parent, name))
                os.rmdir(parent)


def remove_damaged() -> None:
    """Delete libraries that were cut short, so that they are built again. Loading one ends the process."""
    for top in filter(None, map(os.environ.get, (VARIABLE, "TRITON_CACHE_DIR"))):
        for parent, _, names in os.walk(top):
            for path in (Path(parent, name) for name in names if name.endswith((".so", ".pyd"))):
                with contextlib.suppress(OSError):
                    if _is_cut_short(path):
                        path.unlink()


def size() -> int:
    total = 0
    for parent, _, names in os.walk(root()):
        with contextlib.suppress(OSError):
            total += sum(os.lstat(Path(parent, name)).st_size for name in names)
    return total


def clear() -> None:
    """The folders stay, since torch takes them for granted. On Windows so does a library that is loaded."""
    for parent, _, names in os.walk(root()):
        for name in names:
            with contextlib.suppress(OSError):
                os.unlink(Path(parent, name))


def root() -> Path:
    return state.home() / "compiled"


def _is_cut_short(library: Path) -> bool:
    with library.open("rb") as file:
        head = file.read(4096)
    try:
        if head.startswith(b"\x7fELF\x02"):  # The table of sections comes last.
            start, each, count = struct.unpack_from("<Q10xHH", head, 40)
            return library.stat().st_size < start + each * count
        if head.startswith(b"MZ"):
            (header,) = struct.unpack_from("<I", head, 60)
            count, optional = struct.unpack_from("<H12xH", head, header + 6)
            sections = (
                struct.unpack_from("<II", head, header + 40 + optional + 40 * n) for n in range(count)
            )
            return library.stat().st_size < max(map(sum, sections), default=0)
    except struct.error:
        return True
    return len(head) < 64 or not any(head[:4])


def _temporary() -> str | None:
    try:
        return scratch.folder()
    except OSError:
        return None


@functools.cache
def _torch_release() -> str:
    return ".".join(map(str, builds.numbers(version_of("torch")))) or "torch"

"""Tell which files a node had written when the process died, so that a resumed job leaves each once."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import Any

import folder_paths

from ...store.queue import Save
from ..jobs.files import listed

_SLACK = 2.0  # seconds: the coarsest time that a file system keeps


def of_finished(shown: dict[str, Any]) -> dict[str, int]:
    root, files = (
        folder_paths.get_output_directory(),
        (one for one in listed(shown) if one["type"] == "output"),
    )
    return _times(os.path.join(root, one["subfolder"], one["filename"]) for one in files)


def of_interrupted(saves: list[Save], until: float) -> dict[str, int]:
    """Those with its name and a counter from its own on, that were written while it ran."""
    found: dict[str, int] = {}
    for save in saves:
        pattern = re.escape(save.name).replace("%batch_num%", r"\d+") + r"_(\d{5,})(?!\d).*"
        with contextlib.suppress(OSError):
            names = (re.fullmatch(pattern, name) for name in os.listdir(save.folder))
            paths = (
                os.path.join(save.folder, one[0]) for one in names if one and int(one[1]) >= save.counter
            )
            times = _times(paths).items()
            found |= {path: at for path, at in times if save.time - _SLACK <= at / 1e9 <= until + _SLACK}
    return found


def remove(files: dict[str, int]) -> None:
    """Just before their node writes them again. One that has changed since is no longer the node's."""
    for path, changed in _times(files).items():
        if changed == files[path]:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _times(paths: Iterable[str]) -> dict[str, int]:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found[path] = os.stat(path).st_mtime_ns
    return found

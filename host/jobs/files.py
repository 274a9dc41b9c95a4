"""The files that a job's nodes name."""

import contextlib
import functools
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import folder_paths

_MODELS = (
    ".safetensors",
    ".sft",
    ".gguf",
    ".ckpt",
    ".pt",
    ".pt2",
    ".pth",
    ".bin",
    ".pkl",
    ".onnx",
    ".engine",
)
_SAMPLES, _SAMPLE_BYTES = 16, 4096


def models(texts: Iterable[str]) -> dict[str, list[int]]:
    """By name, each with its size and time."""
    return {name: _stamp(path) for name in texts for path in _model_paths(name)[:1]}


def marks(texts: Iterable[str]) -> list[object]:
    """They change with any file that these name. ComfyUI keeps a model that has since been replaced."""
    found: list[object] = []
    for name in texts:
        found += [(_content(path), _stamp(path) == _first_stamp(path)) for path in _model_paths(name)]
        with contextlib.suppress(ValueError, OSError):
            paths = (name, folder_paths.get_annotated_filepath(name))
            found += [_content(path) for path in paths if os.path.isfile(path)]
    return found


def listed(shown: dict[str, Any]) -> Iterator[dict[str, str]]:
    """The files in what a node shows, as ComfyUI's /view takes them."""
    for entry in (one for some in shown.values() if isinstance(some, (list, tuple)) for one in some):
        if isinstance(entry, dict) and isinstance(entry.get("filename"), str):
            yield {name: str(entry.get(name, "")) for name in ("filename", "subfolder", "type")}


def _model_paths(name: str) -> list[str]:
    kinds = list(folder_paths.folder_names_and_paths) if name.lower().endswith(_MODELS) else ()
    folders = dict.fromkeys(folder for kind in kinds for folder in folder_paths.get_folder_paths(kind))
    found = [path for folder in folders if os.path.isfile(path := os.path.join(folder, name))]
    for path in found:
        _first_stamp(path)
    return found


def _stamp(path: str) -> list[int]:
    with contextlib.suppress(OSError):
        stat = os.stat(path)
        return [stat.st_size, stat.st_mtime_ns]
    return [0, 0]


_first_stamp = functools.cache(_stamp)


def _content(path: str) -> list[int]:
    """A copy may have kept its time, so some of the bytes count too."""
    stamp, check = _stamp(path), 0
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for number in range(_SAMPLES + 1):
            file.seek(max(0, stamp[0] - _SAMPLE_BYTES) * number // _SAMPLES)
            check = zlib.crc32(file.read(_SAMPLE_BYTES), check)
    return [*stamp, check]

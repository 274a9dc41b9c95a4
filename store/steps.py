"""What a model gave in one pass, as a file: a line of JSON, and then the bytes that it describes."""

import contextlib
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import state, typed


@dataclass
class Part:
    shape: list[int]
    dtype: str
    size: int  # in bytes; 0 for one that is all zeros, as the unused side is at a CFG of 1


@dataclass
class Pass:
    given: list[int]  # checksums of the model's input
    parts: list[Part]
    clean: bool  # No guard had found a wrong result so far.


def write(path: Path, described: Pass, data: Sequence[Any], durable: bool) -> None:
    """Raises OSError."""
    fields = vars(described) | {"format": state.FORMAT, "parts": list(map(vars, described.parts))}
    head = json.dumps(fields).encode() + b"\n"
    check = zlib.crc32(head)
    with open(path, "wb") as file:
        file.write(head)
        for part in data:
            check = zlib.crc32(part, check)
            file.write(part)
        file.write(check.to_bytes(4, "big"))
        if durable:
            file.flush()
            os.fsync(file.fileno())


def read(path: Path) -> tuple[Pass, list[memoryview]] | None:
    """None if the file is missing, torn, damaged or of another format."""
    with contextlib.suppress(OSError, TypeError, ValueError, KeyError):
        whole = bytearray(path.read_bytes())
        view, start = memoryview(whole), whole.index(b"\n") + 1
        if zlib.crc32(view[:-4]) != int.from_bytes(view[-4:], "big"):
            return None
        if (fields := json.loads(whole[:start]))["format"] == state.FORMAT:
            described, data = typed.decode(Pass, fields), []
            for part in described.parts:
                data.append(view[start : (start := start + part.size)])
            return described, data
    return None

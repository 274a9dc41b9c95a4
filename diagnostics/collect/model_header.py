"""Read a safetensors file's header, and none of its weights."""

import json
import math
import os
import re
from typing import Any, BinaryIO

from ...faults import InputError, users_file
from ..snapshot import Model

BITS = {
    **dict.fromkeys(("F64", "I64", "U64", "C64"), 64),
    **dict.fromkeys(("F32", "I32", "U32"), 32),
    **dict.fromkeys(("F16", "BF16", "I16", "U16"), 16),
    **dict.fromkeys(("BOOL", "I8", "U8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"), 8),
    **{"F6_E2M3": 6, "F6_E3M2": 6, "F4": 4},
}
_LARGEST_HEADER = 100_000_000  # the safetensors library's own limit
_OTHER_FORMATS = {
    b"GGUF": "GGUF",
    b"PK\x03\x04": "a PyTorch checkpoint",
    b"\x80\x02\x8a": "a PyTorch checkpoint",
}


class _DamageError(Exception):
    pass


def read(path: str) -> Model:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not a file. Give --model the .safetensors file itself.")
    with users_file("read", path), open(path, "rb") as file:
        model = Model(os.path.abspath(path), os.fstat(file.fileno()).st_size)
        try:
            _fill(model, file)
        except _DamageError as damage:
            model.damage, model.dtypes = str(damage), {}
    return model


def _fill(model: Model, file: BinaryIO) -> None:
    start = file.read(4096)
    length = int.from_bytes(start[:8], "little")
    if not (0 < length <= _LARGEST_HEADER and start[8:].lstrip()[:1] in (b"{", b"") and len(start) >= 8):
        model.other_format = next((n for mark, n in _OTHER_FORMATS.items() if start.startswith(mark)), "")
        if not model.other_format:
            raise _DamageError(_impostor(start))
        # ComfyUI chooses its loader by the name.
        if model.path.lower().endswith((".safetensors", ".sft")):
            raise _DamageError(f"it is {model.other_format} under a safetensors name; rename it")
        return
    if 8 + length > model.size:
        raise _DamageError(f"it is truncated: it ends inside its header, after {model.size:,} bytes")
    file.seek(8)
    try:
        header = json.loads(file.read(length).decode("utf-8"))
    except (ValueError, RecursionError):
        raise _DamageError("its header is not valid JSON") from None
    header.pop("__metadata__", None)
    end = 0
    for first, last, dtype, name in sorted(_span(name, entry) for name, entry in header.items()):
        if first != end:
            raise _DamageError(f"its tensors overlap or leave a gap, at {name[:80]}")
        model.dtypes[dtype] = model.dtypes.get(dtype, 0) + last - first
        end = last
    model.tensors = len(header)
    whole = 8 + length + end
    if model.size < whole:
        raise _DamageError(f"it is truncated: it has {model.size:,} of {whole:,} bytes")
    if model.size > whole:
        raise _DamageError(f"it has {model.size - whole:,} bytes after its last tensor, which loaders refuse")


def _span(name: str, entry: Any) -> tuple[int, int, str, str]:
    try:
        dtype, shape, (first, last) = entry["dtype"], entry["shape"], entry["data_offsets"]
        numbers = (first, last, *shape)
        sound = len(numbers) < 70 and all(type(n) is int and 0 <= n < 2**62 for n in numbers)
        if sound and isinstance(dtype, str) and first <= last:
            bits = BITS.get(dtype)
            if bits is None or math.prod(shape) * bits == (last - first) * 8:
                return first, last, dtype[:20], name
    except (KeyError, TypeError, ValueError):
        pass
    raise _DamageError(f"its header is wrong about the tensor {name[:80]}")


def _impostor(start: bytes) -> str:
    """What a failed download leaves in a model's place."""
    if not start:
        return "it is empty"
    if not start.strip(b"\0"):
        return "it starts with nothing but zeros, as an unfinished download does"
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").decode("utf-8", errors="replace")
    if text.startswith("version https://git-lfs"):
        return "it is a Git LFS pointer, not the model that it points to"
    if re.match(r"<[!?a-zA-Z]", text):
        title = re.search(r"<title>\s*([^<]{1,80})", text, re.I)
        return "it is a saved web page" + (f' ("{title[1].strip()}")' if title else "") + ", not a model"
    if len(text) > 8 and "\ufffd" not in text[:200] and "".join(text[:200].split()).isprintable():
        return f"it is text, such as a server's message, not a model: {' '.join(text.split())[:100]}"
    return "it does not start with a safetensors header"

"""Read JSON as a stated type, since a file may be damaged or come from another release.

Not pydantic: the doctor and the commands run on a bare Python.
"""

import dataclasses
import json
import types
import typing
from typing import Any, TypeVar

_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}

Record = TypeVar("Record")
Time = typing.Annotated[float, "Unix seconds"]  # one that every system can show as a date


def read(record: type[Record], data: Any) -> Record | None:
    """None if `data` is not such a record."""
    try:
        return decode(record, data)
    except (TypeError, ValueError):
        return None


def decode(record: type[Record], data: Any) -> Record:
    """Build a record from JSON. Unknown fields are ignored, and missing ones take their defaults."""
    return _decode(record, data, "")


def _decode(kind: Any, value: Any, where: str) -> Any:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _decode(inner[0], value, where)
    if kind is Time:
        if not 0 <= (seconds := _decode(float, value, where)) < 2**34:
            raise ValueError(f"{where.lstrip('.')} should be a time")
        return seconds
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        known = (part for part in dataclasses.fields(kind) if part.name in value)
        return kind(**{p.name: _decode(p.type, value[p.name], f"{where}.{p.name}") for p in known})  # type: ignore[operator]
    if origin is list and isinstance(value, list):
        return [_decode(inner[0], item, f"{where}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _decode(inner[1], item, f"{where}.{key}") for key, item in value.items()}
    if kind in (int, float):
        if type(value) in (int, float) and abs(value) < 2**64 and kind(value) == value:
            return kind(value)
    elif (value in inner) if origin is typing.Literal else (kind is Any or isinstance(value, origin or kind)):
        return value
    words = f"one of {', '.join(filter(None, inner))}" if origin is typing.Literal else "an object"
    wanted = _WORDS.get(origin or kind, words)
    raise ValueError(f"{where.lstrip('.')} should be {wanted}, not {json.dumps(value)[:40]}")

"""What the user is told: English text that keeps its id and arguments, for the page to translate.

`messages.json` has the English by id, and the catalogue has each fault's own words. An f-string, a slice or a
method of `str` gives plain text, which the page shows in English: use `say`, `join` and `rewritten` instead.
"""

import functools
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

_JOINS = {" ": "sentences", "\n": "lines", "; ": "clauses", ", ": "list", ", and ": "and"}


class Message(str):
    """To a console, a comparison or `json`, it is its English."""

    id: str
    template: str
    arguments: dict[str, Any] | list[str]  # by name; or parts, and then the template stands between them


@functools.cache
def english() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "messages.json"), encoding="utf-8") as file:
        return json.load(file)


def make(message_id: str, template: str, arguments: dict[str, Any] | list[str]) -> Message:
    if isinstance(arguments, list):
        message = Message(template.join(arguments))
    else:
        message = Message(template.format_map(arguments) if arguments else template)
    message.id, message.template, message.arguments = message_id, template, arguments
    return message


def say(message_id: str, /, **arguments: str | int) -> Message:
    """An argument that is a message is translated in its turn. Any other is shown as it is."""
    return make(message_id, english()[message_id], arguments)


def join(separator: str, parts: Iterable[str]) -> Message:
    """`separator.join` of the parts that are not empty."""
    kept = [part for part in parts if part]
    if len(kept) == 1 and isinstance(kept[0], Message):
        return kept[0]
    return make(f"join.{_JOINS[separator]}", separator, kept)


def lines_of(text: str) -> list[str]:
    """`text.split("\\n")`, in which lines that were joined are messages again."""
    if isinstance(text, Message) and text.id == "join.lines" and text:
        return [line for part in text.arguments for line in lines_of(part)]
    return text.split("\n") if "\n" in text else [text]


def rewritten(text: str, change: Callable[[str], str]) -> str:
    """`change(text)`, such as a redaction. It stays a message if changing each argument comes to the same.

    So the arguments never hold anything that the text has lost.
    """
    wanted = change(str(text))
    if wanted == text or not isinstance(text, Message):
        return text if wanted == text else wanted
    again = make(text.id, text.template, _each(text.arguments, lambda part: rewritten(part, change)))
    return again if again == wanted else wanted


def with_ids(data: Any) -> Any:
    """JSON data in which each object that holds messages has `messages`: their ids and arguments by field."""
    if isinstance(data, (list, tuple)):
        return [with_ids(item) for item in data]
    if not isinstance(data, dict) or _is_table(data):
        return data
    forms = {name: form for name, value in data.items() if (form := _forms(value))}
    fields = {name: with_ids(value) for name, value in data.items()}
    return fields | {"messages": data.get("messages", {}) | forms} if forms else fields


def _forms(value: Any) -> Any:
    """Of a message, a list of them, or a table as its rows. None if there is nothing to translate."""
    if isinstance(value, Message):
        return _form(value) if value else None
    if isinstance(value, (list, tuple)) and any(isinstance(item, Message) for item in value):
        return list(map(_form, value))
    return [list(map(_form, row)) for row in value.items()] if _is_table(value) else None


def _form(text: Any) -> Any:
    return {"id": text.id, "args": _each(text.arguments, _form)} if isinstance(text, Message) else text


def _is_table(value: Any) -> bool:
    """Its keys are shown too, as the names of a machine's facts are, so none may be added."""
    return isinstance(value, dict) and any(isinstance(key, Message) for key in value)


def _each(arguments: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(arguments, list):
        return list(map(change, arguments))
    return {name: change(value) if isinstance(value, str) else value for name, value in arguments.items()}

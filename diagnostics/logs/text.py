"""Turn what people paste or save into plain lines: any encoding, without colours, stamps or workflow."""

import contextlib
import html
import itertools
import json
import re
from typing import Any

from ...faults import InputError, say

MAX_BYTES = 32 * 2**20

_NOT_TEXT = {
    "log.picture": (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF"),
    "log.archive": (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!", b"%PDF"),
}
_TYPED = (
    *((mark, "'") for mark in "\u2018\u2019"),
    *((mark, '"') for mark in "\u201c\u201d"),
    *((mark, " ") for mark in "\u00a0\u202f\u3000"),
    *((mark, "\n") for mark in "\r\x85\u2028\u2029"),
    *((mark, "") for mark in "\x00\ufeff\u200b"),
)
# A folder's name may really hold a curly apostrophe, or the space of a Chinese keyboard.
_FOLDER_AS_TYPED = re.compile(r"(\\[\w .-]{1,60}[\u2019\u3000][\w .\u2019\u3000-]{1,60}(?=\\))")
# An old Windows console shows the escape character as an arrow.
_ESCAPE = re.compile(r"[\x1b\u2190\u241b](?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\))")
# ComfyUI stamps every write, so these also turn up in the middle of a line.
_STAMP = re.compile(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})? - ")
_PREFIX = re.compile(
    r"\n(?:> ?|\[rank\d{1,4}\]: ?|[\w.-]{1,40} {1,8}\| |[|\u2502] "
    r"|\[\w{1,8}\] \[ComfyUI-\d{1,3}/\w{1,8}\] "  # SwarmUI, which calls all of stderr a warning
    r"|\(\w{1,40} pid=\d{1,8}\) (?:[A-Z]{4,7} [\d :-]{14} \[?\w{1,60}\.py:\d{1,5}\] )?"  # worker processes
    r"|\[?(?:20\d\d-\d\d-\d\d[T ])?\d\d:\d\d[\d:.,Z+-]{0,22}\]?(?: -)? ){1,4}"
)
_ESCAPED_BREAK = re.compile(r"(?<!\\)\\n|\\n(?=[ \"A-Z])(?![\w .-]{0,80}\\\\[^n\"\\])")
_ESCAPED_LETTERS = re.compile(r"\\\\|((?:\\u(?!00[0-9]|d[89a-f])[0-9a-f]{4}){1,999})")
_MARKDOWN = re.compile(r"\\[_.\[*<>#(!+-]")
# Escapes that no Windows path can hold.
_SURELY_MARKDOWN = re.compile(
    r"\\\*|\\_\\_|python\\_embed|(?<![^\s'\"(])[\w./-]{1,200}\\_(?!\S{0,200}\\[^\W_])"
)
_BARE = re.compile(r"(?<!\\)[_*]")
_ESCAPED_MARK = re.compile(r"\\([!-/:-@\[-`{-~])")
_OWN_START = re.compile(r"\[?20\d\d-\d\d-\d\d[T ]|  File \"|Traceback \(|[\w.]*[A-Z]\w+Error: |got prompt")
_FLATTENED = re.compile(
    r" (?=File \"|Traceback \(most|got prompt|!!! Exception|The above exception|During handling|##? [A-Z]"
    r"|- \*\*|Prompt executed|You can suppress)"
)
# rich breaks an exception's message between words, and leaves the space at the end of the line.
_WRAPPED_MESSAGE = re.compile(
    r"(?:Error|Exception|Warning): (?:.{30,200} \n(?=[a-z]+[ .\n])(?!got prompt)){1,4}"
)
_WORKFLOW_KEY = re.compile(r'"(?:widgets_values|last_node_id|class_type)\\?"')
_TEXT_NODE = re.compile(r"Text(?!.{0,20}Loader)|(?i:prompt|string|wildcard)")
_WORKFLOW_TEXT = re.compile(
    r'"(?:widgets_values": ?\[(?:[^\]"]|"(?:[^"\\]|\\.){0,20000}"){0,2000}'
    r'|(?:text|title|prompt|value|string)": ?"(?:[^"\\]|\\.){0,20000}")'
)


class UnreadableLog(InputError):
    """The input is too large, or is not text. The message is for the user."""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableLog(say("log.too-large", megabytes=MAX_BYTES // 2**20))


def decode(data: bytes) -> str:
    """The text of a log in UTF-8, UTF-16 or UTF-32. Of another code page, the ASCII is enough."""
    check_size(len(data))
    for kind, starts in _NOT_TEXT.items():
        if data.startswith(starts):
            raise UnreadableLog(say("log.not-text", kind=say(kind)))
    encoding = json.detect_encoding(data)
    # A log that PowerShell began, and that another program appended to, goes on in single bytes.
    appended = encoding.startswith("utf-16") and re.search(rb"(?=.{0,63} )[\x20-\x7e]{64}", data)
    end = appended.start() // 2 * 2 if appended else len(data)
    return data[:end].decode(encoding, "replace") + data[end:].decode("utf-8", "replace")


def clean(text: str) -> str:
    text = _ESCAPE.sub("", text.replace("\r\n", "\n"))
    pieces = _FOLDER_AS_TYPED.split(text)
    text = "".join(piece if index % 2 else _as_printed(piece) for index, piece in enumerate(pieces))
    for entity in ("&quot;", "&#39;", "&#x27;", "&apos;", "&lt;", "&gt;", "&nbsp;"):
        text = text.replace(entity, html.unescape(entity).replace("\u00a0", " "))
    # Prose may be escaped where the code between its fences is not.
    text = _without_workflow("```".join(map(_unescaped, _unwrapped(text).split("```", 200))))
    if '\\", line ' in text or text.lstrip().startswith(('{"', '["', "{\n")) or "\\nTraceback" in text:
        text = "\n".join(map(_from_json, text.split("\n")))
    text = _PREFIX.sub("\n", "\n" + _STAMP.sub("", text))
    text = _relined(_unwrapped(text))
    return _WRAPPED_MESSAGE.sub(lambda found: found[0].replace("\n", ""), text) if " \n" in text else text


def _as_printed(text: str) -> str:
    for typed, plain in _TYPED:
        text = text.replace(typed, plain)
    return text


def _unescaped(text: str) -> str:
    """Without Markdown's backslashes, and with those of a Windows path."""
    if not _MARKDOWN.search(text):
        return text
    surely = _SURELY_MARKDOWN.search(text)

    def unescaped(line: str) -> str:
        if _BARE.search(line):
            return line
        if "\\" not in _ESCAPED_MARK.sub("", line):
            return _ESCAPED_MARK.sub(r"\1", line)
        # Whatever left a path's backslash single has escaped only emphasis, if it has been here at all.
        return re.sub(r"\\([_*<>])", r"\1", line) if surely else line

    return "\n".join(map(unescaped, text.split("\n")))


def _from_json(line: str) -> str:
    if re.search(r"\b[A-Za-z]:\\(?!\\|n |\")", line):  # JSON would have doubled that one.
        return line
    line = _ESCAPE.sub("", line.replace("\\u001b", "\x1b").replace("\\u0000", ""))
    line = _ESCAPED_BREAK.sub("\n", line).replace('\\"', '"')
    return _ESCAPED_LETTERS.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], line)


def _without_workflow(text: str) -> str:
    """A note or a prompt in a workflow may quote any error."""
    if not _WORKFLOW_KEY.search(text):
        return text
    kept = []
    for line in text.split("\n"):
        key = _WORKFLOW_KEY.search(line) if len(line) > 60 and "exception_" not in line else None
        if key and 0 <= (start := line.find("{")) < key.start() < (end := line.rfind("}")):
            line = line[:start] + line[end + 1 :]
        kept.append(line)
    return _WORKFLOW_TEXT.sub("", "\n".join(kept))


def prompts_in(text: str) -> list[str]:
    """What the text nodes of an attached workflow hold, in the page's format or the API's."""
    found: list[str] = []

    def collect(node: dict[str, Any]) -> dict[str, Any]:
        values = node.get("widgets_values") or node.get("inputs")
        if _TEXT_NODE.search(str(node.get("type") or node.get("class_type"))) and isinstance(
            values, (dict, list)
        ):
            found.extend(
                v for v in (values.values() if isinstance(values, dict) else values) if type(v) is str
            )
        return node

    if _WORKFLOW_KEY.search(text):
        for start in itertools.islice(re.finditer(r"(?m)^\{", text), 20):
            with contextlib.suppress(ValueError, RecursionError):
                json.JSONDecoder(object_hook=collect, strict=False).raw_decode(text, start.start())
    return [prompt[:20_000] for prompt in found[:200]]


def _unwrapped(text: str) -> str:
    """Join lines that a console wrapped. After one that only happens to be full, the next starts anew."""
    lines = text.split("\n")
    width = max(map(len, lines))
    full = {line for line in lines if len(line) == width and line[-1:] not in "|\u2502\u256f"}
    if not (79 <= width <= 240 and len(full) >= (1 if width in (79, 80, 119, 120) else 4)):
        return text
    following = [*lines[1:], ""]
    return "".join(
        line if line in full and not _OWN_START.match(after) else f"{line}\n"
        for line, after in zip(lines, following, strict=True)
    ).removesuffix("\n")


def _relined(text: str) -> str:
    """Break up a traceback that lost its line ends."""
    lines = text.split("\n")
    if max(map(len, lines)) <= 160:
        return text
    return "\n".join(_FLATTENED.sub("\n", line) if _is_flat(line) else line for line in lines)


def _is_flat(line: str) -> bool:
    return len(line) > 160 and (' File "' in line.lstrip() or " got prompt " in line or " - **" in line)

"""Turn what people paste or save into plain lines: any encoding, without colours, stamps or workflow."""

import codecs
import html
import re

MAX_BYTES = 32 * 2**20

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    "a picture": (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF"),
    "an archive or a document": (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!", b"%PDF"),
}
# A code page cannot be told from its bytes, but Windows' messages give it away by their commonest words.
_WESTERN = "für|ü[bg]|größ|ungült|opérat|spécif|accès|refusé|échou|conexión|operación|módulo|não|possível"
_CODE_PAGES = (
    ("gbk", "找不到|文件|无法|失败|错误|退出|拒绝"),
    ("cp950", "找不到|檔案|無法|失敗|錯誤|拒絕"),
    ("cp932", "ません|ファイル|エラー|ました"),
    ("cp949", "습니다|파일|오류"),
    ("cp1251", "файл|найд|шибк|удает|доступ"),
    ("cp866", "файл|найд|шибк|удает|доступ"),
    ("cp1252", _WESTERN),
    ("cp850", _WESTERN),
)
_TYPED = (
    *((mark, "'") for mark in "\u2018\u2019"),
    *((mark, '"') for mark in "\u201c\u201d"),
    *((mark, " ") for mark in "\u00a0\u202f\u3000"),
    *((mark, "\n") for mark in "\r\x85\u2028\u2029"),
    *((mark, "") for mark in "\x00\ufeff\u200b"),
)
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
_ESCAPED_BREAK = re.compile(r"(?<!\\)\\n|\\n(?=[ \"A-Z])")
_ESCAPED_LETTERS = re.compile(
    r"\\(?<!\\\\)u(?!00[0-9]|d[89a-f])[0-9a-f]{4}(?:\\u(?!00[0-9]|d[89a-f])[0-9a-f]{4}){0,999}"
)
_FLATTENED = re.compile(
    r" (?=File \"|Traceback \(most|got prompt|!!! Exception|The above exception|During handling|##? [A-Z]"
    r"|- \*\*|Prompt executed|You can suppress)"
)
# rich breaks an exception's message between words, and leaves the space at the end of the line.
_WRAPPED_MESSAGE = re.compile(
    r"(?:Error|Exception|Warning): (?:.{30,200} \n(?=[a-z]+[ .\n])(?!got prompt)){1,4}"
)
_WORKFLOW_KEY = re.compile(r'"(?:widgets_values|last_node_id|class_type)\\?"')
_WORKFLOW_TEXT = re.compile(
    r'"(?:widgets_values": ?\[(?:[^\]"]|"(?:[^"\\]|\\.){0,20000}"){0,2000}'
    r'|(?:text|title|prompt|value|string)": ?"(?:[^"\\]|\\.){0,20000}")'
)


class UnreadableLog(ValueError):
    """The input is too large, or is not text. The message is for the user."""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableLog(
            f"The log is larger than {MAX_BYTES // 2**20} MB. Give only its end, or the part with the error."
        )


def decode(data: bytes) -> str:
    """The text of a log in UTF-8, UTF-16, UTF-32 or a legacy code page."""
    check_size(len(data))
    for kind, starts in _NOT_TEXT.items():
        if data.startswith(starts):
            raise UnreadableLog(f"This is {kind}, not a log. Copy the error as text, and give that.")
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return _wide(data, encoding) if encoding == "utf-16" else data.decode(encoding, "replace")
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > min(len(data), 4096) // 4 and min(even, odd) * 4 < max(even, odd):
        return _wide(data, "utf-16-le" if odd > even else "utf-16-be")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        sample = data[max(0, data.rfind(b"\n", 0, error.start), error.start - 1000) : error.start + 50_000]
    pages = (page for page, words in _CODE_PAGES if re.search(words, sample.decode(page, "replace")))
    return data.decode(next(pages, "utf-8"), "replace")


def _wide(data: bytes, encoding: str) -> str:
    text = data.decode(encoding, "replace")
    # A log that PowerShell began and another program appended to goes on in single bytes.
    narrow = re.search(rb"[\x20-\x7e]{64}", data)
    if narrow and b" " in narrow[0]:
        start = narrow.start() - narrow.start() % 2
        return data[:start].decode(encoding, "replace") + data[start:].decode("utf-8", "replace")
    return text


def clean(text: str) -> str:
    text = _ESCAPE.sub("", text.replace("\r\n", "\n"))
    for typed, plain in _TYPED:
        text = text.replace(typed, plain)
    for entity in ("&quot;", "&#39;", "&#x27;", "&apos;", "&lt;", "&gt;", "&nbsp;"):
        text = text.replace(entity, html.unescape(entity).replace("\u00a0", " "))
    text = _without_workflow(text)
    if (
        '\\", line ' in text or text.lstrip().startswith(('{"', '["', "{\n")) or "\\nTraceback" in text
    ):  # JSON
        text = _ESCAPED_BREAK.sub("\n", text).replace('\\"', '"')
        text = _ESCAPED_LETTERS.sub(lambda found: found[0].encode().decode("unicode_escape"), text)
    text = _PREFIX.sub("\n", "\n" + _STAMP.sub("", text))
    text = _relined(text)
    return _WRAPPED_MESSAGE.sub(lambda found: found[0].replace("\n", ""), text) if " \n" in text else text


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


def _relined(text: str) -> str:
    """Join lines that a console wrapped, and break up a traceback that lost its line ends."""
    lines = text.split("\n")
    width = max(map(len, lines))
    if 79 <= width <= 240:
        full = {line for line in lines if len(line) == width and "|" not in line}
        if len(full) >= 2 and (width in (79, 80, 119, 120) or len(full) >= 4):
            return "".join(line if line in full else f"{line}\n" for line in lines)
    if width <= 160:
        return text
    return "\n".join(_FLATTENED.sub("\n", line) if _is_flat(line) else line for line in lines)


def _is_flat(line: str) -> bool:
    return len(line) > 160 and (' File "' in line.lstrip() or " got prompt " in line or " - **" in line)

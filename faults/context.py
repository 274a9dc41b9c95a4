"""The surroundings of one place in a log. Every piece is bounded, so a look costs the same in any text."""

import re
from functools import cached_property

_CLOSE, _LINE, _NEAR, _FRAMES = 150, 1500, 3000, 4
_NEW_JOB = "got prompt"
_FRAME = r'file "([^"\n]{1,400})", line \d+,? in ([\w<>.]+)'
_NOTEBOOK_FRAME = r"file ([^\s\"]{1,400}\.py):\d+, in "
# ComfyUI's older error dialog gives the message before the frames.
_OLD_DIALOG = r"error occurred when executing [^\n]*:\s*$"
_STANDARD = (
    r"<frozen |(?:^|/)(?:subprocess|os|shutil|pathlib|tempfile|codecs|getpass)\.py"
    r"|(?:^|/)(?:json|pathlib|importlib|encodings|ctypes)/"
)
# Code that holds a message, as a traceback or a person quotes it, is not that message being raised.
_QUOTING = (
    r"(?:\braise [\w.]+\(|^\s*assert\b.*, *\(?"
    r"|\b(?:print|warn|warning|error|info|debug|torch_check)\(.{0,80}?"
    r"|^\s*(?:el)?if .{0,80}?)\s*[rf]?[\"'](?:(?!error: |exception: ).)*$"
    r"|^\s*(?:except|raise|class|def|from [\w.]+ import) [\w., (]*$"
)


def fold(text: str) -> str:
    """Lower-case ASCII with forward slashes. Each character keeps its place."""
    return text.encode("ascii", "replace").lower().replace(b"\\", b"/").decode("ascii")


class Place:
    def __init__(self, folded: str, at: int) -> None:
        self.folded, self.at = folded, at
        low = max(0, at - _LINE)
        self.start = folded.rfind("\n", low, at) + 1 or low
        end = folded.find("\n", at, at + _LINE)
        self.end = end if end >= 0 else min(len(folded), at + _LINE)
        self.line = folded[self.start : self.end]

    @cached_property
    def gist(self) -> str:
        """The line; of a long one, its two ends and what is close by, where it says how grave this is."""
        if len(self.line) <= 4 * _CLOSE:
            return self.line
        at = self.at - self.start
        return " ".join(
            (self.line[:_CLOSE], self.line[max(0, at - _CLOSE) : at + _CLOSE], self.line[-_CLOSE:])
        )

    @cached_property
    def above(self) -> str:
        return self.folded[max(0, self.start - _NEAR) : self.start].rpartition(_NEW_JOB)[2]

    @cached_property
    def below(self) -> str:
        return self.folded[self.end : self.end + _NEAR].partition(_NEW_JOB)[0]

    @cached_property
    def near(self) -> str:
        return self.above + self.line + self.below

    @cached_property
    def traceback(self) -> str:
        if re.search(_OLD_DIALOG, self.above[-300:]) and len(self.below) < _NEAR:
            return self.below.partition("traceback (most recent call")[0]
        return (self.above + self.folded[self.start : self.at]).rpartition("traceback (most recent call")[2]

    @cached_property
    def frames(self) -> str:
        """The innermost frames, one "path in function" a line, without the standard library's."""
        traceback = re.sub(_NOTEBOOK_FRAME, r'file "\1", line 0, in ', self.traceback)
        found = [f"{path.replace('//', '/')} in {name}" for path, name in re.findall(_FRAME, traceback)]
        return "\n".join([frame for frame in found if not re.search(_STANDARD, frame)][-_FRAMES:])

    @property
    def is_quoted_code(self) -> bool:
        before = self.folded[max(self.start, self.at - 200) : self.at]
        if re.search(_QUOTING, before):
            return True
        previous = self.above[-500:-1].rpartition("\n")[2]
        if not re.search(r'file "[^"]*", line \d+, in \S+\s*$', previous):
            return False
        return _indent(self.line) > _indent(previous) > 0


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))

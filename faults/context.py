"""The surroundings of one place in a log. Every piece is bounded, so a look costs the same in any text."""

import re
from functools import cached_property

_CLOSE, _LINE, _NEAR, _FRAMES = 150, 1500, 3000, 4
_NEW_JOB = "got prompt"
_FRAME = r'file "([^"\n]{1,400})", line \d+,? in ([\w<>.]+)'
# IPython, pytest and rich, which may break the line before the number or the name. Its border folds to "?".
_OTHER_FRAME = (
    r"(?<!\S)([^\s\"]{1,400}\.py)"
    r"(?:[ ?\n]{0,200}:\d+[,:]?[ ?\n]{1,200}in[ ?\n]{1,200}| in (?=\w+\(|<module>))"
)
_TRACEBACK = "traceback (most recent call"
_HEADLINE = "!!! exception during processing"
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
    r"|^[ ?]*(?:-{1,4}> ?|> )?\d{1,5} [ ?]{2}.{0,160}\([^()]{0,80}[\"'][^\"']*$"  # a numbered listing
)
_RAISE_IN_FRAME = r'", line \d+, in \S+\s+raise [\w.]+\(.*\Z'
_ADVICE = (
    r"\b(?:if you (?:get|see|hit|encounter|run into|experience|have)|to (?:avoid|prevent)|in case of)"
    r"(?: [a-z]{1,12}){0,3} [\"'`]?$"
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
            return self.below.partition(_TRACEBACK)[0]
        # ComfyUI prints the message above the frames too, and a paste may end before it comes again.
        if _HEADLINE in self.line and _TRACEBACK in self.below[:600] and len(self.below) < _NEAR:
            return self.below.split(_TRACEBACK)[1]
        return (self.above + self.folded[self.start : self.at]).rpartition(_TRACEBACK)[2]

    @cached_property
    def frames(self) -> str:
        """The innermost frames, one "path in function" a line, without the standard library's."""
        traceback = self.traceback
        if re.search(r"\.py[ :\n]", traceback):  # far cheaper than the search that it saves
            traceback = re.sub(_OTHER_FRAME, r'file "\1", line 0, in ', traceback)
        found = [f"{path.replace('//', '/')} in {name}" for path, name in re.findall(_FRAME, traceback)]
        return "\n".join([frame for frame in found if not re.search(_STANDARD, frame)][-_FRAMES:])

    @property
    def is_quoted(self) -> bool:
        """Whether source code or a piece of advice only mentions the words."""
        before = self.folded[max(self.start, self.at - 200) : self.at]
        if re.search(_QUOTING, before):
            return not self._is_last_raise()
        if re.search(_ADVICE, before):
            return True
        previous = self.above[-500:-1].rpartition("\n")[2]
        if not re.search(r'file "[^"]*", line \d+, in \S+\s*$', previous):
            return False
        return _indent(self.line) > _indent(previous) > 0

    def _is_last_raise(self) -> bool:
        """A traceback that is cut off at its `raise` has lost only the line that repeats the message."""
        return bool(
            re.match(r"[\s^~]*(?:```|\Z)", self.below)
            and re.search(_RAISE_IN_FRAME, self.folded[max(0, self.at - 300) : self.at])
        )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))

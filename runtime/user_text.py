"""Take what the user typed out of an error's message, wherever and however the message quotes it."""

import functools
import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from ..faults import CATALOGUE, Finding, rewritten
from .status import Status

CUT = "<text>"
# Punctuation and spaces are no part of a word, as a message may change them. Each Chinese character is one.
_WORD = re.compile(
    r"[\u2600-\U0010ffff](?<![\u3000-\u303f\uff00-\uff0f\uff1a-\uff1f])|[^\W_\u2600-\U0010ffff]+"
)
_SPELLINGS = (
    str,
    repr,
    ascii,
    json.dumps,
    html.escape,
    quote,
    quote_plus,
    lambda text: str(text.encode())[1:],
)
_LONG_RUN = 4  # words
# Their evidence quotes no error: it is the guards' own account, with the names of files and weights.
_OWN_WORDS = (
    *("sampler-not-finite", "batch-item-not-finite", "shield-found-late"),
    *("attention-not-the-cause", "attention-wrong-result"),
)


class UserText:
    """The texts of one job. A stretch of a message is cut if it also stands in one of them."""

    def __init__(self, texts: Iterable[str]) -> None:
        sound = {text.encode(errors="replace").decode() for text in texts}
        self._wholes = {" ".join(_words(spell(text))) for text in sound for spell in _SPELLINGS}
        self._wholes = {whole for whole in self._wholes if len(whole) > 1 or not whole.isascii()}
        self._all = "\n".join(self._wholes)
        self._words = set(self._all.split())

    def cut(self, message: str) -> str:
        return CUT.join(map(self._cut, message.split(CUT)))

    def cut_findings(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(
            found if found.id in _OWN_WORDS else replace(found, evidence=rewritten(found.evidence, self.cut))
            for found in findings
        )

    def cut_status(self, status: Status) -> Status:
        """A summary quotes only errors that a finding also does. Else its words are the guard's own."""
        findings = self.cut_findings(status.findings)
        if findings == status.findings:
            return status
        return replace(status, summary=rewritten(status.summary, self.cut), findings=findings)

    def _cut(self, message: str) -> str:
        places = list(_WORD.finditer(message))
        words = [place[0].casefold() for place in places]
        kept, done, first = [], 0, 0
        while first < len(words):
            last = first
            while last < len(words) and " ".join(words[first : last + 1]) in self._all:
                last += 1
            start, end = places[first].start(), places[max(first, last - 1)].end()
            quoted = message[start - 1 : start] + message[end : end + 1] in ("''", '""', "``")
            if self._is_quotation(words[first:last], quoted):
                kept.append(message[done:start])
                done, first = end, last
            else:
                first += 1
        return CUT.join([*kept, message[done:]])

    def _is_quotation(self, run: Sequence[str], quoted: bool) -> bool:
        """Any text shares a "with the" or a "size" with any error, which tells nothing of the user."""
        whole_words = sum(word in self._words for word in run)
        if whole_words >= _LONG_RUN or (quoted and whole_words == len(run) > 0):
            return True
        if any(f" {whole} " in f" {' '.join(run)} " for whole in self._wholes):
            return True
        rare = [word for word in run if word not in _words_of_errors()]
        # The shorter a piece, the surer it must be that it is no accident.
        return any(len(word) >= (3 if word in self._words else 4) for word in rare) or (
            sum(not word.isascii() for word in rare) > 1
        )


def strings_in(value: Any, keys: bool = False) -> Iterator[str]:
    """Those of a JSON value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for inner in (value.items() if keys else value.values()) if isinstance(value, dict) else value:
            yield from strings_in(inner, keys)


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


@functools.cache
def _words_of_errors() -> frozenset[str]:
    """Those with which the catalogue knows and describes faults."""
    said = [(one.title, one.impact, *(sign.words for sign in one.signs)) for one in CATALOGUE.values()]
    return frozenset(word for word in _words(" ".join(strings_in(said))) if word.isascii())

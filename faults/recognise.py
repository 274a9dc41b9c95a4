"""Find the catalogue's faults in a log or an error message, and put the root cause first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .catalogue import CATALOGUE
from .context import Place, fold
from .exits import decode_exit
from .records import CERTAIN, LAYER, LIKELY, SEVERITIES, VAGUE, Fault, Severity, Sign, Verdict

# How many of a sign's last and first places are looked at, so that no text can make the search slow.
_LAST, _FIRST = 60, 20
_EVIDENCE = 420
_CHUNK = 200_000
_EXIT_WORDS = (
    "exit",
    "exit code",
    "exited",
    "return code",
    "returncode",
    "c0000",
    "e06d7363",
    "322122",
    "-107374",
)
_EXIT = (
    r"(?:\b(?:exit|return|error|exception)[ _]?(?:code|status)|\bexit(?:ed|ing)? with(?: code| status)?"
    r"|\bexited|\blastexitcode)[\s:=(\"']{1,4}(?P<status>(?:0x)?[ce]0[0-9a-f]{6}|-?\d{1,10})(?![\w.]\w)\b"
    r"|(?<![\w.-])(?P<bare>0xc0000[0-9a-f]{3}|322122\d{4}|-107374\d{4})(?![\w.]\w| bytes)\b"
)
_SURVIVED = r"using \w+ attention instead|fall(?:ing|s)? ?back|\bwarn(?:ing)?\b|[a-z]warning:"
_ASIDE = (
    r"warn|\binfo\b|not available|unavailable|could not (?:load|import)|optional|fall(?:ing|s)? ?back"
    r"|will (?:not )?(?:be|use)|disabl|skipping|ignor|error caught was|instead|^\W*note"
    r"|(?:proceed|continu|runn)ing without|\busing (?:\w+ )?(?:sdpa|pytorch|torch|default|standard|eager)\b"
)
_RAISED = r"^\s*[\w.]{1,80}(?:error|exception): "
_NOTICE = "some optimizations will not be enabled"  # xformers, which then prints the error that it caught
_STOPPED = r"!!! exception during|exception message|error occurred when executing"
_SETUP_WORDS = (
    "device: cuda",
    "name:** cuda",
    "torch version",
    "gpu 0: ",
    "device: mps",
    "device: xpu",
    "using directml",
    "you need pytorch with cu130",
)


@dataclass(frozen=True, kw_only=True)
class Sighting(Verdict):
    """A verdict with its place in a text."""

    severity: Severity
    strength: int
    at: int


def recognise(text: str, *, by_layer: bool = True) -> list[Sighting]:
    """The faults that `text` shows, the main cause first. Harmless notices are left out.

    `by_layer` also names a library that failed for no known reason. Who ran the code knows that better.
    """
    kept = (seen for seen in sightings(text) if by_layer or seen.strength > LAYER)
    return [seen for seen in kept if seen.severity != "info"]


def sightings(text: str) -> list[Sighting]:
    """The best sighting of each fault: the gravest first, then the latest job's, then the earliest in it."""
    folded = fold(text)
    jobs: dict[int, int] = {}

    def job(seen: Sighting) -> int:
        if seen.at not in jobs:
            jobs[seen.at] = folded.rfind("got prompt", max(0, seen.at - 200_000), seen.at)
        return jobs[seen.at]

    by_fault: dict[str, list[Sighting]] = {}
    for seen in (*_by_signs(text, folded), *_by_exit_status(text, folded)):
        by_fault.setdefault(seen.fault, []).append(seen)
    best = [_merged(found) for found in by_fault.values()]
    kept = [seen for seen in best if not _explained(seen, best)]
    # Where a job's cause is known, the layers that its error went through say nothing more.
    known = {(job(s), s.severity) for s in kept if s.strength > LAYER}
    kept = [s for s in kept if s.strength > LAYER or not known & {(job(s), "error"), (job(s), s.severity)}]
    return sorted(kept, key=lambda s: (SEVERITIES.index(s.severity), -job(s), s.strength <= VAGUE, s.at))


def _merged(found: list[Sighting]) -> Sighting:
    """The clearest evidence, at the gravest severity and the latest place."""
    real = [seen for seen in found if seen.severity != "info"] or found
    gravest = min(real, key=lambda seen: (SEVERITIES.index(seen.severity), -seen.at))
    clearest = max(real, key=lambda seen: (seen.strength, seen.severity == gravest.severity))
    return replace(clearest, severity=gravest.severity, at=gravest.at)


def _explained(seen: Sighting, others: list[Sighting]) -> bool:
    causes = CATALOGUE[seen.fault].follows
    return any(
        other.fault in causes
        and (other.strength > seen.strength or seen.strength == LAYER)
        and SEVERITIES.index(other.severity) <= SEVERITIES.index(seen.severity)
        for other in others
    )


def _by_signs(text: str, folded: str) -> Iterator[Sighting]:
    known: dict[str, list[int]] = {}
    distinct = _distinct_words(folded)
    # Searching is slowest in a text of few different characters, where most signs cannot be at all.
    alphabet = {letter for letter in map(chr, range(128)) if letter in folded}
    setup = _setup(folded)
    signs = ((fault, sign) for fault in CATALOGUE.values() for sign in fault.signs)
    for fault, sign in signs:
        if sign.setup and not re.search(sign.setup, setup):
            continue
        for words in sign.words:
            if not words.isascii():  # folding would lose these, so they are looked for as written
                known[words] = list(_places(text, words))
            elif words not in known:
                possible = alphabet.issuperset(words) and (
                    not distinct or all(word in distinct for word in words.split())
                )
                known[words] = list(_places(folded, words)) if possible else []
            for at in known[words]:
                place = Place(folded, at)
                if _holds(sign, place):
                    severity = _severity(fault, sign, place)
                    evidence = _evidence(text, place)
                    yield Sighting(fault.id, evidence, severity=severity, strength=sign.strength, at=at)
                    if severity == (sign.severity or fault.severity):
                        break


def _setup(folded: str) -> str:
    """The latest lines that name the GPU and torch's version. They are often far from the error."""
    places = (folded.rfind(words) for words in _SETUP_WORDS)
    return " ".join(folded[at : at + 120].partition("\n")[0] for at in places if at >= 0)


def _distinct_words(folded: str) -> str:
    """Each word of a long text once, to rule signs out in far fewer characters. Empty if it saves little."""
    if len(folded) < _CHUNK:
        return ""
    words: set[str] = set()
    start = 0
    while start < len(folded):
        end = folded.find(" ", start + _CHUNK) + 1 or len(folded)
        words.update(folded[start:end].split())
        start = end
        if len(words) > len(folded) // 40:
            return ""
    distinct = " ".join(words)
    return distinct if len(distinct) < len(folded) // 3 else ""


def _places(folded: str, words: str) -> Iterator[int]:
    """Where the words stand, the last first: a log ends with its news."""
    first: list[int] = []
    at = folded.find(words)
    while at >= 0 and len(first) < _FIRST:
        first.append(at)
        at = folded.find(words, at + len(words))
    if at >= 0:
        floor, at = at, len(folded)
        for _ in range(_LAST):
            if (at := folded.rfind(words, floor, at)) < 0:
                break
            yield at
    yield from reversed(first)


def _holds(sign: Sign, place: Place) -> bool:
    return bool(
        (not sign.line or re.search(sign.line, place.line))
        and not (sign.unless and re.search(sign.unless, place.line))
        and (not sign.frames or re.search(sign.frames, place.frames))
        and (not sign.near or re.search(sign.near, place.near))
        and not (sign.unless_near and re.search(sign.unless_near, place.near))
        and not place.is_quoted
    )


def _severity(fault: Fault, sign: Sign, place: Place) -> Severity:
    if "unavailable_reason" in place.line:  # ComfyUI listing the back ends that it will not use
        return "info"
    if sign.severity or re.search(_STOPPED, place.gist):
        return sign.severity or fault.severity
    if "error running sage" in place.line:  # No fallback gets past a lost GPU.
        return fault.severity if fault.id in ("gpu-context-lost", "gpu-watchdog-timeout") else "warning"
    aside = re.search(_ASIDE, place.gist) and not re.search(_RAISED, place.gist)
    if fault.optional and (aside or "_is_triton_available" in place.frames):
        return fault.optional
    if fault.optional == "info" and not place.frames and _NOTICE in place.above[-300:]:
        return "info"
    if fault.severity == "error" and re.search(_SURVIVED, place.gist) and not re.search(_RAISED, place.gist):
        return "warning"
    return fault.severity


def _by_exit_status(text: str, folded: str) -> Iterator[Sighting]:
    lines = {
        place.start: place
        for words in _EXIT_WORDS
        for at in _places(folded, words)
        if (place := Place(folded, at))
    }
    for place in lines.values():
        for found in list(re.finditer(_EXIT, place.line))[:5]:
            status = found["status"] or found["bare"]
            # A small "error code" is a library's own number, and not how a process ended.
            if len(status) < 8 and found[0].startswith(("error", "exception")):
                continue
            if ended := decode_exit(status):
                # A decoded stack overflow outranks whatever the prose around it calls the crash.
                strength = {"native-crash": VAGUE, "ram-exhausted": LIKELY}.get(ended.fault, CERTAIN)
                spot = Place(folded, place.start + found.start())
                evidence = f"{_evidence(text, spot)}\n{ended.evidence}"
                yield Sighting(ended.fault, evidence, severity="error", strength=strength, at=spot.at)
                break


def _evidence(text: str, place: Place) -> str:
    start, end = place.start, place.end
    if end - start > _EVIDENCE:
        start = max(start, min(place.at - _EVIDENCE // 2, end - _EVIDENCE))
        end = start + _EVIDENCE
        # Half a path or half a token would get past redaction.
        words = text[start:end].split(" ")
        whole = words[start > place.start : len(words) - (end < place.end)]
        shown = " ".join(whole) or text[place.at : place.at + 40]
        return f"{'... ' * (start > place.start)}{shown.strip()}{' ...' * (end < place.end)}"
    return text[start:end].strip()

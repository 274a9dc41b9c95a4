"""Explain a pasted log: the faults that it shows, with fixes for the machine that it came from."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..faults import CATALOGUE, Finding, Machine, finding, join, packs, say
from ..faults.recognise import Sighting, sightings
from ..faults.records import LAYER, SEVERITIES
from ..runtime.user_text import UserText
from .logs.facts import facts_of, machine_of
from .logs.text import MAX_BYTES, UnreadableLog, check_size, clean, decode, prompts_in
from .report import Report

__all__ = ["MAX_BYTES", "UnreadableLog", "decode", "explain"]

_JOB = "got prompt"
_PART, _NEAR = 50_000, 6000
_LISTED = r"\d seconds[: ]|^(?:Loading|Adding|Total|\[INFO\])"
_MESSAGE = r"Exception Type:\** *(?P<type>[\w.]{1,200})\s+(?:- )?\**Exception Message:\** *"
_ERROR = (
    r"(?m)^(?:\[ERROR\] )?(?:!!! Exception during processing ?!!! *"
    r"|(?=[\w.]{0,80}(?:Error|Exception)(?:: |$)))"
    r"(?!Connection)(\S.*)"
)


def explain(text: str) -> Report:
    """Raises UnreadableLog if the text is longer than MAX_BYTES."""
    check_size(len(text))
    typed = UserText(prompts_in(text))
    text, dialog = _with_dialog_as_traceback(clean(text))
    if not text.strip():
        return Report(note=say("explain.empty"))
    seen = [_passed_over(found, text) for found in sightings(text)]
    # ComfyUI's report starts with the error that it is about; the logs below it may hold older ones.
    reported = {found.fault for found in sightings(dialog)} if dialog else set()
    unknown = "" if reported else _unknown_last_error(text, dialog, seen)
    if unknown:
        first_job = text.find(_JOB)
        seen = [_not_the_cause(found, unknown, first_job) for found in seen]
    seen.sort(key=lambda found: (SEVERITIES.index(found.severity), found.fault not in reported))
    machine = machine_of(_excerpt(text, seen))
    findings = list(typed.cut_findings(_finding(found, text, machine) for found in seen))
    note = _note(seen, typed.cut(unknown))
    if unknown:
        note = join("\n", [note, *_whose(text)])
    if not note and (later := _later_error(text, seen)):
        note = say("explain.later-error", error=typed.cut(later))
    return Report(findings, facts_of(machine), note=note)


def _finding(found: Sighting, text: str, machine: Machine) -> Finding:
    above = text[max(0, found.at - _NEAR) : found.at].rpartition(_JOB)[2].split("\n")
    line, *below = text[found.at : found.at + _NEAR].partition(_JOB)[0].split("\n")
    # ComfyUI's headline comes before the frames. At start-up it also lists every pack, with its time.
    lines = [*above[:-1], above[-1] + line, *(below if "!!! Exception" in above[-1] else below[:2])]
    machine = replace(machine, pack=packs.pack_in("\n".join(x for x in lines if not re.search(_LISTED, x))))
    return packs.attributed(finding(found.fault, found.evidence, machine, severity=found.severity), machine)


def _with_dialog_as_traceback(text: str) -> tuple[str, str]:
    """ComfyUI's report gives the message before the frames. Returns the text, and that traceback alone."""
    found = re.search(_MESSAGE, text)
    if not found:
        return text, ""
    rest = text[found.end() : found.end() + 4 * _PART]
    section = re.split(r"(?m)^(?:## )?(?:System Information|Logs|Devices)\b|^- \*\*", rest, maxsplit=1)[0]
    message, *frames = re.split(r"(?m)^(?:## )?Stack Trace\b", section, maxsplit=1)
    stack = "".join(frames).replace("```", "").strip("\n")
    last = f"!!! Exception during processing !!! {found['type']}: {message.strip()}"
    dialog = f"\nTraceback (most recent call last):\n{stack}\n{last}\n"
    return text[: found.start()] + dialog + text[found.end() + len(section) :], dialog


def _unknown_last_error(text: str, dialog: str, seen: list[Sighting]) -> str:
    """The error that ended the last job, unless a sighting accounts for it."""
    job = max(0, text.rfind(_JOB))
    if any(found.severity == "error" and found.at >= job for found in seen):
        return ""
    start = max(job, len(text) - _PART)
    errors = list(re.finditer(_ERROR, dialog or text[start:]))
    if not errors or sightings(errors[-1][1]):
        return ""
    if not dialog and any(
        found.at > start + errors[-1].start() for found in seen if found.severity != "info"
    ):
        return ""
    return _shortened(errors[-1][1].strip())


def _whose(text: str) -> Sequence[str]:
    """Of the last traceback."""
    trace, said = text[-_PART:].rpartition("Traceback (most recent call last)")[2][:_NEAR], []
    if node := re.findall(r"Node Type:\W{0,3}(\w[\w .()|-]{0,80})", text[:_PART]):
        said.append(say("explain.in-node", node=node[0]))
    frames = "\n".join(line for line in trace.split("\n") if "File " in line)
    pack = packs.pack_in(frames)
    return said + [say("explain.in-pack", pack=pack)] * bool(pack)


def _later_error(text: str, seen: list[Sighting]) -> str:
    """An unknown error that follows the known ones, in the same job or after the report's own."""
    start = max([len(text) - _PART, *(found.at for found in seen if found.severity != "info")])
    rest = text[max(0, start) :].partition("\n")[2]
    for error in reversed(list(re.finditer(_ERROR, rest))[-5:]):
        line = error[1].strip()
        repeats = any(line[-60:] in found.evidence for found in seen)
        if not (repeats or any(found.strength > LAYER for found in sightings(line))):
            return _shortened(line)
    return ""


def _shortened(line: str) -> str:
    return line if len(line) <= 300 else line[:300].rpartition(" ")[0] + " ..."


def _passed_over(found: Sighting, text: str) -> Sighting:
    """Node packs try their optional libraries at start-up, and print the failure in words of their own."""
    if CATALOGUE[found.fault].optional != "info" or found.severity != "error":
        return found
    line = text[max(0, found.at - 400) : found.at].rpartition("\n")[2]
    if "Cannot import " in line or "!!! Exception" in line or text.find(_JOB, 0, found.at) >= 0:
        return found
    started = max(text.rfind(_JOB), text.rfind("Starting server")) > found.at
    return replace(found, severity="info") if started else found


def _not_the_cause(found: Sighting, last_error: str, first_job: int) -> Sighting:
    """What the program got past is milder than it looks, once something else has stopped it."""
    optional = CATALOGUE[found.fault].optional
    if found.severity == "error" and first_job >= 0 and (optional or found.at > first_job):
        return replace(found, severity="warning")
    # A library that warns about its own binaries often prints the loader's error after the warning.
    if found.severity != "warning" or not optional or last_error.startswith(("ImportError", "OSError")):
        return found
    return found if 0 <= first_job < found.at else replace(found, severity="info")


def _excerpt(text: str, seen: list[Sighting]) -> str:
    """The parts of a long log that speak of the machine: its ends, its last start-up and its faults."""
    if len(text) <= 4 * _PART:
        return text
    places = {max(0, text.rfind("pytorch version")), *(found.at for found in seen[:5])}
    middle = [text[max(0, at - 5000) : at + 5000] for at in sorted(places)]
    return "\n".join([text[:_PART], *middle, text[-_PART:]])


def _note(seen: list[Sighting], unknown: str) -> str:
    last = say("explain.last-error", error=unknown) if unknown else ""
    if any(found.severity != "info" for found in seen):
        return last and join("\n", [say("explain.maybe-not-the-cause"), last])
    harmless = say("explain.harmless") if seen else ""
    return join("\n", [say("explain.nothing"), last, harmless, say("explain.give-more")])

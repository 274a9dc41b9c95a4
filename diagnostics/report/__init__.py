"""A report, and its three forms: text for a console, JSON for a program, Markdown for a bug report."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...faults import SEVERITIES, Finding, join, rewritten, say
from ...runtime.status import Status
from .redact import redact, without_secrets

Result = Literal["ok", "failed", "skipped", "crashed"]

_COMMAND = "    "
_WIDTH = 100
_COUNTS = {
    "error": ("report.one-error", "report.errors"),
    "warning": ("report.one-warning", "report.warnings"),
    "info": ("report.one-note", "report.notes"),
}
# Terminal escapes and direction overrides could hide or rewrite what the reader sees.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PRIVATE_QUOTED = re.compile(
    r"(?<= )'((?:[^'`\"$\n]{0,300}(?:%USER(?:PROFILE|NAME)%|\$HOME|\$\{?USER)){1,4}[^'`\"$\n]*)'"
)


class Check(NamedTuple):
    name: str
    status: Result
    detail: str = ""


class Ability(NamedTuple):
    name: str
    state: str  # ready, not ready, not possible or not tried
    detail: str


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding] = ()  # the main cause first
    facts: dict[str, str] = field(default_factory=dict)
    checks: Sequence[tuple[str, Result, str]] = ()
    note: str = ""  # said before the findings, such as that the log's last error is not a known one
    abilities: Sequence[Ability] = ()  # of a machine
    left_out: dict[str, str] = field(default_factory=dict)  # checks that were not made, and why


def exit_status(report: Report) -> int:
    return int(any(found.severity == "error" for found in report.findings))


def as_data(report: Report, *, private: bool = False) -> dict[str, Any]:
    """What `as_json` writes. `private` keeps the real paths in fixes, for the machine's own user."""
    machine = {"abilities": [one._asdict() for one in report.abilities], "left_out": report.left_out}
    data: dict[str, Any] = redact(
        {
            "schema": 1,
            "findings": [found.to_json() for found in _ordered(report)],
            "facts": dict(report.facts),
            "checks": [Check(*row)._asdict() for row in report.checks],
            "note": report.note,
            **(machine if report.abilities else {}),
        }
    )
    for shown, found in zip(data["findings"], _ordered(report), strict=True):
        shown["fix"] = rewritten(found.fix, without_secrets) if private else rewritten(shown["fix"], runnable)
    return data


def status_as_data(status: Status) -> dict[str, Any]:
    """A guard's status for the page and the job's record, redacted."""
    data = redact({**vars(status), "guard": status.guard.lower(), "findings": []})
    return {**data, "findings": findings_as_data(status.findings)}


def findings_as_data(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    return as_data(Report(findings))["findings"] if findings else []


def as_json(report: Report) -> str:
    return json.dumps(as_data(report), indent=2)


def as_text(report: Report, verbose: bool = False, *, private: bool = False) -> str:
    """Checks that passed show only if `verbose`."""
    data = as_data(report, private=private)
    parts = [_wrapped(text, "") for text in ("\n".join(_ability_lines(data)), data["note"]) if text]
    for found in data["findings"]:
        lines = [f"{found['severity'].upper()}: {found['title']} [{found['id']}]"]
        if found["evidence"]:
            lines += ["  Seen:", textwrap.indent(found["evidence"], "    | ", lambda _: True)]
        lines += [_wrapped(f"Effect: {found['impact']}", "  "), _wrapped(f"Fix: {found['fix']}", "  ")]
        parts.append("\n".join(lines))
    rows = [row for row in data["checks"] if verbose or row["status"] != "ok"]
    if rows:
        parts.append("\n".join(["Checks:", *map(_check_line, rows)]))
    if left_out := data.get("left_out"):
        parts.append("\n".join(["Left out:", *(f"  {name}: {why}" for name, why in left_out.items())]))
    if data["facts"]:
        parts.append("\n".join(f"{name}: {value}" for name, value in data["facts"].items()))
    if report.findings or not report.note:
        parts.append(summary(report))
    return printable("\n\n".join(parts))


def as_markdown(report: Report) -> str:
    data = as_data(report)
    parts = ["## AccelGuard report", "\n".join(f"- {_prose(line)}" for line in _ability_lines(data))]
    if report.findings or not report.note:
        parts.append(summary(report))
    if data["note"]:
        parts.append(_prose(data["note"]))
    for found in data["findings"]:
        parts.append(f"### {found['severity'].capitalize()}: {_prose(found['title'])} (`{found['id']}`)")
        if found["evidence"]:
            parts.append(_fenced(found["evidence"]))
        parts.append(f"**Effect:** {_prose(found['impact'])}")
        for index, line in enumerate(found["fix"].splitlines()):
            label = "" if index else "**Fix:** "
            parts.append(_fenced(line.strip()) if line.startswith(_COMMAND) else label + _prose(line))
    if data["facts"]:
        parts += ["### Machine", _fenced("\n".join(f"{k}: {v}" for k, v in data["facts"].items()))]
    if data["checks"]:
        parts += ["### Checks", _fenced("\n".join(map(_check_line, data["checks"])))]
    return printable("\n\n".join(filter(None, parts)))


def _ordered(report: Report) -> list[Finding]:
    return sorted(report.findings, key=lambda found: SEVERITIES.index(found.severity))


def runnable(fix: str) -> str:
    """In redacted commands, let the command's own shell fill in the home folder and the user's name."""
    lines = []
    for line in fix.split("\n"):
        if line.startswith(_COMMAND):
            line = line.replace("<user>", "%USERNAME%") if "\\" in line else line
            line = re.sub(r"<user>(?=\w)", "${USER}", line).replace("<user>", "$USER")
            line = _PRIVATE_QUOTED.sub(r'"\1"', line)
            line = re.sub(
                r'"[^"]*"|(\S*%USER(?:PROFILE|NAME)%[^\s"]*)', lambda m: f'"{m[1]}"' if m[1] else m[0], line
            )
            if line.lstrip().startswith(("& ", "Remove-Item ", "Copy-Item ")):
                line = line.replace("%USERPROFILE%", "$env:USERPROFILE").replace(
                    "%USERNAME%", "${env:USERNAME}"
                )
        lines.append(line)
    return "\n".join(lines)


def summary(report: Report) -> str:
    counts = []
    for severity, (one, several) in _COUNTS.items():
        if count := sum(found.severity == severity for found in report.findings):
            counts.append(say(several, count=count) if count > 1 else say(one))
    passed = sum(row[1] == "ok" for row in report.checks)
    checks = say("report.passed", passed=passed, total=len(report.checks)) if report.checks else ""
    healthy = say("report.healthy")
    if any(one.state == "not ready" for one in report.abilities):
        healthy = say("report.not-ready")
    elif any(one.state == "not tried" for one in report.abilities):
        healthy = say("report.not-tried")
    return join(" ", [say("report.found", counts=join(", ", counts)) if counts else healthy, checks])


def _ability_lines(data: dict[str, Any]) -> list[str]:
    return [f"{one['name']}: {one['state']}. {one['detail']}".strip() for one in data.get("abilities", ())]


def _check_line(row: dict[str, str]) -> str:
    detail = " ".join(row["detail"].split())
    return f"  {row['status']:<8}{row['name']}{': ' if detail else ''}{detail}"


def _wrapped(text: str, indent: str) -> str:
    """Fill the prose. A command stays on one line, so that it can be copied."""
    wrapper = textwrap.TextWrapper(_WIDTH, indent, indent, break_long_words=False, break_on_hyphens=False)
    lines = text.split("\n")
    return "\n".join(indent + line if line.startswith(_COMMAND) else wrapper.fill(line) for line in lines)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _prose(text: str) -> str:
    """Escape what Markdown would act on, except inside `code`."""
    pieces = re.split(r"((?<!`)`[^`]+`(?!`))", " ".join(text.split()))
    return "".join(
        piece if index % 2 else re.sub(r"([\\`*_\[\]<>#|~@$&])", r"\\\1", piece)
        for index, piece in enumerate(pieces)
    )

"""All that the server can say in the page, for the test of its translation."""

import ast
import itertools
import re
from dataclasses import replace

from accelguard.diagnostics.rules import judge
from accelguard.diagnostics.setup.plan import plan_for
from accelguard.faults import CATALOGUE, Machine, packs
from accelguard.faults.advice import advice

from .doctor import PACK, SNAPSHOTS, load
from .machines import TABLE

SOURCES = ("attention", "compile", "diagnostics", "host", "runtime", "shield", "store", "vae")
# These speak to a console, a programmer or a bug tracker, or hold only the words of other programs.
NOT_IN_THE_PAGE = (
    *("diagnostics/setup/runner", "diagnostics/snapshot_file", "diagnostics/collect/model_header"),
    *(
        "host/server/routes",
        "host/recovery/restart",
        "runtime/supervisor",
        "host/startup",
        "runtime/worker",
        "store/exit_evidence",
        "store/journal",
    ),
)
# Evidence stays in English, for bug reports and for searching. In these files it is all but the advice.
EVIDENCE = (
    *(
        "attention/routes",
        "diagnostics/watch",
        "host/watch",
        "host/recovery/keeper",
        "host/recovery/suspects",
        "attention/verifier",
        "diagnostics/rules",
        "host/prestartup",
    ),
    *("host/sampling/origins", "runtime/causes", "vae/trial"),
)
_ADVICE = ("fix", "impact", "title", "elsewhere")
# Whatever these are given is shown, even if it is no whole sentence. By name: the argument's place.
_SHOWN = {"Reason": 1, "remark": 0, "progress": 0, "Status": 2, "Question": 1, "Step": 1, "Check": 0}
_FOR_PROGRAMMERS = re.compile(
    r"(?:Value|Type|Import|Arithmetic|Input|Runtime|Lookup)Error|\b(?:log|logging|details)\b|^re\.|^print"
)


def of_faults():
    base = [
        Machine(),
        *(judge.overview.machine(snapshot) for snapshot, *_ in TABLE.values()),
        Machine("linux", wsl=True, gpu_vendor="nvidia", driver="470.1", gpu_arch="sm61"),
        Machine("windows", python_kind="conda", gpu_vendor="amd", torch="2.3.0+cu118", sage="1.0.5"),
        Machine("linux", python_kind="conda", gpu_arch="sm35", triton="3.0.0"),
        Machine("windows", gpu_arch="sm86", driver="560.1", triton="3.6.0", torch="2.4.0"),
        Machine("windows", gpu_vendor="amd", bridge="ZLUDA"),
    ]
    machines = [
        *base,
        *(replace(base[1], pack=name) for name in ("SeedVR2", "KJNodes", "WanVideoWrapper", "Some-Pack")),
    ]
    for fault in CATALOGUE.values():
        yield from (fault.title, fault.impact)
        for fix, machine in itertools.product((fault.fix, *dict(fault.special).values()), machines):
            yield advice(fix, machine)
    yield packs.attributed(judge.finding("nan-output", ""), machines[-1]).impact


def of_machines():
    for snapshot in (
        *(one for one, *_ in TABLE.values()),
        *(load(file.stem) for file in SNAPSHOTS.glob("*.json")),
    ):
        report, plan = judge.report(snapshot), plan_for(snapshot)
        yield from (text for one in report.abilities for text in (one.name, one.detail))
        yield from (text for one in report.findings for text in (one.title, one.impact, one.fix))
        yield from (
            *report.facts,
            *report.left_out,
            *report.left_out.values(),
            *(row[0] for row in report.checks),
        )
        yield from (*plan.notes, *(step.title for step in plan.steps))


def sources():
    for file in (file for folder in (*SOURCES, "faults") for file in sorted((PACK / folder).rglob("*.py"))):
        yield file.relative_to(PACK).as_posix(), ast.parse(file.read_text(encoding="utf-8"))


def without_an_id(name, tree):
    """Each whole sentence that a file holds as plain text, and each reason. What varies is given as `X7`."""
    if name.startswith((*NOT_IN_THE_PAGE, "faults")):
        return
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        place = _SHOWN.get(ast.unparse(call.func).rpartition(".")[2], len(call.args))
        yield from filter(None, map(_text, call.args[place : place + 1]))
    advice = [node.value for node in ast.walk(tree) if _named(node) in _ADVICE]
    texts = (text for part in (advice if name.startswith(EVIDENCE) else [tree]) for text in _texts(part))
    yield from (text for text in texts if re.search("[a-z]{2}", text) and not text.startswith("AccelGuard: "))


def _named(node):
    return (
        node.arg
        if isinstance(node, ast.keyword)
        else isinstance(node, ast.Assign) and ast.unparse(node.targets[0])
    )


def _texts(node):
    if _named(node) in ("evidence", "advice") or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ):
        return
    if isinstance(node, ast.Call):
        called = ast.unparse(node.func)
        if _FOR_PROGRAMMERS.search(called) or called in (
            "property",
            "Verdict",
            "finding",
            "super().__init__",
        ):
            return
    if (text := _text(node)) is not None:
        yield from (
            line.strip() for line in text.split("\n") if re.fullmatch(r" ?[A-Z`][^#|]* [^#|]*\.", line)
        )
    else:
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)


def _text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or "X7" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None

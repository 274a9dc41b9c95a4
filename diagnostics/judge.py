"""Judge a snapshot. Nothing here or in the rules looks at the machine that it runs on."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

from ..faults import CATALOGUE, Finding, Machine, finding
from ..faults.records import SEVERITIES
from ..isolation import causes
from ..isolation.child import Outcome
from . import overview, rules_gpu, rules_libraries, rules_models, rules_system, rules_toolchain
from .report import Check, Report, Status
from .snapshot import Snapshot, Trial
from .steps import Probe, Problem, Step

# In the order of causes: a step can only need an earlier one.
_RULES = (
    rules_system.gaps,
    rules_libraries.torch,
    rules_gpu.driver,
    rules_gpu.kernels,
    rules_libraries.companions,
    rules_system.folders,
    rules_toolchain.triton,
    rules_toolchain.inductor,
    rules_gpu.attention,
    rules_gpu.convolutions,
    rules_gpu.watchdog,
    rules_system.memory,
    rules_models.models,
    rules_system.crashes,
)
# These say that something died, and not why.
_DEATHS = ("native-crash", "probe-hung")


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    untried: list[tuple[Step, Probe]] = field(default_factory=list)


def report(snapshot: Snapshot) -> Report:
    judged = judge(snapshot)
    facts = overview.facts(snapshot)
    if judged.untried and snapshot.trials:
        facts["Not tried"] = ", ".join(step.name for step, _ in judged.untried)
    elif judged.untried:
        facts["Not tried"] = "anything; this is a quick check of versions and files"
    findings = sorted(judged.findings, key=lambda found: SEVERITIES.index(found.severity))
    return Report(findings, facts, judged.checks)


def judge(snapshot: Snapshot) -> Judgement:
    judged, machine = Judgement(), overview.machine(snapshot)
    roots: dict[str, str] = {}  # for each step that cannot be built on, the fault behind that
    for step in (step for rule in _RULES for step in rule(snapshot)):
        if root := next((roots[key] for key in step.needs if key in roots), None):
            roots[step.key] = root
            judged.checks.append(Check(step.name, "skipped", f"because of {root}"))
            continue
        trial = snapshot.trials.get(step.key) if step.probe else None
        if step.probe and not trial:
            judged.untried.append((step, step.probe))
        findings = [_finding(problem, machine) for problem in _problems(step, trial, machine)]
        for found in findings:
            _add(judged.findings, found)
        if findings and ((trial and trial.status != "ok") or any(f.severity == "error" for f in findings)):
            roots[step.key] = findings[0].id
        if any(found.severity != "info" for found in findings):
            broke = findings[0].id == "check-failed" or (trial and trial.status == "crashed")
            status: Status = "crashed" if broke else "failed"
            judged.checks.append(Check(step.name, status, ", ".join(dict.fromkeys(f.id for f in findings))))
        elif trial and trial.status == "out-of-memory":
            judged.checks.append(Check(step.name, "skipped", "too little memory is free to try it now"))
        elif trial or (step.detail and not step.probe):
            judged.checks.append(Check(step.name, "ok", step.detail))
    return judged


def _problems(step: Step, trial: Trial | None, machine: Machine) -> list[Problem]:
    if trial and trial.status == "ok":
        return list(step.problems)
    if not (step.probe and trial) or trial.status == "out-of-memory":
        return [*step.problems, *step.suspects]
    if trial.status == "not-started":
        return [Problem("check-failed", f"{step.name}: {trial.error}"), *step.problems, *step.suspects]
    seen = _seen(step.name, step.probe, trial, machine)
    known = [*step.problems, *step.suspects]
    # The facts say more than a failure with no reason in it, and less than one that gives its reason.
    vague = seen.fault in (step.probe.fault, "ptxas-failed")
    cause = next((problem for problem in known if problem.fault == seen.fault), None)
    if cause := cause or next(iter(known if vague else ()), None):
        evidence = f"{cause.evidence}\n{seen.evidence}"
        severity = seen.severity or CATALOGUE[seen.fault].severity
        return [replace(cause, evidence=evidence, severity=severity), *(p for p in known if p is not cause)]
    if step.problems:  # The copy that is in use fails: its install is what needs mending.
        install = step.problems[0]
        return [replace(seen, evidence=f"{seen.evidence}\n{install.evidence}", fix=install.fix)]
    return [seen]


def _seen(name: str, probe: Probe, trial: Trial, machine: Machine) -> Problem:
    outcome = Outcome(cast(Any, trial.status), None, trial.error, trial.output, trial.exit_code)
    verdict = causes.of_outcome(outcome, probe.fault)
    fault = probe.fault if verdict.fault in probe.ruled_out else verdict.fault
    problem = Problem(fault, f"{name}: {verdict.evidence}", probe.severity)
    if fault in _DEATHS:  # Unlike a log, a probe knows what was running.
        about = finding(probe.fault, "", machine)
        return replace(problem, fix=about.fix, impact=about.impact)
    return problem


def _finding(problem: Problem, machine: Machine) -> Finding:
    # A snapshot from a later release may name a fault that this one lacks.
    if problem.fault not in CATALOGUE:
        return finding("check-failed", f"{problem.fault}: {problem.evidence}", machine)
    found = finding(problem.fault, problem.evidence, machine, severity=problem.severity)
    own = {"title": problem.title, "impact": problem.impact, "fix": problem.fix}
    return replace(found, **cast(Any, {name: text for name, text in own.items() if text}))


def _add(findings: list[Finding], new: Finding) -> None:
    """One fault with one fix is one finding, however many steps meet it."""
    for index, old in enumerate(findings):
        if (old.id, old.fix) == (new.id, new.fix):
            lines = dict.fromkeys((*old.evidence.split("\n"), *new.evidence.split("\n")))
            severity = min(old.severity, new.severity, key=SEVERITIES.index)
            findings[index] = replace(old, evidence="\n".join(lines), severity=severity)
            return
    findings.append(new)

"""Judge a snapshot. Nothing here or in the rules looks at the machine that it runs on."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

from ...faults import CATALOGUE, SEVERITIES, Finding, Machine, finding, join, say
from ...runtime import causes
from ...runtime.child import Outcome
from ..report import Check, Report
from ..snapshot import Snapshot, Trial
from . import abilities, gpu, libraries, models, overview, system, toolchain
from .terms import PlannedTrial, Problem, Question

# In the order of causes: a question can only need an earlier one.
_RULES = (
    system.gaps,
    libraries.torch,
    gpu.driver,
    gpu.kernels,
    libraries.companions,
    system.folders,
    toolchain.triton,
    toolchain.inductor,
    gpu.attention,
    gpu.convolutions,
    gpu.watchdog,
    system.memory,
    models.models,
    system.crashes,
)
# These say that something died, and not why.
_DEATHS = ("native-crash", "probe-hung")


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    untried: list[tuple[Question, PlannedTrial]] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)  # the keys of all questions
    causes: dict[str, str] = field(default_factory=dict)  # the fault behind each that failed or was skipped


def report(snapshot: Snapshot) -> Report:
    judged = judge(snapshot)
    facts = overview.facts(snapshot)
    if untried := [question.name for question, _ in judged.untried]:
        facts[say("fact.not-tried")] = join(", ", untried) if snapshot.trials else say("fact.quick-check")
    findings = sorted(judged.findings, key=lambda found: SEVERITIES.index(found.severity))
    able, left_out = abilities.abilities(snapshot, judged.causes), abilities.left_out(snapshot, judged.asked)
    left_out |= dict.fromkeys(untried, say("check.not-yet"))
    return Report(findings, facts, judged.checks, abilities=able, left_out=left_out)


def judge(snapshot: Snapshot) -> Judgement:
    judged, machine = Judgement(), overview.machine(snapshot)
    roots: dict[str, str] = {}  # for each question that cannot be built on, the fault behind that
    for question in (question for rule in _RULES for question in rule(snapshot)):
        judged.asked.append(question.key)
        if root := next((roots[key] for key in question.needs if key in roots), None):
            roots[question.key] = judged.causes[question.key] = root
            judged.checks.append(Check(question.name, "skipped", say("check.because-of", fault=root)))
            continue
        trial = snapshot.trials.get(question.key) if question.plan else None
        if question.plan and not trial:
            judged.untried.append((question, question.plan))
        findings = [_finding(problem, machine) for problem in _problems(question, trial, machine)]
        for found in findings:
            _add(judged.findings, found)
        if findings and ((trial and trial.status != "ok") or any(f.severity == "error" for f in findings)):
            roots[question.key] = findings[0].id
        if any(found.severity != "info" for found in findings):
            judged.causes[question.key] = findings[0].id
            broke = findings[0].id == "check-failed" or (trial and trial.status == "crashed")
            faults = ", ".join(dict.fromkeys(found.id for found in findings))
            judged.checks.append(Check(question.name, "crashed" if broke else "failed", faults))
        elif trial and trial.status == "out-of-memory":
            judged.checks.append(Check(question.name, "skipped", say("check.short-of-memory")))
        elif trial or (question.detail and not question.plan):
            judged.checks.append(Check(question.name, "ok", question.detail))
    return judged


def _problems(question: Question, trial: Trial | None, machine: Machine) -> list[Problem]:
    standing = list(filter(None, question.problems))
    known = [*standing, *filter(None, question.suspects)]
    if trial and trial.status == "ok":
        return standing
    if not (question.plan and trial) or trial.status == "out-of-memory":
        return known
    if trial.status == "not-started":
        return [Problem("check-failed", f"{question.name}: {trial.error}"), *known]
    seen = _seen(question.name, question.plan, trial, machine)
    # The facts say more than a failure with no reason in it, and less than one that gives its reason.
    vague = seen.fault in (question.plan.fault, "ptxas-failed")
    cause = next((problem for problem in known if problem.fault == seen.fault), None)
    if cause := cause or next(iter(known if vague else ()), None):
        evidence = f"{cause.evidence}\n{seen.evidence}"
        severity = seen.severity or CATALOGUE[seen.fault].severity
        return [replace(cause, evidence=evidence, severity=severity), *(p for p in known if p is not cause)]
    if standing:  # The copy that is in use fails: its install is what needs mending.
        return [replace(seen, evidence=f"{seen.evidence}\n{standing[0].evidence}", fix=standing[0].fix)]
    return [seen]


def _seen(name: str, plan: PlannedTrial, trial: Trial, machine: Machine) -> Problem:
    outcome = Outcome(cast(Any, trial.status), None, trial.error, trial.output, trial.exit_code)
    verdict = causes.of_outcome(outcome, plan.fault)
    fault = plan.fault if verdict.fault in plan.ruled_out else verdict.fault
    problem = Problem(fault, f"{name}: {verdict.evidence}", plan.severity)
    if fault in _DEATHS:  # Unlike a log, a trial knows what was running.
        about = finding(plan.fault, "", machine)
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
    """One fault with one fix is one finding, however many questions meet it."""
    for index, old in enumerate(findings):
        if (old.id, old.fix) == (new.id, new.fix):
            lines = dict.fromkeys((*old.evidence.split("\n"), *new.evidence.split("\n")))
            severity = min(old.severity, new.severity, key=SEVERITIES.index)
            findings[index] = replace(old, evidence="\n".join(lines), severity=severity)
            return
    findings.append(new)

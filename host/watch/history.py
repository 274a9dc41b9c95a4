"""Keep what each job that succeeds ran on, and tell what differs when its workflow fails or slows down."""

import functools
import os
import platform
import re
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import folder_paths

import nodes

from ...diagnostics.changes import differences, survey
from ...faults import Finding, Machine, join, packs, say
from ...store import setups
from ...store.setups import Setup, Source, Speed, Success
from ..jobs import graph as graphs
from ..jobs.prompts import Prompt

CHANGED, SLOWER = "changed-since-it-worked", "slower-than-before"

_MUCH_SLOWER, _LEAST_LOSS = 1.5, 5.0  # times, and seconds over the job
_NO_SIZE = re.compile(r"seed|^steps$|denoise|strength|_at_step|filename|nonce|text|prompt")
# They say where ComfyUI listens and keeps its files, and some launchers change them at each start.
_PLACES = re.compile(r"--(?:listen|port|[\w-]*(?:directory|url|root|config|file)|tls[\w-]*)(?:=.*)?$")


@functools.cache
def setup() -> Setup:
    """As this process has loaded it, so it is first asked for when the packs are in."""
    from ...diagnostics.report.redact import without_secrets  # late, to keep ComfyUI's start quick

    given = re.split(r" (?=--)", " ".join(sys.argv[1:]))
    flags = [without_secrets(flag) for flag in given if flag and not _PLACES.match(flag.split()[0])]
    folders = (
        [path for path in sys.path if os.path.isdir(path)],
        folder_paths.get_folder_paths("custom_nodes"),
    )
    root = Source(os.path.dirname(folder_paths.__file__))
    found = survey.again(Setup(sys.executable, platform.python_version(), root, {}, {}, "", flags, *folders))
    loaded = {os.path.abspath(folder) for folder in nodes.LOADED_MODULE_DIRS.values()}
    for pack in found.packs.values():
        pack.loaded = os.path.abspath(pack.folder) in loaded
    return found


@functools.cache
def setup_id() -> str:
    return setups.keep(setup())


def usual_step(job: Prompt) -> float | None:
    speed = (last := setups.last_success(_shape(job))) and last.speeds.get(_size(job))
    return speed.step_seconds if speed else None


def step_seconds(job: Prompt) -> float | None:
    """The sum of each sampler's median step."""
    timed = [job.timeline.seconds_of(node) for node in {step[0] for step in job.timeline.steps}]
    return sum(statistics.median(some) for some in timed if len(some) > 1) or None


def of_success(job: Prompt) -> list[Finding]:
    """A job that was much slower leaves the earlier speed standing, unless nothing has changed."""
    last, size, step = setups.last_success(_shape(job)), _size(job), step_seconds(job)
    speeds, found = dict(last.speeds) if last else {}, []
    before = speeds.get(size)
    if last and before and step and step > _MUCH_SLOWER * before.step_seconds:
        lost = (1 - before.step_seconds / step) * sum(one[1] for one in job.timeline.steps)
        changes = _since(replace(last, setup=before.setup), job, "") if lost > _LEAST_LOSS else []
        evidence = f"A step took {step:.3g} s. At the same size it used to take {before.step_seconds:.3g} s."
        found = [differences.as_finding(SLOWER, before.time, changes, evidence)] * (lost > _LEAST_LOSS)
        step = None if changes else step
    if step:
        speeds.pop(size, None)
        speeds[size] = Speed(step, job.began, setup_id())
    setups.note_success(_shape(job), Success(job.id, job.began, setup_id(), job.models, speeds))
    return found


def with_changes(job: Prompt, findings: list[Finding], trace: str) -> list[Finding]:
    """Of a job that has failed."""
    last = setups.last_success(_shape(job))
    if not (last and findings and (changes := _since(last, job, trace))):
        return findings
    told = differences.as_finding(CHANGED, last.time, changes, findings[0].evidence)
    return (
        [replace(told, severity="error"), *findings] if differences.explains(changes) else [*findings, told]
    )


def of_start(log: str) -> list[Finding]:
    """Packs that loaded when a job last finished, and no longer do. Their workflows cannot even be queued."""
    last, new = setups.last_success(), setup()
    old = last and setups.load(last.setup)
    found = []
    for name, pack in new.packs.items():
        if last and old and not pack.loaded and name in old.packs and old.packs[name].loaded:
            trace = next(
                (
                    part
                    for part in log.split("Traceback (")
                    if re.search(rf"[\\/]{re.escape(name)}[\\/]", part)
                ),
                "",
            )
            trace, _, _ = trace.partition("Cannot import ")
            evidence = f"{name} is no longer loaded. {''.join(trace.strip().splitlines()[-1:])}"[:400]
            if changes := differences.between(old, new, Machine.here(), trace, [name]):
                found.append(differences.as_finding(CHANGED, last.time, changes, evidence))
    return found


def with_owner(found: Finding, trace: str, node_type: str) -> Finding:
    """For a failure of no known kind: whose code it was, and where they hear of bugs."""
    frames = [path for path in re.findall(r'File "([^"]+)"', trace) if not packs.is_a_bystander(path)]
    known = setup().packs
    owners = [
        name for path in frames for name, pack in known.items() if Path(path).is_relative_to(pack.folder)
    ]
    source = known[owners[-1]] if owners else setup().comfyui
    who = " ".join(filter(None, [owners[-1] if owners else "ComfyUI", source.version, source.commit[:8]]))
    address = survey.issues_of(Path(source.folder))
    report = say("unknown.report-at", address=address) if address else say("unknown.report")
    impact = say("unknown.where", node=node_type, pack=who)
    return replace(found, impact=impact, fix=join(" ", [found.fix, report]))


def _since(last: Success, job: Prompt, trace: str) -> list[differences.Difference]:
    modules = (getattr(graphs.class_of(job.graph, node), "RELATIVE_PYTHON_MODULE", "") for node in job.graph)
    used = {str(module).removeprefix("custom_nodes.") for module in modules}
    old = setups.load(last.setup) if last.setup != setup_id() else None
    changes = differences.between(old, setup(), Machine.here(), trace, used) if old else []
    return changes + differences.of_models(last.models, job.models)


@functools.lru_cache(1)
def _shape(job: Prompt) -> str:
    """The same workflow, whatever its values are. A script gives it no id."""
    return graphs.digest(
        [(node, job.type_of(node), graphs.links(job.graph, node)) for node in sorted(job.graph)]
    )


@functools.lru_cache(1)
def _size(job: Prompt) -> str:
    """All that decides a step's work."""
    values = [
        (node, name, value)
        for node in sorted(job.graph)
        for name, value in graphs.inside(job.graph, node, "inputs").items()
        if not _NO_SIZE.search(name)
    ]
    return graphs.digest([values, job.on, sorted(job.without)])

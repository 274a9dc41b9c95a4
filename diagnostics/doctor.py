"""Take a snapshot of a machine, trials included, and judge it."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..faults import InputError
from ..runtime import background
from ..store.typed import decode
from . import collect, disproof
from .collect import model_header
from .report import Report
from .rules import judge
from .rules.terms import PlannedTrial
from .snapshot import Answer, Snapshot, Trial

_OUTPUT_KEPT = 20_000


def examine(
    *, probes: bool, python: str | None = None, model: str | Sequence[str] | None = None, **options: Any
) -> Report:
    """Check this Python, or `python`. It imports no torch and changes no setting, so any thread may call it.

    `options` are those of `try_all`. Raises InputError if `python` or a `model` cannot be used.
    """
    models = [model] if isinstance(model, str) else model or ()
    snapshot = take(python, models, not probes, options.get("waiting"))
    if probes:
        try_all(snapshot, python, **options)
    return judge.report(snapshot)


def take(
    python: str | None, models: Sequence[str], quick: bool, waiting: Callable[[], object] | None = None
) -> Snapshot:
    """The facts alone."""
    headers = [model_header.read(path) for path in models]
    snapshot = _facts_of(python, quick, waiting) if python else collect.facts(quick)
    snapshot.models = headers
    return snapshot


def try_all(
    snapshot: Snapshot,
    python: str | None = None,
    gpu_probes: bool = True,
    progress: Callable[[int, int, str], object] | None = None,
    waiting: Callable[[], object] | None = None,
    gpu_busy: Callable[[], bool] | None = None,
    disproved: Callable[[set[str]], object] = lambda faults: None,
) -> None:
    """Add each trial that the rules ask for. Each result may call for more, or rule some out.

    `progress` gets the trials done, their total so far, and the name of the next. `waiting` is called many
    times a second, and may raise to cancel. A trial that uses the GPU waits while `gpu_busy()` is true.
    Remembered failures that the trials disprove are forgotten, and `disproved` gets their faults.
    """
    while untried := [pair for pair in judge.judge(snapshot).untried if gpu_probes or not pair[1].gpu]:
        (question, plan), done = untried[0], len(snapshot.trials)
        if progress:
            progress(done, done + len(untried), question.name)
        while plan.gpu and gpu_busy and gpu_busy():
            if waiting:
                waiting()
            time.sleep(0.1)
        snapshot.trials[question.key] = _try(plan, python and _program(python), waiting)
    if python is None:
        disproved(disproof.apply(snapshot))


def _try(plan: PlannedTrial, python: str | None, waiting: Callable[[], object] | None) -> Trial:
    began = time.monotonic()
    outcome = background.run(
        plan.target, plan.arguments, timeout=plan.timeout, python=python, env=plan.env, waiting=waiting
    )
    trial = Trial(outcome.status, outcome.error, seconds=round(time.monotonic() - began, 1))
    if outcome.status == "ok":
        with contextlib.suppress(ValueError):
            trial.answer = decode(Answer, outcome.value)
    else:
        # Cut between lines: half a path would get past the removal of user names.
        output = outcome.output
        trial.output = output[-_OUTPUT_KEPT:].partition("\n")[2] if len(output) > _OUTPUT_KEPT else output
        trial.exit_code = outcome.exit_code
    return trial


def _facts_of(python: str, quick: bool, waiting: Callable[[], object] | None) -> Snapshot:
    target = "diagnostics.collect:facts_as_json"
    outcome = background.run(target, {"quick": quick}, timeout=60, python=_program(python), waiting=waiting)
    if outcome.status != "ok":
        said = (outcome.output.strip().splitlines() or [outcome.error])[-1][:300]
        raise InputError(f"{python} did not run as a Python of version 3.10 or later. {said}")
    return decode(Snapshot, outcome.value)


def _program(python: str) -> str:
    """The interpreter, also from the folder of a virtual environment or of the portable build."""
    inside = ("python.exe", "python_embeded/python.exe", "Scripts/python.exe", "bin/python")
    for path in (python, *(os.path.join(python, name) for name in inside)):
        if found := shutil.which(path):
            return os.path.abspath(found)
    raise InputError(f"There is no Python at {python}. Give --python the one that starts ComfyUI.")
